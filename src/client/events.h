/* events.h: completion and asynchronous events, and the descriptors that announce them. */
#ifndef CLIENT_EVENTS_H
#define CLIENT_EVENTS_H

#include "base/beacon.h"
#include "client/client.h"

struct event_queue {
	struct client *client;
	struct beacon beacon;
	struct list events;
};

struct channel {
	struct ibv_comp_channel verbs;
	struct event_queue events;
};

static inline struct channel *channel_of(struct ibv_comp_channel *verbs)
{
	return container_of(verbs, struct channel, verbs);
}

/* These two need no lock. Opening returns 0 or -errno. */
int event_queue_open(struct event_queue *queue, struct client *client);
void event_queue_close(struct event_queue *queue);

/* subject is the object that the event names. */
void event_queue_push(struct event_queue *queue, const void *subject,
		      const struct ibv_async_event *event);
/* Removes the events of an object that is being destroyed. */
void event_queue_purge(struct event_queue *queue, const void *subject);
/* Waits, with the lock dropped, as a read of the descriptor would. Returns 0 or -errno. */
int event_queue_take(struct event_queue *queue, struct ibv_async_event *event);

#endif
