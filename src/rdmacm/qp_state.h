/* qp_state.h: moves an id's QP through its states. Errors are -errno. */
#ifndef RDMACM_QP_STATE_H
#define RDMACM_QP_STATE_H

#include "rdmacm/id.h"

uint32_t qp_state_qkey(const struct id *id);

/* Without the lock. */
/* Takes a new QP to INIT, or to RTS if it is for datagrams. */
int qp_state_prepare(struct id *id, struct ibv_qp *qp);
/* Takes the id's QP, if it has one, to RTS. */
int qp_state_connect(struct id *id, uint8_t responder_resources, uint8_t initiator_depth);

/* With the lock. */
/* Takes the id's QP, if it has one, to the error state. Releases the lock meanwhile. */
int qp_state_flush(struct id *id);
/* Tells the passive end that the active one is ready. */
int qp_state_establish(struct id *id);

#endif
