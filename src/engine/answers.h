/* answers.h: what a reliable requester does with acknowledgements, refusals and responses. */
#ifndef ENGINE_ANSWERS_H
#define ENGINE_ANSWERS_H

#include "engine/qp.h"

void answers_receive(struct qp *qp, const struct frame *frame, const uint8_t *payload);
int answers_place(struct qp *qp, const struct frame *frame, struct iovec iov[LINK_MAX_IOV]);
/* The responder has everything before psn. False if we have not sent that much. */
bool answers_acknowledge(struct qp *qp, uint32_t psn);

#endif
