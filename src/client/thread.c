#include "client/thread.h"

#include "base/cancel.h"
#include "base/slice.h"
#include "client/links.h"
#include "client/session.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* While the program is inside a verb the links are moving, so a few ticks can be skipped. */
#define TICKS_SKIPPED_MAX 3u
/* How long the target of one-sided traffic keeps polling: about what a sleep and a wake-up cost. */
#define SPIN_WINDOW (60 * MICROSECOND)
#define SPINS_BETWEEN_CLOCKS 32u
/* After a call, the program may be spinning on memory, on the core that we would take. */
#define QUIET_TO_SPIN (2 * MILLISECOND)
/* A yield this long has run a task that does not yield back; only a wake-up preempts that. */
#define HOGGED_YIELD (500 * MICROSECOND)
#define SPIN_BAN (20 * MILLISECOND)

enum waited {
	WAIT_KICK,
	WAIT_CONTROL,
	WAIT_LINKS,
	WAIT_COUNT,
};

struct progress {
	struct client *client;
	struct pollfd waited[WAIT_COUNT];
	uint64_t deadline;
	bool leased;
	bool armed;
	bool met_program; /* on waking, we found it inside a verb */
	uint64_t last_work;
	uint64_t no_spin_until;
	struct idler idler;
};

void client_kick(struct client *client)
{
	if (!client->thread_due)
		return;
	client->thread_due = 0;

	DEFER_CANCELLATION;
	(void)eventfd_write(client->kick, 1);
}

static bool move(struct client *client)
{
	bool moved = links_poll(client) || engine_busy(&client->engine);

	engine_transmit(&client->engine, false);
	return moved;
}

static void disarm(struct progress *progress)
{
	if (progress->armed)
		links_disarm(progress->client);
	progress->armed = false;
}

/* Drops the lock for a moment. Returns false if spinning has turned out to be a bad idea. */
static bool breathe(struct progress *progress, bool moved)
{
	struct client *client = progress->client;
	uint64_t duration = 0;

	if (moved)
		progress->idler.idle = 0;

	bool yields = !moved && idler_should_yield(&progress->idler, client->kernel_links);

	lock_release(&client->lock);
	if (yields) {
		uint64_t start = clock_now();

		sched_yield();
		duration = clock_now() - start;
		idler_yielded(&progress->idler);
	}
	lock_acquire_politely(&client->lock);
	if (duration < HOGGED_YIELD)
		return true;
	progress->no_spin_until = clock_now() + SPIN_BAN;
	return false;
}

/* Polls for a passive program. Returns true if traffic is still coming when the tick is due. */
static bool spin(struct progress *progress, uint64_t start)
{
	struct client *client = progress->client;
	bool moved_lately = false;

	disarm(progress);
	client->engine.ticking = true;
	for (uint32_t round = 1; !client->lease.called && !client->stopping; round++) {
		bool moved = move(client);

		moved_lately |= moved;
		if (!breathe(progress, moved))
			return false;
		if (round % SPINS_BETWEEN_CLOCKS)
			continue;

		uint64_t now = clock_now();

		if (moved_lately)
			progress->last_work = now;
		else if (now - progress->last_work >= SPIN_WINDOW)
			return false;
		if (now - start >= LEASE_PERIOD)
			return true;
		moved_lately = false;
	}
	return false;
}

static bool should_spin(struct progress *progress, uint64_t now, bool moved)
{
	struct lease *lease = &progress->client->lease;
	/* Traffic that is sparser than this would only burn the core. */
	bool dense = now - progress->last_work < 4 * SPIN_WINDOW;

	if (lease->called)
		progress->no_spin_until = max_u64(progress->no_spin_until, now + QUIET_TO_SPIN);
	lease->called = false;
	if (moved)
		progress->last_work = now;
	return (moved || !progress->armed) && dense && !lease->held &&
	       now >= progress->no_spin_until;
}

/* Returns false if work came in meanwhile. */
static bool prepare_to_sleep(struct progress *progress)
{
	struct client *client = progress->client;

	client->engine.ticking = false;
	engine_release_all_acks(&client->engine);
	engine_transmit(&client->engine, false);
	links_tend(client, client->engine.now);
	links_arm(client);
	progress->armed = true;
	return !move(client) && !engine_busy(&client->engine) && !client->fabrics.wants_attention;
}

