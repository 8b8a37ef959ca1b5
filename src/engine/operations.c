#include "engine/operations.h"

#include "engine/receiver.h"
#include "engine/replies.h"
#include "engine/transfer.h"

#include <inttypes.h>

struct receive_queue *operations_queue(const struct qp *qp, const struct frame *frame)
{
	if (likely(qp->type != IBV_QPT_XRC_RECV))
		return qp->rq;

	struct receive_queue *queue = table_get(&qp->engine->srqs, frame->ack_psn);

	return queue && queue->xrc_domain == qp->xrc_domain ? queue : NULL;
}

/* An XRC request has the protection domain of the SRQ that it names. */
static struct accessor remote_accessor(const struct qp *qp, const struct receive_queue *queue)
{
	struct accessor who = qp->accessor;

	if (unlikely(qp->type == IBV_QPT_XRC_RECV))
		who.protection = queue->protection;
	return who;
}

static struct ibv_sge remote_range(const struct frame *frame)
{
	return (struct ibv_sge){ .addr = frame->address,
				 .length = frame->total,
				 .lkey = frame->key };
}

/* An unreliable QP drops the message and goes on; a reliable one fails. */
static COLD void reject(struct qp *qp, enum answer_code code, enum refusal refusal)
{
	qp->responder.arrived = 0;
	if (qp_is_reliable(qp)) {
		replies_fail(qp, code, refusal, true);
		return;
	}
	qp->counters.drops++;
	receiver_keep(qp);
}

static COLD void reject_request(struct qp *qp, const struct frame *frame, enum refusal refusal)
{
	explain_qp(qp, LOG_LEVEL_WARN, "rejected a %s of %u bytes from qp 0x%06x on %s: %s",
		   frame_op_name(frame->op), frame->total, frame->src_qpn,
		   address_format(&qp->path.host).text, refusal_text(refusal));
	reject(qp, ANSWER_INVALID_REQUEST, refusal);
}

/* The receive's own completion tells the program, so there is no asynchronous event. */
static COLD void fail_receive(struct qp *qp, enum ibv_wc_status status, enum answer_code code,
			      enum refusal refusal)
{
	receiver_fail(qp, status);
	replies_fail(qp, code, refusal, false);
}

static COLD void reject_access(struct qp *qp, const struct frame *frame, enum refusal refusal)
{
	explain_qp(qp, LOG_LEVEL_WARN, "%s of %u bytes at 0x%" PRIx64 " %s (from qp 0x%06x on %s)",
		   frame_op_name(frame->op), frame->total, frame->address, qp->engine->fault,
		   frame->src_qpn, address_format(&qp->path.host).text);
	if (operations_need_receive(frame) && qp_is_reliable(qp))
		fail_receive(qp, IBV_WC_LOC_ACCESS_ERR, ANSWER_ACCESS_ERROR, refusal);
	else
		reject(qp, ANSWER_ACCESS_ERROR, refusal);
}

static bool store_send(struct qp *qp, const struct frame *frame, const uint8_t *payload, bool last)
{
	const struct receive *receive = qp->responder.receive;
	struct accessor who = receiver_accessor(qp);
	struct mapping mapping;

	if (unlikely(frame->total > receive->length)) {
		explain_qp(qp, LOG_LEVEL_WARN,
			   "a send of %u bytes from qp 0x%06x on %s does not fit the receive with "
			   "wr_id %" PRIu64 ", which has %u",
			   frame->total, frame->src_qpn, address_format(&qp->path.host).text,
			   receive->wr_id, receive->length);
		fail_receive(qp, IBV_WC_LOC_LEN_ERR, ANSWER_INVALID_REQUEST,
			     REFUSAL_RECEIVE_TOO_SHORT);
		return false;
	}
	if (likely(transfer_map(&mapping, &who, receive->sge, frame->offset, frame->length,
				IBV_ACCESS_LOCAL_WRITE) &&
		   transfer_store(qp->engine, &mapping, payload, last)))
		return true;
	receiver_explain_fault(qp, &mapping);
	fail_receive(qp, IBV_WC_LOC_PROT_ERR, ANSWER_OPERATION_ERROR, REFUSAL_BAD_RECEIVE);
	return false;
}

static bool store_write(struct qp *qp, const struct accessor *who, const struct frame *frame,
			const uint8_t *payload, bool last)
{
	struct ibv_sge range = remote_range(frame);
	struct mapping mapping;

	if (likely(transfer_map(&mapping, who, &range, frame->offset, frame->length,
				IBV_ACCESS_REMOTE_WRITE) &&
		   transfer_store(qp->engine, &mapping, payload, last)))
		return true;
	reject_access(qp, frame, mapping.refusal);
	return false;
}

