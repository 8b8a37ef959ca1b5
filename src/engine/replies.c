#include "engine/replies.h"

#include "engine/transfer.h"

#include <inttypes.h>

#define PING_PONG_TO_HOLD 2
/* How many ping-pongs it takes to make up for a hold that cost microseconds, or a sweep. */
#define IDLE_HOLD_PENALTY 8
#define TIMED_OUT_HOLD_PENALTY 64
#define SWEEP_PERIOD (MILLISECOND / 2)

static bool is_fatal(uint8_t code)
{
	return code >= ANSWER_INVALID_REQUEST && code <= ANSWER_OPERATION_ERROR;
}

void replies_hasten(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	if (!responder->answer_owed || responder->answer_due)
		return;
	list_remove(&responder->answer_node);
	/* Otherwise the last response comes back here. */
	if (responder->response_count)
		return;
	responder->answer_due = true;
	list_append(&qp->peer->answers, &responder->answer_node);
	peer_wake(qp->peer);
}

void replies_settle(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	list_remove(&responder->answer_node);
	responder->answer_owed = false;
	responder->answer_due = false;
	/* A fatal answer is kept, in case its link is lost. */
	if (!is_fatal(responder->answer))
		responder->answer = ANSWER_ACK;
}

void replies_drop(struct qp *qp)
{
	qp->responder.response_count = 0;
	replies_settle(qp);
}

void replies_answer(struct qp *qp, enum answer_code code, uint32_t detail)
{
	struct responder *responder = &qp->responder;

	if (!qp->peer)
		return;
	/* Any answer that is waiting acknowledges too. */
	if (code != ANSWER_ACK) {
		responder->answer = code;
		responder->answer_detail = detail;
		responder->answer_attempt = responder->peer_attempt;
	}
	responder->answer_owed = true;
	replies_hasten(qp);
}

static void hold(struct qp *qp, struct list *list)
{
	struct responder *responder = &qp->responder;

	responder->answer_owed = true;
	responder->held_since = qp->engine->ack_sweeps;
	list_append(list, &responder->answer_node);
}

void replies_acknowledge(struct qp *qp, bool wanted)
{
	struct responder *responder = &qp->responder;
	struct engine *engine = qp->engine;

	responder->requests_since_post += responder->requests_since_post < 2;
	if (responder->answer_owed) {
		if (wanted)
			replies_hasten(qp);
	} else if (engine->ticking && !wanted) {
		hold(qp, &engine->lazy_acks);
	} else if (engine->ticking && responder->ping_pong >= PING_PONG_TO_HOLD) {
		hold(qp, &engine->held_acks);
	} else {
		replies_answer(qp, ANSWER_ACK, 0);
	}
}

/* Sends those of a list that have been held for at least min_age sweeps. */
static void release(struct engine *engine, struct list *list, uint32_t min_age, int penalty)
{
	while (!list_empty(list)) {
		struct qp *qp = container_of(list->next, struct qp, responder.answer_node);

		if (engine->ack_sweeps - qp->responder.held_since < min_age)
			return;
		/* One miss in a long run of ping-pongs is an accident of scheduling. */
		if (penalty)
			qp->responder.ping_pong = (int16_t)(qp->responder.ping_pong == PING_PONG_MAX
								    ? PING_PONG_TO_HOLD
								    : -penalty);
		replies_hasten(qp);
	}
}

void engine_release_held_acks(struct engine *engine)
{
	release(engine, &engine->held_acks, 0, IDLE_HOLD_PENALTY);
}

void engine_release_all_acks(struct engine *engine)
{
	release(engine, &engine->held_acks, 0, 0);
	release(engine, &engine->lazy_acks, 0, 0);
}

void replies_sweep_acks(struct engine *engine)
{
	if (engine->now - engine->last_ack_sweep < SWEEP_PERIOD)
		return;
	/* One that has only just been held is left: its reply is probably on its way. */
	release(engine, &engine->held_acks, 1, TIMED_OUT_HOLD_PENALTY);
	release(engine, &engine->lazy_acks, 0, 0);
	engine->last_ack_sweep = engine->now;
	engine->ack_sweeps++;
}

void replies_not_ready(struct qp *qp, struct receive_queue *queue)
{
	list_remove(&qp->responder.starved_node);
	list_append(&queue->starved, &qp->responder.starved_node);
	replies_answer(qp, ANSWER_RNR, qp->attr.min_rnr_timer);
}

void replies_announce(struct qp *qp, const struct receive_queue *queue)
{
	struct responder *responder = &qp->responder;

	list_remove(&responder->starved_node);
	/* The requester has not heard of the refusal yet, and still has to go back. */
	if (responder->answer_owed && responder->answer == ANSWER_RNR && responder->discarding)
		replies_answer(qp, ANSWER_RESYNC, 0);
	else
		replies_answer(qp, ANSWER_READY, queue ? receive_queue_count(queue) : 0);
}

void replies_fail(struct qp *qp, enum answer_code code, enum refusal refusal, bool raise_event)
{
	qp->counters.errors++;
	if (qp_is_reliable(qp))
		replies_answer(qp, code, refusal);
	if (raise_event && qp->state != IBV_QPS_ERR)
		qp_raise(qp, code == ANSWER_ACCESS_ERROR ? IBV_EVENT_QP_ACCESS_ERR
							 : IBV_EVENT_QP_REQ_ERR);
	qp_fail(qp);
}

