/* replies.h: what a reliable responder owes, and when it goes out.
 *
 * Responses to reads and atomics go in order. After them comes at most one answer, which also
 * acknowledges everything so far. An acknowledgement rides on a request of ours if one is leaving.
 */
#ifndef ENGINE_REPLIES_H
#define ENGINE_REPLIES_H

#include "engine/peer.h"
#include "engine/qp.h"

/* A message has been taken. wanted says that its sender is waiting for the completion. */
void replies_acknowledge(struct qp *qp, bool wanted);
void replies_answer(struct qp *qp, enum answer_code code, uint32_t detail);
void replies_respond(struct qp *qp, const struct response *response);
/* Answers RNR, and announces the next receive that is posted to queue. */
void replies_not_ready(struct qp *qp, struct receive_queue *queue);
/* Lets the requester go on. queue may be NULL. */
void replies_announce(struct qp *qp, const struct receive_queue *queue);
/* Rejects the request that is next in sequence and fails the QP. */
void replies_fail(struct qp *qp, enum answer_code code, enum refusal refusal, bool raise_event);
/* Answers a frame that no QP takes. REFUSAL_NONE means that it was for an earlier incarnation. */
void replies_refuse(struct peer *peer, const struct frame *frame, enum refusal refusal);
/* For a request to a QP in error. False unless the QP failed by rejecting one. */
bool replies_answer_in_error(struct qp *qp, const struct frame *frame);

enum turn replies_transmit(struct qp *qp, size_t *budget);
/* Takes the QP off its peer's list of answers, unless the link is full. */
bool replies_send_answer(struct qp *qp);
/* The answer has gone out, or is no longer needed. */
void replies_settle(struct qp *qp);
/* Stops holding the QP's acknowledgement back. */
void replies_hasten(struct qp *qp);
/* Forgets everything owed: its link has gone, or its requester has started again. */
void replies_drop(struct qp *qp);
/* Sends what can still be sent, and leaves the last answer with the link. */
void replies_farewell(struct qp *qp);
/* Sends the acknowledgements that have been held for too long. */
void replies_sweep_acks(struct engine *engine);

#define PING_PONG_MAX 8

/* The program has posted a request. */
static inline void replies_note_post(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	if (responder->requests_since_post == 1)
		responder->ping_pong += responder->ping_pong < PING_PONG_MAX;
	else if (responder->requests_since_post && responder->ping_pong > 0)
		responder->ping_pong = 0;
	responder->requests_since_post = 0;
}

/* Puts the acknowledgement that is owed on a request. Once that is sent, call replies_settle. */
static inline bool replies_offer_ack(const struct qp *qp, struct frame *frame)
{
	const struct responder *responder = &qp->responder;

	if (!responder->answer_owed || responder->answer != ANSWER_ACK ||
	    responder->response_count || responder->peer_incarnation != frame->dest_incarnation)
		return false;
	frame->flags |= FRAME_HAS_ACK;
	frame->ack_psn = responder->expected_psn;
	return true;
}

#endif
