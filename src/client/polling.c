#include "client/polling.h"

#include "client/links.h"

#include <sched.h>

/* A CQ that is never empty must not keep the links from being read. */
#define POLLS_BETWEEN_FORCED 16u
/* A program that will reply may first look at its other queues. */
#define IDLE_TO_RELEASE_HELD 6u
#define IDLE_TO_RELEASE_LAZY 1024u

static void idle(struct client *client)
{
	struct idler *idler = &client->lease.idler;
	bool yields = idler_should_yield(idler, client->kernel_links);

	if (idler->idle >= IDLE_TO_RELEASE_LAZY)
		engine_release_all_acks(&client->engine);
	else if (idler->idle >= IDLE_TO_RELEASE_HELD && !list_empty(&client->engine.held_acks))
		engine_release_held_acks(&client->engine);
	if (!yields)
		return;
	client_leave(client);
	sched_yield();
	client_enter(client);
	idler_yielded(idler);
}

void polling_enter(struct client *client, const struct cq *cq, uint32_t wanted)
{
	struct lease *lease = &client->lease;

	lock_acquire_politely(&client->lock);

	bool deferred = lease->posts_since_poll > POSTS_SENT_AT_ONCE;

	lease->called = true;
	lease->posts_since_poll = 0;
	if (++lease->polls % POLLS_BETWEEN_FORCED && cq_count(cq) >= wanted && !deferred) {
		lease->idler.idle = 0;
		return;
	}

	bool moved = links_poll(client) || engine_busy(&client->engine);

	engine_transmit(&client->engine, false);
	lease->fruitful_polls += moved;
	if (moved || cq_count(cq))
		lease->idler.idle = 0;
	else
		idle(client);
}

void polling_stop(struct client *client)
{
	client->lease.polls = 0;
	client->lease.slept = true;
	client->lease.coming_back = false;
	if (!client->lease.held)
		return;
	client->lease.held = false;
	client->engine.ticking = false;
	client_kick(client);
}