bool replies_answer_in_error(struct qp *qp, const struct frame *frame)
{
	struct responder *responder = &qp->responder;

	if (!is_fatal(responder->answer) || frame->src_incarnation != responder->peer_incarnation) {
		/* The refusal must not overtake the last acknowledgement. */
		replies_farewell(qp);
		return false;
	}
	if (frame->op == FRAME_PROBE) {
		replies_drop(qp);
		replies_answer(qp, ANSWER_ACK, 0);
	}
	return true;
}

void replies_refuse(struct peer *peer, const struct frame *frame, enum refusal refusal)
{
	struct frame answer = { .op = FRAME_ANSWER,
				.code = ANSWER_NOT_READY,
				.attempt = frame->attempt,
				.dest_incarnation = frame->src_incarnation,
				.dest_qpn = frame->src_qpn,
				.src_qpn = frame->dest_qpn,
				.immediate = refusal };

	if (refusal == REFUSAL_NONE)
		answer.code = ANSWER_RESYNC;
	else if (refusal == REFUSAL_NO_SUCH_QP || refusal == REFUSAL_QP_IN_ERROR)
		answer.code = ANSWER_GONE;
	peer_send_stray(peer, &answer, true);
}

static struct frame reply_frame(const struct qp *qp, enum frame_op op)
{
	return (struct frame){ .op = op,
			       .dest_incarnation = qp->responder.peer_incarnation,
			       .src_incarnation = qp->incarnation,
			       .dest_qpn = qp->dest_qpn,
			       .src_qpn = qp->number };
}

static struct frame answer_frame(const struct qp *qp)
{
	const struct responder *responder = &qp->responder;
	struct frame frame = reply_frame(qp, FRAME_ANSWER);

	frame.code = responder->answer;
	frame.attempt = responder->answer_attempt;
	frame.ack_psn = responder->expected_psn;
	frame.total = responder->arrived;
	frame.offset = responder->arrived;
	frame.immediate = responder->answer_detail;
	return frame;
}

bool replies_send_answer(struct qp *qp)
{
	struct frame frame = answer_frame(qp);

	if (!peer_send(qp->peer, &frame, NULL, 0))
		return false;
	replies_settle(qp);
	return true;
}

void replies_respond(struct qp *qp, const struct response *response)
{
	struct responder *responder = &qp->responder;

	responder->responses[(responder->first_response + responder->response_count++) %
			     DEVICE_MAX_RD_ATOMIC] = *response;
	/* No answer may overtake a response. */
	list_remove(&responder->answer_node);
	responder->answer_due = false;
	peer_schedule(qp);
}

/* The region has gone since the read was accepted. */
static COLD void fail_read(struct qp *qp, const struct response *response, enum refusal refusal)
{
	explain_qp(qp, LOG_LEVEL_WARN,
		   "read of %u bytes at 0x%" PRIx64 " %s (from qp 0x%06x on %s)",
		   response->range.length, response->range.addr, qp->engine->fault, qp->dest_qpn,
		   address_format(&qp->path.host).text);
	qp->responder.expected_psn = response->psn;
	qp->responder.response_count = 0;
	replies_fail(qp, ANSWER_ACCESS_ERROR, refusal, true);
}

static bool load_read(struct qp *qp, const struct response *response, struct frame *frame,
		      struct mapping *payload)
{
	struct accessor who = { qp->engine, response->protection, qp->number };
	uint32_t length = min_u32(response->range.length - response->sent, qp->peer->segment_size);

	if (unlikely(!transfer_map(payload, &who, &response->range, response->sent, length,
				   IBV_ACCESS_REMOTE_READ) ||
		     !transfer_load(qp->engine, payload)))
		return false;
	frame->op = FRAME_READ_RESPONSE;
	frame->length = payload->length;
	frame->total = response->range.length;
	frame->offset = response->sent;
	return true;
}

enum turn replies_transmit(struct qp *qp, size_t *budget)
{
	struct responder *responder = &qp->responder;

	while (responder->response_count) {
		struct response *response = &responder->responses[responder->first_response];
		struct frame frame = reply_frame(qp, FRAME_ATOMIC_RESPONSE);
		struct mapping payload;

		if (!*budget)
			return TURN_MORE;
		frame.psn = response->psn;
		if (!response->is_read) {
			payload.count = 0;
			frame.total = sizeof(response->found);
			frame.address = response->found;
		} else if (!load_read(qp, response, &frame, &payload)) {
			fail_read(qp, response, payload.refusal);
			return TURN_DONE;
		}
		if (!peer_send(qp->peer, &frame, payload.iov, payload.count))
			return TURN_BLOCKED;
		turn_spend(budget, &frame);
		response->sent += frame.length;
		if (response->is_read && response->sent < response->range.length)
			continue;
		responder->first_response = (responder->first_response + 1) % DEVICE_MAX_RD_ATOMIC;
		responder->response_count--;
	}
	replies_hasten(qp);
	return TURN_DONE;
}

void replies_farewell(struct qp *qp)
{
	struct responder *responder = &qp->responder;
	size_t budget = SIZE_MAX;

	if (!qp->peer || (!responder->answer_owed && !responder->response_count))
		return;
	if (!qp->peer->stray_count)
		replies_transmit(qp, &budget);

	struct frame last = answer_frame(qp);

	if (responder->response_count) {
		last.code = ANSWER_ACK;
		last.ack_psn = responder->responses[responder->first_response].psn;
	}
	peer_send_stray(qp->peer, &last, false);
	replies_drop(qp);
}
