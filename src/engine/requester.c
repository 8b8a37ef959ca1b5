#include "engine/requester.h"

#include "engine/deadline.h"
#include "engine/replies.h"
#include "engine/route.h"
#include "engine/transfer.h"

#define BACKOFF_MAX (64 * MILLISECOND)
#define ROUTE_BACKOFF (2 * MILLISECOND)

void requester_start_at(struct qp *qp, uint32_t psn)
{
	struct requester *requester = &qp->requester;

	/* An answer that came in RTR could not be checked against sq_psn. */
	if (requester->flow == FLOW_OPEN && requester->acked_psn != psn)
		requester->flow = FLOW_MUST_PROBE;
	requester->acked_psn = psn;
	qp->sq.next_psn = psn;
}

static void go_back(struct qp *qp)
{
	if (qp->sq.next != qp->sq.head || qp->sq.next_offset)
		qp->counters.retries++;
	qp->sq.next = qp->sq.head;
	qp->sq.next_offset = 0;
	qp->requester.reads = 0;
}

void requester_link_lost(struct qp *qp)
{
	bool answered = qp->requester.flow != FLOW_PROBED;

	go_back(qp);
	list_remove(&qp->requester.wait_node);
	qp->requester.flow = FLOW_MUST_PROBE;
	qp->requester.short_of_receives = false;
	/* A peer that closes each new link must not be dialled in a tight loop. */
	if (!answered)
		requester_back_off(qp, ROUTE_BACKOFF);
}

void requester_restart(struct qp *qp, uint64_t delay)
{
	go_back(qp);
	if (!delay) {
		list_remove(&qp->requester.wait_node);
		qp->requester.flow = FLOW_MUST_PROBE;
		requester_pursue(qp);
		return;
	}
	/* An idle QP sets no timer: its next post probes. */
	qp->requester.flow = FLOW_WAITING;
	if (qp_has_work(qp))
		deadline_wait(qp, delay);
}

void requester_back_off(struct qp *qp, uint64_t least)
{
	uint64_t doubled = qp_has_work(qp) ? 2 * qp->requester.backoff : 0;

	requester_restart(qp, max_u64(least, min_u64(doubled, BACKOFF_MAX)));
}

void requester_route_failed(struct qp *qp)
{
	qp->requester.peer_gone = qp->route.error == ENXIO || qp->route.error == ENETDOWN;
	qp->requester.refusal = REFUSAL_NONE;
	requester_back_off(qp, ROUTE_BACKOFF);
}

static bool is_acknowledged(const struct qp *qp, const struct request *request)
{
	uint32_t covered = psn_distance(request->psn, qp->requester.acked_psn);

	return covered >= request->packets && covered < PSN_HALF;
}

void requester_complete_finished(struct qp *qp)
{
	struct send_queue *queue = &qp->sq;

	while (queue->head != qp_send_limit(qp)) {
		const struct request *request = send_queue_at(queue, queue->head);

		if (unlikely(request->status)) {
			qp_fail_request(qp, request->status, 0);
			return;
		}
		if (request_is_local(request)
			    ? !request->executed
			    : op_has_response(request->op) || !is_acknowledged(qp, request))
			return;
		send_queue_complete(qp, IBV_WC_SUCCESS, 0);
		qp->requester.progressed = true;
	}
}

/* Takes the requests that need no link, up to the next one that does. Returns that one, or NULL if
 * there is none or it has to wait. */
static struct request *next_to_send(struct qp *qp)
{
	struct send_queue *queue = &qp->sq;

	while (queue->next != qp_send_limit(qp)) {
		struct request *request = send_queue_at(queue, queue->next);

		if (unlikely(request->fenced && qp->requester.reads))
			return NULL;
		if (likely(!request->status && !request_is_local(request)))
			return request;
		if (!request->status)
			send_queue_execute_local(qp, request);

		bool failed = request->status;

		if (!failed)
			send_queue_sent(qp, request, 0);
		requester_complete_finished(qp);
		if (failed)
			return NULL;
	}
	return NULL;
}