static void advance(struct qp *qp, const struct frame *frame)
{
	struct responder *responder = &qp->responder;

	responder->expected_psn = psn_add(frame->psn, qp_packets(qp, frame->total));
	responder->arrived = 0;
	qp->counters.traffic.messages_received++;
	qp->counters.traffic.bytes_received += frame->total;
}

static void finish_message(struct qp *qp, const struct accessor *who, const struct frame *frame)
{
	if (unlikely(frame->flags & FRAME_INVALIDATE) && frame->op == FRAME_SEND &&
	    !keys_invalidate(who, frame->immediate, true)) {
		explain_qp(qp, LOG_LEVEL_WARN, "a send with invalidate from qp 0x%06x failed: %s",
			   frame->src_qpn, qp->engine->fault);
		fail_receive(qp, IBV_WC_MW_BIND_ERR, ANSWER_ACCESS_ERROR, REFUSAL_NOT_A_WINDOW);
		return;
	}
	advance(qp, frame);
	if (operations_need_receive(frame)) {
		receiver_prepare(qp, frame);
		receiver_complete(qp, frame->flags & FRAME_SOLICITED);
	} else {
		receiver_keep(qp);
	}
	if (likely(qp_is_reliable(qp)))
		replies_acknowledge(qp, frame->flags & FRAME_ACK_WANTED);
}

static bool claim_receive(struct qp *qp, struct receive_queue *queue)
{
	const struct engine_observer *observer = qp->engine->observer;

	if (unlikely(observer) && !qp->responder.receive && receive_queue_count(queue) &&
	    observer->withholds_receive(qp))
		return false;
	return receiver_claim(qp, queue);
}

static void run_message(struct qp *qp, struct receive_queue *queue, const struct frame *frame,
			const uint8_t *payload)
{
	struct accessor who = remote_accessor(qp, queue);
	bool last = frame->offset + frame->length == frame->total;

	if (operations_need_receive(frame) && unlikely(!claim_receive(qp, queue))) {
		qp->responder.discarding = true;
		replies_not_ready(qp, queue);
		return;
	}
	if (payload && !(frame->op == FRAME_SEND ? store_send(qp, frame, payload, last)
						 : store_write(qp, &who, frame, payload, last)))
		return;
	if (last) {
		finish_message(qp, &who, frame);
		return;
	}
	qp->responder.arrived += frame->length;
	receiver_keep(qp);
}

/* Whether the response has been queued. */
static bool queue_read(struct qp *qp, const struct accessor *who, const struct frame *frame)
{
	struct ibv_sge range = remote_range(frame);

	if (frame->total && !keys_check(who, &range, IBV_ACCESS_REMOTE_READ)) {
		/* A repeated read may fail where the first did not; the answer names this one. */
		qp->responder.expected_psn = frame->psn;
		reject_access(qp, frame, keys_diagnose(who, &range, IBV_ACCESS_REMOTE_READ));
		return false;
	}
	replies_respond(qp, &(struct response){ .psn = frame->psn,
						.is_read = true,
						.sent = frame->offset,
						.range = range,
						.protection = who->protection });
	return true;
}

static void run_atomic(struct qp *qp, const struct accessor *who, const struct frame *frame,
		       const uint8_t *operands)
{
	struct responder *responder = &qp->responder;
	struct response response = { .psn = frame->psn };
	struct ibv_sge range = remote_range(frame);
	bool writes = frame->op == FRAME_ATOMIC_WRITE;
	struct mapping mapping;

	if (!transfer_map(&mapping, who, &range, 0, range.length,
			  writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC)) {
		reject_access(qp, frame, mapping.refusal);
		return;
	}
	if ((uintptr_t)mapping.iov[0].iov_base % sizeof(uint64_t)) {
		reject_request(qp, frame, REFUSAL_MISALIGNED);
		return;
	}
	if (!transfer_atomic(qp->engine, &mapping, frame->op, operands, &response.found)) {
		reject_access(qp, frame, mapping.refusal);
		return;
	}
	advance(qp, frame);
	if (writes) {
		replies_acknowledge(qp, frame->flags & FRAME_ACK_WANTED);
		return;
	}
	responder->atomics[responder->atomics_run++ % DEVICE_MAX_RD_ATOMIC] = response;
	replies_respond(qp, &response);
}

static bool has_room_to_respond(const struct qp *qp)
{
	/* Hardware keeps the limit as a power of two. */
	return qp->attr.max_dest_rd_atomic &&
	       qp->responder.response_count < power_of_two_ceil(qp->attr.max_dest_rd_atomic);
}

