#include "proxy/bridge.h"

#include "proxy/pool.h"

/* Copies one segment, and returns whether there was both something to copy and room for it. */
static bool cross(struct proxy_port *from, struct proxy_port *to, uint32_t segment_size)
{
	const uint8_t *bytes;
	size_t len = proxy_out_peek(from, &bytes);
	size_t filled = 0;
	size_t room;

	if (!len || to->gone)
		return false;

	uint8_t *record = ring_reserve(to->to_program, len, &room);
	bool cramped = room < len;

	proxy_out_note_stall(from, !room);
	if (!room)
		return false;
	room = min_size(room, segment_size);
	do {
		len = min_size(len, room - filled);
		memcpy(record + filled, bytes, len);
		proxy_out_skip(from, len);
		filled += len;
	} while (filled < room && (len = proxy_out_peek(from, &bytes)));
	proxy_in_commit(to, filled);
	if (cramped || proxy_out_pending(from))
		proxy_pool_grow(to);
	return true;
}

static bool has_ended(struct proxy_bridge *bridge)
{
	return proxy_out_ended(bridge->ports[0]) || proxy_out_ended(bridge->ports[1]) ||
	       (bridge->ports[0]->gone && bridge->ports[1]->gone);
}

int proxy_bridge_poll(struct proxy_bridge *bridge)
{
	bool moved = cross(bridge->ports[0], bridge->ports[1], bridge->segment_size);

	moved |= cross(bridge->ports[1], bridge->ports[0], bridge->segment_size);
	proxy_port_flush(bridge->ports[0]);
	proxy_port_flush(bridge->ports[1]);
	return has_ended(bridge) ? -ECONNRESET : moved;
}

static bool can_cross(struct proxy_port *from, struct proxy_port *to)
{
	size_t room;

	if (to->gone || !proxy_out_pending(from))
		return false;
	(void)ring_reserve(to->to_program, 1, &room);
	return room;
}

bool proxy_bridge_rest(struct proxy_bridge *bridge)
{
	struct proxy_port *const *ports = bridge->ports;
	const bool pending[2] = { proxy_out_pending(ports[0]), proxy_out_pending(ports[1]) };

	/* Bytes that come after this look ring the doorbell, so they need no wake for room yet. */
	for (int i = 0; i < 2; i++)
		ports[i]->ops->request_wake(ports[i], !pending[i], pending[!i]);
	if (pending[0] == proxy_out_pending(ports[0]) &&
	    pending[1] == proxy_out_pending(ports[1]) && !can_cross(ports[0], ports[1]) &&
	    !can_cross(ports[1], ports[0]) && !has_ended(bridge))
		return true;
	proxy_bridge_wake(bridge);
	return false;
}

void proxy_bridge_wake(struct proxy_bridge *bridge)
{
	for (int i = 0; i < 2; i++)
		bridge->ports[i]->ops->request_wake(bridge->ports[i], false, false);
}
