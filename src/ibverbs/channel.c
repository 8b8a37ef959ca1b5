/* Completion channels. */
#include "ibverbs/objects.h"

#include "client/polling.h"

#include <stdlib.h>

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	if (injected(context, VERB_create_comp_channel))
		return NULL;

	struct channel_handle *handle = calloc(1, sizeof(*handle));

	if (!handle)
		return NULL;

	struct channel *channel = &handle->channel;
	int err = event_queue_open(&channel->events, client_of(context));

	if (err)
		goto free_handle;
	channel->verbs.context = context;
	channel->verbs.fd = channel->events.beacon.fd;
	err = object_add_user(context, &handle->object, OBJECT_CHANNEL, NULL);
	if (!err)
		return &channel->verbs;
	event_queue_close(&channel->events);
free_handle:
	free(handle);
	return no_handle(err);
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *verbs)
{
	struct channel_handle *handle =
		container_of(channel_of(verbs), struct channel_handle, channel);
	struct client *client = client_of(verbs->context);

	client_enter(client);

	bool busy = verbs->refcnt;

	if (!busy)
		object_remove(verbs->context, &handle->object);
	client_leave(client);
	if (busy)
		return verb_status(-EBUSY);
	event_queue_close(&handle->channel.events);
	free(handle);
	return 0;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context)
{
	struct event_queue *events = &channel_of(verbs)->events;
	struct client *client = events->client;
	struct ibv_async_event event;

	client_enter(client);
	if (list_empty(&events->events))
		polling_stop(client);
	if (verb_status(event_queue_take(events, &event)))
		return -1;
	*cq = event.element.cq;
	*cq_context = event.element.cq->cq_context;
	cq_handle_of(*cq)->notifications_taken++;
	client_leave(client);
	return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	pthread_mutex_lock(&cq->mutex);
	cq->comp_events_completed += nevents;
	pthread_cond_signal(&cq->cond);
	pthread_mutex_unlock(&cq->mutex);
}
