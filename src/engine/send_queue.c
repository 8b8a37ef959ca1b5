#include "engine/send_queue.h"

#include "engine/peer.h"
#include "engine/qp.h"
#include "engine/transfer.h"

#include <inttypes.h>

int send_queue_init(struct send_queue *queue, struct domain *domain, const struct ibv_qp_cap *cap)
{
	size_t body = max_u32(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data);

	queue->mask = power_of_two_ceil(cap->max_send_wr) - 1;
	queue->stride = (uint32_t)align_up(
		sizeof(struct request) + body + sizeof(struct request_extra), CACHE_LINE);
	return queue_memory_alloc(&queue->memory, domain, QUEUE_SEND,
				  (size_t)(queue->mask + 1) * queue->stride);
}

void send_queue_complete(struct qp *qp, enum ibv_wc_status status, uint32_t vendor_err)
{
	struct send_queue *queue = &qp->sq;
	struct request *request = send_queue_at(queue, queue->head);

	if (queue->next == queue->head) {
		queue->next++;
		queue->next_offset = 0;
	}
	if (queue->started == queue->head)
		queue->started++;
	queue->head++;
	if (likely(!status)) {
		qp->counters.traffic.messages_sent++;
		qp->counters.traffic.bytes_sent += request->length;
		if (unlikely(qp->engine->observer))
			qp->engine->observer->completed(qp, request);
	} else if (status != IBV_WC_WR_FLUSH_ERR) {
		qp->counters.errors++;
	}
	if (request->signaled || status) {
		struct cq_entry *entry = cq_prepare(qp->send_cq);

		entry->wc = (struct ibv_wc){ .wr_id = request->wr_id,
					     .status = status,
					     .opcode = request->completion,
					     .vendor_err = vendor_err,
					     .byte_len = request->length,
					     .qp_num = qp->number };
		entry->reclaimed = &queue->reclaimed;
		entry->reclaims_to = queue->head;
		cq_push(qp->send_cq, false);
	}
	if (unlikely(qp->draining) && !status)
		qp_check_drained(qp);
}

void cq_observe_poll(const struct cq_entry *entry)
{
	struct qp *qp = container_of(entry->reclaimed, struct qp, sq.reclaimed);

	if (!entry->wc.status)
		qp->engine->observer->completed(qp, send_queue_at(&qp->sq, entry->reclaims_to - 1));
}

void send_queue_flush(struct qp *qp)
{
	while (qp->sq.head != qp->sq.tail)
		send_queue_complete(qp, IBV_WC_WR_FLUSH_ERR, 0);
}

void send_queue_explain_fault(struct qp *qp, const struct request *request,
			      const struct mapping *mapping)
{
	explain_qp(qp, LOG_LEVEL_WARN,
		   "%s with wr_id %" PRIu64 " failed: its buffer of %u bytes at 0x%" PRIx64 " %s",
		   frame_op_name(request->op), request->wr_id, mapping->fault->length,
		   mapping->fault->addr, qp->engine->fault);
}

bool send_queue_gather(struct qp *qp, struct request *request, uint32_t limit,
		       struct mapping *mapping)
{
	uint32_t offset = qp->sq.next_offset;
	uint32_t length = min_u32(request->length - offset, limit);

	if (request->is_inline) {
		mapping->iov[0] = (struct iovec){ .iov_base = (uint8_t *)request->sge + offset,
						  .iov_len = length };
		mapping->count = 1;
		mapping->length = length;
		return true;
	}
	if (likely(transfer_map(mapping, &qp->accessor, request->sge, offset, length,
				ACCESS_LOCAL_READ) &&
		   transfer_load(qp->engine, mapping)))
		return true;
	send_queue_explain_fault(qp, request, mapping);
	request->status = IBV_WC_LOC_PROT_ERR;
	return false;
}

void send_queue_execute_local(struct qp *qp, struct request *request)
{
	bool binds = request->op == LOCAL_BIND;

	if (request->executed)
		return;
	request->executed = binds ? keys_bind(&qp->accessor, &request_extra(&qp->sq, request)->bind)
				  : keys_invalidate(&qp->accessor, request->immediate, false);
	if (request->executed)
		return;
	explain_qp(qp, LOG_LEVEL_WARN, "%s with wr_id %" PRIu64 " failed: %s",
		   binds ? "window bind" : "invalidation", request->wr_id, qp->engine->fault);
	request->status = IBV_WC_MW_BIND_ERR;
}

void send_queue_frame(const struct qp *qp, const struct request *request, struct frame *frame)
{
	*frame = (struct frame){
		.op = request->op,
		.flags = request->flags,
		.code = (uint8_t)qp->attr.path_mtu,
		.attempt = qp->requester.attempt,
		.dest_incarnation = qp->requester.peer_incarnation,
		.src_incarnation = qp->incarnation,
		.dest_qpn = qp->dest_qpn,
		.src_qpn = qp->number,
		.psn = request->psn,
		.ack_psn = request->target,
		.total = request->length,
		.offset = qp->sq.next_offset,
		.immediate = request->immediate,
		.key = request->key,
		.address = request->remote_address,
	};
}

void send_queue_sent(struct qp *qp, const struct request *request, uint32_t length)
{
	struct send_queue *queue = &qp->sq;

	if (queue->started == queue->next)
		queue->started++;
	queue->next_offset += length;
	if (queue->next_offset >= request->length) {
		queue->next++;
		queue->next_offset = 0;
	}
}
