#include "engine/receive_queue.h"

#include "engine/explain.h"
#include "engine/qp.h"
#include "engine/replies.h"

int receive_queue_init(struct receive_queue *queue, struct engine *engine, struct domain *domain,
		       uint32_t depth, uint32_t max_sge)
{
	queue->engine = engine;
	queue->protection = domain->protection;
	queue->stride = (uint32_t)receive_size(max_sge);
	queue->mask = power_of_two_ceil(depth) - 1;
	queue->depth = depth;
	queue->max_sge = max_sge;
	list_init(&queue->starved);
	return queue_memory_alloc(&queue->memory, domain, QUEUE_RECEIVE,
				  (size_t)(queue->mask + 1) * queue->stride);
}

void receive_queue_finish(struct receive_queue *queue)
{
	queue_memory_free(&queue->memory);
}

int receive_queue_publish(struct receive_queue *queue, const void *xrc_domain, struct cq *cq)
{
	struct engine *engine = queue->engine;

	do {
		engine->last_srq_number = (engine->last_srq_number + 1) & QPN_MASK;
	} while (!engine->last_srq_number || table_get(&engine->srqs, engine->last_srq_number));
	queue->number = engine->last_srq_number;
	queue->xrc_domain = xrc_domain;
	queue->cq = cq;
	return table_put(&engine->srqs, queue->number, queue);
}

void receive_queue_withdraw(struct receive_queue *queue)
{
	table_remove(&queue->engine->srqs, queue->number);
	/* XRC QPs use a queue without being its users. */
	while (list_pop(&queue->starved))
		continue;
	table_for_each(slot, &queue->engine->qps) {
		struct responder *responder = &((struct qp *)slot->value)->responder;

		if (responder->source == queue) {
			responder->source = NULL;
			responder->receive = NULL;
		}
	}
}

static int post_one(struct receive_queue *queue, const struct ibv_recv_wr *wr)
{
	uint64_t length = 0;

	if (unlikely((uint32_t)wr->num_sge > queue->max_sge)) {
		explain(queue->engine, LOG_LEVEL_WARN,
			"a receive has %d scatter entries, and its queue was made for %u",
			wr->num_sge, queue->max_sge);
		return -EINVAL;
	}
	if (unlikely(receive_queue_count(queue) == queue->depth)) {
		/* Some programs fill a queue by posting until it fails. */
		explain(queue->engine, LOG_LEVEL_INFO,
			"receive queue full: all %u receives are posted", queue->depth);
		return -ENOMEM;
	}

	struct receive *receive = receive_queue_slot(queue, queue->tail++);

	for (int i = 0; i < wr->num_sge; i++) {
		receive->sge[i] = wr->sg_list[i];
		length += wr->sg_list[i].length;
	}
	receive->wr_id = wr->wr_id;
	receive->length = (uint32_t)min_u64(length, UINT32_MAX);
	receive->sge_count = (uint32_t)wr->num_sge;
	return 0;
}

int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad)
{
	for (; wr; wr = wr->next) {
		int err = post_one(queue, wr);

		if (unlikely(err)) {
			*bad = wr;
			return err;
		}

		struct list *starved = list_pop(&queue->starved);

		if (unlikely(starved))
			replies_announce(container_of(starved, struct qp, responder.starved_node),
					 queue);
	}
	return 0;
}

void receive_queue_limit_reached(struct receive_queue *queue)
{
	queue->limit = 0;
	queue->engine->host->async_event(
		queue->engine, queue->verbs->context,
		&(struct ibv_async_event){ .element.srq = queue->verbs,
					   .event_type = IBV_EVENT_SRQ_LIMIT_REACHED });
}
