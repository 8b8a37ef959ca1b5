/* operations.h: what a send, write, read or atomic does at a connected QP, and when it is
 * rejected. */
#ifndef ENGINE_OPERATIONS_H
#define ENGINE_OPERATIONS_H

#include "engine/qp.h"

/* For the frame that is next in sequence. */
void operations_run(struct qp *qp, const struct frame *frame, const uint8_t *payload);
int operations_place(struct qp *qp, const struct frame *frame, struct iovec iov[LINK_MAX_IOV]);
/* Responds again to a read or an atomic that has already run. */
void operations_repeat(struct qp *qp, const struct frame *frame);

/* The receive queue that a request uses. NULL if an XRC request names none of its domain. */
struct receive_queue *operations_queue(const struct qp *qp, const struct frame *frame);

static inline bool operations_need_receive(const struct frame *frame)
{
	return frame->op == FRAME_SEND ||
	       (frame->op == FRAME_WRITE && frame->flags & FRAME_IMMEDIATE);
}

#endif
