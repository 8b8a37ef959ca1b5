#include "client/events.h"

#include <stdlib.h>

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

void event_queue_close(struct event_queue *queue)
{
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

int event_queue_take(struct event_queue *queue, struct ibv_async_event *event)
{
	struct client *client = queue->client;

	if (client->inherited)
		return -EBADF;
	while (list_empty(&queue->events)) {
		client_leave(client);

		int err = beacon_wait(&queue->beacon);

		client_enter(client);
		if (err)
			return err;
	}

	struct queued_event *oldest = container_of(queue->events.next, struct queued_event, node);

	*event = oldest->event;
	remove_event(queue, oldest);
	return 0;
}
