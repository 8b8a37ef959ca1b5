/* events.h: completion and asynchronous events, and the descriptors that announce them. */
#ifndef CLIENT_EVENTS_H
#define CLIENT_EVENTS_H

#include "base/beacon.h"
#include "client/client.h"

struct event_queue {
	struct client *client;
	struct beacon beacon;
	struct list events;
	_Atomic uint32_t waiters;
	_Atomic bool closing;
};

struct channel {
	struct ibv_comp_channel verbs;
	struct event_queue events;
};

static inline struct channel *channel_of(struct ibv_comp_channel *verbs)
{
	return container_of(verbs, struct channel, verbs);
}

/* These two run without the lock. Opening returns 0 or -errno. Threads that are waiting on a queue
 * when it closes sleep on, as they would in a read of a kernel's descriptor. */
int event_queue_open(struct event_queue *queue, struct client *client);
void event_queue_close(struct event_queue *queue);

/* subject is the object that the event names. */
void event_queue_push(struct event_queue *queue, const void *subject,
		      const struct ibv_async_event *event);
/* Removes the events of an object that is being destroyed. */
void event_queue_purge(struct event_queue *queue, const void *subject);
/* Waits, with the lock dropped, as a read of the descriptor would. Returns 0, or -errno
 * without the lock: the queue and its client may have gone by then. */
int event_queue_take(struct event_queue *queue, struct ibv_async_event *event);

#endif
