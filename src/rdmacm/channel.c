#include "rdmacm/channel.h"

#include "base/table.h"
#include "rdmacm/fork.h"
#include "rdmacm/id.h"
#include "rdmacm/lock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static struct table channels; /* by address */

int channel_create(struct channel **out)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return -ENOMEM;

	int err = beacon_open(&channel->beacon);

	if (err)
		goto free_channel;
	err = table_put(&channels, (uintptr_t)&channel->public, channel);
	if (err)
		goto close_beacon;
	channel->public.fd = channel->beacon.fd;
	list_init(&channel->queue);
	*out = channel;
	return 0;

close_beacon:
	beacon_close(&channel->beacon);
free_channel:
	free(channel);
	return err;
}

bool channel_exists(const struct rdma_event_channel *channel)
{
	return table_get(&channels, (uintptr_t)channel);
}

/* Programs destroy a channel on which a thread still waits, and the kernel leaves it waiting. */
static void free_if_unused(struct channel *channel)
{
	if (!channel->destroyed || channel->waiters)
		return;
	beacon_close(&channel->beacon);
	free(channel);
}

static void retire(struct channel *channel)
{
	table_remove(&channels, (uintptr_t)&channel->public);
	while (list_pop(&channel->queue))
		continue;
	beacon_lower(&channel->beacon);
	channel->destroyed = true;
}

void channel_destroy(struct channel *channel)
{
	retire(channel);
	free_if_unused(channel);
}

void channel_push(struct channel *channel, struct event *event)
{
	list_append(&channel->queue, &event->queue_link);
	beacon_raise(&channel->beacon);
}

void channel_remove(struct channel *channel, struct event *event)
{
	list_remove(&event->queue_link);
	if (list_empty(&channel->queue))
		beacon_lower(&channel->beacon);
}

static void stop_waiting(struct channel *channel)
{
	channel->waiters--;
	free_if_unused(channel);
}

static void on_cancel(void *channel)
{
	lock_acquire();
	stop_waiting(channel);
	lock_release();
}

static int sleep_on(struct channel *channel)
{
	int err;

	lock_release();
	pthread_cleanup_push(on_cancel, channel);
	err = beacon_wait(&channel->beacon);
	pthread_cleanup_pop(0);
	lock_acquire();
	return err;
}

int channel_wait(struct channel *channel, struct event **event)
{
	int err = 0;

	channel->waiters++;
	while (!err && list_empty(&channel->queue))
		err = sleep_on(channel);
	if (!err)
		*event = container_of(channel->queue.next, struct event, queue_link);
	stop_waiting(channel);
	return err;
}

static void renew(struct beacon *beacon)
{
	int status_flags = fcntl(beacon->fd, F_GETFL);
	struct beacon fresh;

	close(beacon->feed);
	beacon->feed = -1;
	beacon->raised = false;
	if (beacon_open(&fresh))
		return;
	fcntl(fresh.fd, F_SETFL, status_flags);
	dup3(fresh.fd, beacon->fd, O_CLOEXEC);
	close(fresh.fd);
	beacon->feed = fresh.feed;
}

void channel_renew_all(void)
{
	table_for_each(slot, &channels) {
		struct channel *channel = slot->value;

		channel->waiters = 0;
		renew(&channel->beacon);
	}
}

EXPORT struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct channel *channel;

	fork_watch();
	lock_acquire();

	int err = channel_create(&channel);

	lock_release();
	if (!err)
		return &channel->public;
	errno = -err;
	return NULL;
}

EXPORT void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	lock_acquire();
	if (channel_exists(channel)) {
		retire(channel_of(channel));
		id_end_all_on(channel);
		free_if_unused(channel_of(channel));
	}
	lock_release();
}
