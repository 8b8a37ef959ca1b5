/* unreliable.h: the sending half of UC and UD QPs. A request completes once a link has taken it.
 * Without a link, or room on it, it waits briefly and is then dropped and counted. */
#ifndef ENGINE_UNRELIABLE_H
#define ENGINE_UNRELIABLE_H

#include "engine/peer.h"
#include "engine/qp.h"

void unreliable_pursue(struct qp *qp);
enum turn unreliable_transmit(struct qp *qp, size_t *budget);
void unreliable_route_failed(struct qp *qp);
/* The oldest request has made no progress for another while. */
void unreliable_stall(struct qp *qp, uint64_t elapsed);

#endif