/* One round of everything. Returns when the next is due. */
static uint64_t work(struct progress *progress)
{
	struct client *client = progress->client;
	eventfd_t kicks;

	if (progress->waited[WAIT_KICK].revents)
		(void)eventfd_read(client->kick, &kicks);
	if (progress->waited[WAIT_CONTROL].revents)
		session_serve(client);
	if (progress->leased || progress->waited[WAIT_LINKS].revents)
		links_check_descriptors(client);

	bool deferring = client->lease.held && links_deferring(client);
	bool moved = move(client);
	uint64_t now = clock_now();

	lease_review(&client->lease, now, moved || deferring, progress->met_program);
	progress->met_program = false;

	uint64_t next_fault = faults_tick(client, now);

	engine_tick(&client->engine, now);
	engine_transmit(&client->engine, false);
	links_tend(client, now);
	if (should_spin(progress, now, moved) && spin(progress, now))
		return 0;
	if (client->lease.held) {
		disarm(progress);
		client->engine.ticking = true;
		return now + LEASE_PERIOD;
	}
	if (!prepare_to_sleep(progress))
		return 0;
	return min_u64(min_u64(client->engine.next_tick, links_next_due(client)), next_fault);
}

/* Returns whether a descriptor is ready. */
static bool wait_until(struct progress *progress, uint64_t deadline)
{
	uint64_t now = deadline && deadline != NEVER ? clock_now() : 0;
	struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);

	for (size_t i = 0; i < WAIT_COUNT; i++)
		progress->waited[i].revents = 0;
	return ppoll(progress->waited, progress->leased ? WAIT_LINKS : WAIT_COUNT,
		     deadline == NEVER ? NULL : &timeout, NULL) > 0;
}

/* Returns with the lock. */
static void sleep_until_needed(struct progress *progress)
{
	struct lock *lock = &progress->client->lock;

	for (unsigned skipped = 0;; skipped++) {
		bool ready = wait_until(progress, progress->deadline);

		if (!lock_is_wanted(lock) && lock_try(lock))
			return;
		progress->met_program = true;
		if (ready || !progress->leased || skipped == TICKS_SKIPPED_MAX) {
			lock_acquire_politely(lock);
			return;
		}
		progress->deadline = clock_now() + LEASE_PERIOD;
	}
}

/* In a program built with ThreadSanitizer, our copies stand for a NIC's, which it would not see.
 * When the library itself is built with it, this thread is what is being checked. */
extern void AnnotateIgnoreWritesBegin(const char *file, int line) __attribute__((weak));
extern void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));

static void hide_from_sanitizer(void (*annotate)(const char *file, int line))
{
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define BUILT_WITH_TSAN
#endif
#endif
#if defined(BUILT_WITH_TSAN) || defined(__SANITIZE_THREAD__)
	annotate = NULL;
#endif
	if (annotate)
		annotate(__FILE__, __LINE__);
}

static void *run(void *argument)
{
	struct client *client = argument;
	struct progress progress = {
		.client = client,
		.waited = { [WAIT_KICK] = { .fd = client->kick, .events = POLLIN },
			    [WAIT_LINKS] = { .fd = client->link_events, .events = POLLIN } },
	};

	pthread_setname_np(pthread_self(), "proverb");
	/* It has to preempt a program that spins on memory. */
	slice_set_short(true);
	hide_from_sanitizer(AnnotateIgnoreWritesBegin);
	client_enter(client);
	for (;;) {
		client->thread_due = 0;
		progress.deadline = work(&progress);
		if (client->stopping)
			break;
		progress.leased = client->lease.held;
		progress.waited[WAIT_CONTROL].fd = client->control;
		progress.waited[WAIT_CONTROL].events = session_events(client);
		client->thread_due = progress.deadline;
		lock_release(&client->lock);
		sleep_until_needed(&progress);
	}
	lock_release(&client->lock);
	hide_from_sanitizer(AnnotateIgnoreWritesEnd);
	return NULL;
}

int thread_start(struct client *client)
{
	sigset_t all;
	sigset_t program_mask;

	client->kick = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (client->kick < 0)
		return -errno;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &program_mask);

	int err = pthread_create(&client->thread, NULL, run, client);

	pthread_sigmask(SIG_SETMASK, &program_mask, NULL);
	if (err)
		close(client->kick);
	return -err;
}

void thread_stop(struct client *client)
{
	client_enter(client);
	client->stopping = true;
	client_kick(client);
	lock_release(&client->lock);
	pthread_join(client->thread, NULL);
	close(client->kick);
}
