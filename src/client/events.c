#include "client/events.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* A waiter may never come back: it may be in a signal handler, even the one that is closing. */
#define DISMISS_PATIENCE (500 * MILLISECOND)

struct queued_event {
	struct list node;
	const void *subject;
	struct ibv_async_event event;
};

int event_queue_open(struct event_queue *queue, struct client *client)
{
	queue->client = client;
	list_init(&queue->events);
	return beacon_open(&queue->beacon);
}

/* A waiter holds the lock whenever it is not counted. */
static uint32_t count_waiters(struct event_queue *queue)
{
	client_enter(queue->client);

	uint32_t waiters = queue->waiters;

	client_leave(queue->client);
	return waiters;
}

static void dismiss_waiters(struct event_queue *queue)
{
	uint64_t deadline = clock_now() + DISMISS_PATIENCE;

	queue->closing = true;
	for (uint32_t waiters; (waiters = count_waiters(queue)) && clock_now() < deadline;) {
		(void)shutdown(queue->beacon.feed, SHUT_WR);
		futex_wait(&queue->waiters, waiters, clock_now() + MILLISECOND);
	}
}

void event_queue_close(struct event_queue *queue)
{
	if (!queue->client->inherited)
		dismiss_waiters(queue);
	for (struct list *node; (node = list_pop(&queue->events));)
		free(container_of(node, struct queued_event, node));
	beacon_close(&queue->beacon);
}

void event_queue_push(struct event_queue *queue, const void *subject,
		      const struct ibv_async_event *event)
{
	if (queue->client->inherited)
		return;

	struct queued_event *queued = malloc(sizeof(*queued));

	if (!queued) {
		log_error("an event is lost: there is no memory for it");
		return;
	}
	queued->subject = subject;
	queued->event = *event;
	list_append(&queue->events, &queued->node);
	beacon_raise(&queue->beacon);
}

static void remove_event(struct event_queue *queue, struct queued_event *queued)
{
	list_remove(&queued->node);
	free(queued);
	if (list_empty(&queue->events) && !queue->client->inherited)
		beacon_lower(&queue->beacon);
}

void event_queue_purge(struct event_queue *queue, const void *subject)
{
	list_for_each(node, &queue->events) {
		struct queued_event *queued = container_of(node, struct queued_event, node);

		if (queued->subject == subject)
			remove_event(queue, queued);
	}
}

static void stop_waiting(void *queue)
{
	((struct event_queue *)queue)->waiters--;
}

/* Leaves the client, and enters it again only if it returns 0. */
static int await_beacon(struct event_queue *queue)
{
	bool dismissed;
	int err;

	queue->waiters++;
	client_leave(queue->client);
	pthread_cleanup_push(stop_waiting, queue);
	err = beacon_wait(&queue->beacon);
	dismissed = err == -EBADF && queue->closing;
	if (!err)
		client_enter(queue->client);
	pthread_cleanup_pop(true);
	if (!dismissed)
		return err;
	pause();
	return -EINTR;
}

int event_queue_take(struct event_queue *queue, struct ibv_async_event *event)
{
	if (queue->client->inherited) {
		client_leave(queue->client);
		return -EBADF;
	}
	while (list_empty(&queue->events)) {
		int err = await_beacon(queue);

		if (err)
			return err;
	}

	struct queued_event *oldest = container_of(queue->events.next, struct queued_event, node);

	*event = oldest->event;
	remove_event(queue, oldest);
	return 0;
}
