#include "engine/responder.h"

#include "engine/answers.h"
#include "engine/operations.h"
#include "engine/receiver.h"
#include "engine/replies.h"
#include "engine/requester.h"

static void answer_probe(struct qp *qp, const struct frame *frame)
{
	struct responder *responder = &qp->responder;
	struct receive_queue *queue = operations_queue(qp, frame);

	/* The requester has gone back, and will ask again for the responses that it lacks. */
	replies_drop(qp);
	responder->discarding = false;
	if (frame->flags & FRAME_IMMEDIATE && frame->psn == responder->expected_psn && queue &&
	    !responder->receive && !receive_queue_count(queue))
		replies_not_ready(qp, queue);
	else
		replies_announce(qp, queue);
	/* A QP that probes has reached RTR, so our own requester need not back off any longer. */
	if (qp->requester.flow == FLOW_WAITING && qp->requester.refusal == REFUSAL_QP_NOT_READY)
		requester_restart(qp, 0);
}

static COLD void ask_for_resync(struct qp *qp)
{
	if (qp->responder.discarding)
		return;
	qp->responder.discarding = true;
	replies_answer(qp, ANSWER_RESYNC, 0);
}

static COLD void receive_out_of_sequence(struct qp *qp, const struct frame *frame,
					 const uint8_t *payload)
{
	struct responder *responder = &qp->responder;
	uint32_t ahead = psn_distance(responder->expected_psn, frame->psn);

	if (ahead >= PSN_HALF) {
		if (op_has_response(frame->op))
			operations_repeat(qp, frame);
		else
			replies_answer(qp, ANSWER_ACK, 0);
		return;
	}
	if (ahead || frame->op > FRAME_WRITE || frame->offset > responder->arrived) {
		ask_for_resync(qp);
		return;
	}

	/* The message in progress, sent again from an earlier byte. */
	uint32_t known = responder->arrived - frame->offset;
	struct frame rest = *frame;

	if (frame->length <= known)
		return;
	rest.offset += known;
	rest.length -= known;
	operations_run(qp, &rest, payload + known);
}

static bool is_next(const struct qp *qp, const struct frame *frame)
{
	return frame->psn == qp->responder.expected_psn && frame->offset == qp->responder.arrived;
}

static bool receive_unreliable(struct qp *qp, const struct frame *frame, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;
	bool taken = true;

	/* Each message starts afresh; one with a piece missing is lost. */
	if (!frame->offset) {
		qp->counters.drops += responder->arrived > 0;
		responder->expected_psn = frame->psn;
		responder->arrived = 0;
	}
	if (frame->op <= FRAME_WRITE && is_next(qp, frame)) {
		if (operations_need_receive(frame) && !receiver_claim(qp, qp->rq))
			taken = receiver_starved(qp, qp->peer);
		else
			operations_run(qp, frame, payload);
	}
	if (taken)
		peer_end_pause(qp->peer);
	return taken;
}

bool responder_receive(struct qp *qp, const struct frame *frame, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;

	if (unlikely(qp->type == IBV_QPT_UC))
		return receive_unreliable(qp, frame, payload);
	if (unlikely(frame->op != FRAME_PROBE && frame->dest_incarnation != qp->incarnation)) {
		replies_refuse(qp->peer, frame, REFUSAL_NONE);
		return true;
	}
	if (unlikely(frame->attempt != responder->peer_attempt))
		responder->discarding = false;
	responder->peer_incarnation = frame->src_incarnation;
	responder->peer_attempt = frame->attempt;
	if (unlikely(frame->op == FRAME_PROBE)) {
		answer_probe(qp, frame);
		return true;
	}
	if (frame->flags & FRAME_HAS_ACK && qp->type == IBV_QPT_RC && payload) {
		answers_acknowledge(qp, frame->ack_psn);
		if (unlikely(!qp_receives(qp)))
			return true;
	}
	if (unlikely(responder->discarding))
		return true;
	if (likely(is_next(qp, frame)))
		operations_run(qp, frame, payload);
	else
		receive_out_of_sequence(qp, frame, payload);
	return true;
}

int responder_place(struct qp *qp, const struct frame *frame, struct iovec iov[LINK_MAX_IOV])
{
	/* A message's first bytes go the other way, which makes the checks that begin it. */
	if (!frame->offset || !is_next(qp, frame) || qp->responder.discarding ||
	    (qp_is_reliable(qp) && frame->dest_incarnation != qp->incarnation))
		return 0;
	return operations_place(qp, frame, iov);
}
