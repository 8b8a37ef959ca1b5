#include "proxy/trunk_private.h"

#include <stdlib.h>

/* A busy trunk stops looking at a channel that has been idle for this long. */
#define DOZE_AFTER_NS 1000000u

int proxy_trunk_init(struct proxy_trunk *trunk, const struct proxy_io *io, uint32_t segment_size)
{
	*trunk = (struct proxy_trunk){ .io = *io, .segment_size = segment_size };
	list_init(&trunk->awake);
	trunk->batch.bytes = malloc(TRUNK_BATCH_BYTES + TRUNK_STAGE_BYTES);
	if (!trunk->batch.bytes)
		return -ENOMEM;
	trunk->stage = trunk->batch.bytes + TRUNK_BATCH_BYTES;
	return 0;
}

void proxy_trunk_fini(struct proxy_trunk *trunk)
{
	for (struct table_slot *slot; (slot = table_next(&trunk->channels, NULL));)
		channel_finish(slot->value);
	table_clear(&trunk->channels);
	free(trunk->batch.bytes);
}

void proxy_channel_wake(struct proxy_channel *channel)
{
	if (list_linked(&channel->node))
		return;
	list_append(&channel->trunk->awake, &channel->node);
	channel->port.ops->request_wake(&channel->port, false, false);
}

void channel_note_busy(struct proxy_channel *channel)
{
	channel->last_busy = channel->trunk->now;
	proxy_channel_wake(channel);
}

static void recall_credit(struct proxy_port *port)
{
	struct proxy_channel *channel = container_of(port, struct proxy_channel, port);

	if (channel->recall != RECALL_NONE)
		return;
	channel->recall = RECALL_DUE;
	proxy_channel_wake(channel);
	port->ops->attend(port);
}

int proxy_channel_join(struct proxy_channel *channel, struct proxy_trunk *trunk, uint64_t id,
		       bool started)
{
	if (table_get(&trunk->channels, id))
		return -EEXIST;
	if (table_put(&trunk->channels, id, channel))
		return -ENOMEM;
	channel->trunk = trunk;
	channel->id = id;
	channel->last_busy = 0;
	channel->started = started;
	channel->return_due = false;
	channel->recall = RECALL_NONE;
	channel->credit = 0;
	channel->promised = 0;
	channel->port.recall = recall_credit;
	list_init(&channel->node);
	proxy_channel_wake(channel);
	return 0;
}

void proxy_channel_leave(struct proxy_channel *channel)
{
	struct proxy_trunk *trunk = channel->trunk;

	if (trunk->arrival.channel == channel) {
		trunk->arrival.channel = NULL;
		trunk->arrival.record = NULL;
	}
	table_remove(&trunk->channels, channel->id);
	list_remove(&channel->node);
	channel->port.recall = NULL;
	channel->trunk = NULL;
}

void channel_finish(struct proxy_channel *channel)
{
	proxy_port_flush(&channel->port);
	proxy_channel_leave(channel);
	channel->port.ops->finished(&channel->port);
}

/* About what an empty ring takes. */
static uint32_t window_of(const struct proxy_channel *channel)
{
	return channel->port.to_program->span - RING_WRAP_SLACK;
}

/* Credit goes out a quarter of a window at a time, so small messages cause no traffic of their own.
 */
static bool wants_to_grant(const struct proxy_channel *channel)
{
	return channel->recall == RECALL_NONE && channel->promised <= window_of(channel) / 4 * 3;
}

uint32_t channel_grant_due(struct proxy_channel *channel)
{
	if (!wants_to_grant(channel))
		return 0;

	/* What comes for a program that has gone is discarded, so that the other end can finish. */
	uint32_t window = window_of(channel);
	uint32_t room = channel->port.gone ? window : ring_free(channel->port.to_program);

	return room >= channel->promised + window / 4 ? room - channel->promised : 0;
}

static bool has_work(struct proxy_channel *channel)
{
	return channel->return_due || channel->recall == RECALL_DUE || channel_grant_due(channel) ||
	       (channel->credit && proxy_out_pending(&channel->port)) ||
	       proxy_out_ended(&channel->port);
}

static void try_to_doze(struct proxy_channel *channel)
{
	struct proxy_port *port = &channel->port;

	if (channel->started) {
		port->ops->request_wake(port, channel->credit, wants_to_grant(channel));
		if (has_work(channel)) {
			port->ops->request_wake(port, false, false);
			return;
		}
	}
	list_remove(&channel->node);
}

int proxy_trunk_poll(struct proxy_trunk *trunk, uint64_t now)
{
	trunk->now = now;

	int sent = trunk_send(trunk);
	int received = trunk_receive(trunk);

	list_for_each(node, &trunk->awake) {
		struct proxy_channel *channel = channel_at(node);

		proxy_port_flush(&channel->port);
		if (now - channel->last_busy >= DOZE_AFTER_NS && !proxy_trunk_blocked(trunk))
			try_to_doze(channel);
	}
	if (sent < 0 || received < 0)
		return sent < 0 ? sent : received;
	return sent || received;
}

bool proxy_trunk_rest(struct proxy_trunk *trunk)
{
	if (proxy_trunk_blocked(trunk))
		return true;
	list_for_each(node, &trunk->awake)
		try_to_doze(channel_at(node));
	return list_empty(&trunk->awake);
}
