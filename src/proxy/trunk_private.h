/* trunk_private.h: what the two halves of a trunk share. */
#ifndef PROXY_TRUNK_PRIVATE_H
#define PROXY_TRUNK_PRIVATE_H

#include "proxy/trunk.h"

static inline struct proxy_channel *channel_at(struct list *node)
{
	return container_of(node, struct proxy_channel, node);
}

/* Wakes it, and keeps it awake for a while. */
void channel_note_busy(struct proxy_channel *channel);
/* Leaves the trunk and tells the owner, who may free it. */
void channel_finish(struct proxy_channel *channel);
/* The credit that is worth a message now, or 0. */
uint32_t channel_grant_due(struct proxy_channel *channel);

/* These return as proxy_trunk_poll does. */
int trunk_send(struct proxy_trunk *trunk);
int trunk_receive(struct proxy_trunk *trunk);

#endif