static enum refusal check_request(const struct qp *qp, const struct frame *frame)
{
	static const unsigned needed[FRAME_OP_COUNT] = {
		[FRAME_WRITE] = IBV_ACCESS_REMOTE_WRITE,
		[FRAME_READ] = IBV_ACCESS_REMOTE_READ,
		[FRAME_COMPARE_SWAP] = IBV_ACCESS_REMOTE_ATOMIC,
		[FRAME_FETCH_ADD] = IBV_ACCESS_REMOTE_ATOMIC,
		[FRAME_ATOMIC_WRITE] = IBV_ACCESS_REMOTE_WRITE,
	};
	uint32_t shorter_mtu = min_u32(frame->code, qp->attr.path_mtu);

	if (unlikely(needed[frame->op] & ~qp->attr.qp_access_flags))
		return REFUSAL_QP_ACCESS;
	/* On hardware, different MTUs work only while every message is one packet to both. */
	if (unlikely(frame->code != qp->attr.path_mtu) &&
	    frame->total > 1u << (MTU_SHIFT_BASE + shorter_mtu))
		return REFUSAL_MTU;
	if (op_has_response(frame->op) && unlikely(!has_room_to_respond(qp)))
		return REFUSAL_TOO_MANY_READS;
	return REFUSAL_NONE;
}

void operations_run(struct qp *qp, const struct frame *frame, const uint8_t *payload)
{
	struct receive_queue *queue = operations_queue(qp, frame);
	enum refusal refusal = REFUSAL_NONE;

	if (unlikely(!qp->responder.established)) {
		qp->responder.established = true;
		if (qp->state == IBV_QPS_RTR)
			qp_raise(qp, IBV_EVENT_COMM_EST);
	}
	if (unlikely(!queue))
		refusal = REFUSAL_NO_SUCH_SRQ;
	else if (payload)
		refusal = check_request(qp, frame);
	if (unlikely(refusal)) {
		reject_request(qp, frame, refusal);
		return;
	}
	if (likely(frame->op <= FRAME_WRITE)) {
		run_message(qp, queue, frame, payload);
		return;
	}

	struct accessor who = remote_accessor(qp, queue);

	if (frame->op != FRAME_READ)
		run_atomic(qp, &who, frame, payload);
	else if (queue_read(qp, &who, frame))
		advance(qp, frame);
}

void operations_repeat(struct qp *qp, const struct frame *frame)
{
	struct responder *responder = &qp->responder;
	const struct receive_queue *queue = operations_queue(qp, frame);
	enum refusal refusal = queue ? check_request(qp, frame) : REFUSAL_NO_SUCH_SRQ;

	/* They were in time once; only a resend brings them all at the same moment. */
	if (refusal == REFUSAL_TOO_MANY_READS && qp->attr.max_dest_rd_atomic &&
	    responder->response_count < DEVICE_MAX_RD_ATOMIC)
		refusal = REFUSAL_NONE;
	if (refusal) {
		responder->expected_psn = frame->psn;
		reject_request(qp, frame, refusal);
		return;
	}
	if (frame->op == FRAME_READ) {
		struct accessor who = remote_accessor(qp, queue);

		queue_read(qp, &who, frame);
		return;
	}
	for (uint32_t age = 1; age <= min_u32(responder->atomics_run, DEVICE_MAX_RD_ATOMIC);
	     age++) {
		const struct response *earlier =
			&responder->atomics[(responder->atomics_run - age) % DEVICE_MAX_RD_ATOMIC];

		if (earlier->psn == frame->psn) {
			replies_respond(qp, earlier);
			return;
		}
	}
}

int operations_place(struct qp *qp, const struct frame *frame, struct iovec iov[LINK_MAX_IOV])
{
	const struct receive *receive = qp->responder.receive;
	const struct receive_queue *queue = operations_queue(qp, frame);
	uint32_t length = transfer_placeable(frame);
	struct mapping mapping;
	bool mapped;

	if (!queue || check_request(qp, frame) || (operations_need_receive(frame) && !receive))
		return 0;
	if (frame->op == FRAME_SEND) {
		struct accessor who = receiver_accessor(qp);

		mapped = frame->total <= receive->length &&
			 transfer_map(&mapping, &who, receive->sge, frame->offset, length,
				      IBV_ACCESS_LOCAL_WRITE);
	} else {
		struct accessor who = remote_accessor(qp, queue);
		struct ibv_sge range = remote_range(frame);

		mapped = transfer_map(&mapping, &who, &range, frame->offset, length,
				      IBV_ACCESS_REMOTE_WRITE);
	}
	return mapped ? transfer_offer(&mapping, iov) : 0;
}