void requester_pursue(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	if (likely(requester->flow == FLOW_OPEN)) {
		if (qp->sq.next != qp_send_limit(qp)) {
			deadline_watch(qp);
			peer_schedule(qp);
		}
		return;
	}
	next_to_send(qp);
	if (qp->type == IBV_QPT_XRC_RECV || !qp_receives(qp))
		return;
	if (qp_has_work(qp))
		deadline_watch(qp);
	if (requester->flow == FLOW_WAITING && !list_linked(&requester->wait_node))
		requester->flow = FLOW_MUST_PROBE;
	if (requester->flow != FLOW_MUST_PROBE)
		return;

	int err = route_find(qp, &qp->path, qp->dest_qpn);

	if (!err)
		peer_schedule(qp);
	else if (err != -EINPROGRESS)
		requester_route_failed(qp);
}

static enum turn send_probe(struct qp *qp)
{
	struct frame probe = { .op = FRAME_PROBE,
			       .flags = qp->type == IBV_QPT_XRC_SEND ? FRAME_XRC : 0,
			       .attempt = qp->requester.attempt,
			       .src_incarnation = qp->incarnation,
			       .dest_qpn = qp->dest_qpn,
			       .src_qpn = qp->number };

	/* FRAME_IMMEDIATE asks whether there is a receive for the request with this PSN. */
	if (qp->requester.short_of_receives && qp_has_work(qp)) {
		const struct request *request = send_queue_at(&qp->sq, qp->sq.head);

		if (request->op == FRAME_SEND || request->flags & FRAME_IMMEDIATE)
			probe.flags |= FRAME_IMMEDIATE;
		probe.psn = request->psn;
		probe.ack_psn = request->target;
	}
	if (!peer_send(qp->peer, &probe, NULL, 0))
		return TURN_BLOCKED;
	qp->requester.flow = FLOW_PROBED;
	qp->requester.probe_age = 0;
	return TURN_DONE;
}

static bool must_wait(const struct qp *qp, const struct request *request)
{
	const struct send_queue *queue = &qp->sq;
	uint32_t oldest_psn = send_queue_at(queue, queue->head)->psn;

	/* As on hardware, a max_rd_atomic of 0 allows one. */
	if (op_has_response(request->op) &&
	    qp->requester.reads >= max_u32(qp->attr.max_rd_atomic, 1))
		return true;
	return queue->next - queue->head >= qp->requester.window ||
	       psn_distance(oldest_psn, request->psn) + request->packets >= PSN_HALF;
}

/* Sets the frame's length and its payload. False if the request's buffer is at fault. */
static bool load_payload(struct qp *qp, struct request *request, struct frame *frame,
			 struct mapping *payload)
{
	if (likely(request->op <= FRAME_WRITE)) {
		if (unlikely(!send_queue_gather(qp, request, qp->peer->segment_size, payload)))
			return false;
		frame->length = payload->length;
	} else if (request->op == FRAME_READ) {
		payload->count = 0;
		frame->offset = qp->sq.next == qp->sq.head ? qp->requester.head_arrived : 0;
	} else {
		payload->count = 1;
		payload->iov[0] =
			(struct iovec){ .iov_base = request_extra(&qp->sq, request)->operands,
					.iov_len = FRAME_ATOMIC_LEN };
		frame->length = FRAME_ATOMIC_LEN;
	}
	return true;
}

enum turn requester_transmit(struct qp *qp, size_t *budget)
{
	struct requester *requester = &qp->requester;

	if (unlikely(requester->flow != FLOW_OPEN)) {
		bool probes = requester->flow == FLOW_MUST_PROBE && qp_receives(qp) &&
			      qp->type != IBV_QPT_XRC_RECV;

		return probes ? send_probe(qp) : TURN_DONE;
	}
	for (struct request *request; (request = next_to_send(qp)) && !must_wait(qp, request);) {
		struct mapping payload;
		struct frame frame;

		if (!*budget)
			return TURN_MORE;
		send_queue_frame(qp, request, &frame);
		if (unlikely(!load_payload(qp, request, &frame, &payload)))
			continue;
		if (unlikely(requester->window != UINT32_MAX))
			frame.flags |= FRAME_ACK_WANTED;

		bool carries_ack = replies_offer_ack(qp, &frame);

		if (unlikely(!peer_send(qp->peer, &frame, payload.iov, payload.count)))
			return TURN_BLOCKED;
		if (carries_ack)
			replies_settle(qp);
		requester->progressed |= qp->sq.next == qp->sq.head && frame.offset;
		requester->reads += op_has_response(request->op);
		send_queue_sent(qp, request,
				request->op <= FRAME_WRITE ? frame.length : request->length);
		turn_spend(budget, &frame);
	}
	return TURN_DONE;
}
