#include "engine/qp.h"

#include "engine/deadline.h"
#include "engine/peer.h"
#include "engine/receiver.h"
#include "engine/replies.h"
#include "engine/requester.h"
#include "engine/unreliable.h"

#include <stdlib.h>

#define OPCODE(name) (1u << IBV_WR_##name)
#define UD_OPCODES (OPCODE(SEND) | OPCODE(SEND_WITH_IMM))
#define UC_OPCODES                                                                                 \
	(UD_OPCODES | OPCODE(RDMA_WRITE) | OPCODE(RDMA_WRITE_WITH_IMM) | OPCODE(LOCAL_INV) |       \
	 OPCODE(BIND_MW) | OPCODE(SEND_WITH_INV))
#define RC_OPCODES                                                                                 \
	(UC_OPCODES | OPCODE(RDMA_READ) | OPCODE(ATOMIC_CMP_AND_SWP) |                             \
	 OPCODE(ATOMIC_FETCH_AND_ADD) | 1u << WR_ATOMIC_WRITE)

static uint32_t opcodes_of(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_UD:
		return UD_OPCODES;
	case IBV_QPT_UC:
		return UC_OPCODES;
	case IBV_QPT_XRC_RECV:
		return 0;
	default:
		return RC_OPCODES;
	}
}

/* Both halves as they are in RESET. They are on no list. */
static void clear_halves(struct qp *qp)
{
	qp->requester = (struct requester){ .window = UINT32_MAX };
	qp->responder = (struct responder){ .kept = qp->responder.kept };
	list_init(&qp->requester.watch_node);
	list_init(&qp->requester.wait_node);
	list_init(&qp->responder.answer_node);
	list_init(&qp->responder.starved_node);
}

static int alloc_queues(struct qp *qp, const struct qp_parts *parts)
{
	int err = send_queue_init(&qp->sq, parts->domain, &qp->cap);

	qp->rq = parts->srq;
	if (!err && !parts->srq && parts->recv_cq) {
		qp->rq = &qp->own_rq;
		err = receive_queue_init(qp->rq, qp->engine, parts->domain, qp->cap.max_recv_wr,
					 qp->cap.max_recv_sge);
	}
	if (err)
		return err;
	qp->responder.kept = malloc(receive_size(qp->rq ? qp->rq->max_sge : DEVICE_MAX_SGE));
	return qp->responder.kept ? 0 : -ENOMEM;
}

struct qp *qp_alloc(struct engine *engine, const struct qp_parts *parts)
{
	struct qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	qp->engine = engine;
	qp->accessor.engine = engine;
	qp->accessor.protection = parts->domain ? parts->domain->protection : NULL;
	qp->type = parts->type;
	qp->opcodes = opcodes_of(parts->type);
	qp->signals_all = parts->signals_all;
	qp->cap = parts->cap;
	qp->verbs = parts->verbs;
	qp->xrc_domain = parts->xrc_domain;
	qp->send_cq = parts->send_cq;
	qp->recv_cq = parts->recv_cq;
	list_init(&qp->turn_node);
	list_init(&qp->peer_node);
	clear_halves(qp);
	if (alloc_queues(qp, parts)) {
		qp_free(qp);
		return NULL;
	}
	return qp;
}

void qp_free(struct qp *qp)
{
	queue_memory_free(&qp->sq.memory);
	receive_queue_finish(&qp->own_rq);
	free(qp->responder.kept);
	free(qp);
}

static bool shares_rq(const struct qp *qp)
{
	return qp->rq && qp->rq != &qp->own_rq;
}

/* change is 1 or -1. */
static void count_uses(struct qp *qp, int change)
{
	if (qp->send_cq) {
		qp->send_cq->users += (uint32_t)change;
		qp->send_cq->demand += (uint64_t)((int64_t)change * qp->cap.max_send_wr);
	}
	if (qp->recv_cq) {
		qp->recv_cq->users += (uint32_t)change;
		qp->recv_cq->demand += (uint64_t)((int64_t)change * qp->rq->depth);
	}
	if (shares_rq(qp))
		qp->rq->users += (uint32_t)change;
}

int qp_attach(struct qp *qp, uint32_t number)
{
	int err = table_put(&qp->engine->qps, number, qp);

	if (err)
		return err;
	qp->number = number;
	qp->accessor.qpn = number;
	qp->incarnation = (uint16_t)qp->engine->host->random(qp->engine);
	count_uses(qp, 1);
	return 0;
}

void qp_add_counters(const struct qp *qp, struct qp_counters *sum)
{
	traffic_add(&sum->traffic, &qp->counters.traffic);
	sum->rnrs += qp->counters.rnrs;
	sum->retries += qp->counters.retries;
	sum->drops += qp->counters.drops;
	sum->errors += qp->counters.errors;
	for (size_t cause = 0; cause < STALL_CAUSE_COUNT; cause++)
		sum->stalls[cause] += qp->counters.stalls[cause];
}

void qp_detach(struct qp *qp)
{
	qp_add_counters(qp, &qp->engine->retired_qps);
	qp_reset(qp);
	count_uses(qp, -1);
	table_remove(&qp->engine->qps, qp->number);
}

void qp_reset(struct qp *qp)
{
	replies_farewell(qp);
	peer_unbind(qp);
	deadline_forget(qp);
	list_remove(&qp->responder.starved_node);
	clear_halves(qp);
	if (qp->send_cq)
		cq_purge(qp->send_cq, qp->number);
	if (qp->recv_cq && qp->recv_cq != qp->send_cq)
		cq_purge(qp->recv_cq, qp->number);
	qp->sq = (struct send_queue){ .mask = qp->sq.mask,
				      .stride = qp->sq.stride,
				      .memory = qp->sq.memory };
	qp->own_rq.head = qp->own_rq.tail;
	qp->own_rq.streak = 0;
	qp->attr = (struct ibv_qp_attr){ 0 };
	qp->route.pending = false;
	qp->route.error = 0;
	qp->route.ever_answered = false;
	qp->draining = false;
	qp->incarnation++;
	qp->state = IBV_QPS_RESET;
}

void qp_raise(struct qp *qp, enum ibv_event_type type)
{
	qp->engine->host->async_event(
		qp->engine, qp->verbs->context,
		&(struct ibv_async_event){ .element.qp = qp->verbs, .event_type = type });
}

void qp_fail(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		return;
	qp->state = IBV_QPS_ERR;
	qp->draining = false;
	replies_hasten(qp);
	deadline_forget(qp);
	list_remove(&qp->responder.starved_node);
	send_queue_flush(qp);
	receiver_flush(qp);
	if (shares_rq(qp))
		qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_fail_request(struct qp *qp, enum ibv_wc_status status, uint32_t vendor_err)
{
	send_queue_complete(qp, status, vendor_err);
	if (qp_is_reliable(qp)) {
		qp_fail(qp);
		return;
	}
	qp->state = IBV_QPS_SQE;
	qp->draining = false;
	send_queue_flush(qp);
}

void qp_check_cqs(struct qp *qp)
{
	bool overrun =
		(qp->send_cq && qp->send_cq->overrun) || (qp->recv_cq && qp->recv_cq->overrun);

	if (!overrun || qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_RESET)
		return;
	qp_raise(qp, IBV_EVENT_QP_FATAL);
	qp_fail(qp);
}

void qp_check_drained(struct qp *qp)
{
	if (qp->sq.head != qp->sq.started)
		return;
	qp->draining = false;
	if (qp->attr.en_sqd_async_notify)
		qp_raise(qp, IBV_EVENT_SQ_DRAINED);
}

void qp_pursue(struct qp *qp)
{
	if (qp_is_reliable(qp))
		requester_pursue(qp);
	else
		unreliable_pursue(qp);
}

int qp_post_recv(struct qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	if (unlikely(qp->rq != &qp->own_rq || qp->state == IBV_QPS_RESET)) {
		*bad = wr;
		return qp_refuse(qp, EINVAL, "a receive cannot be posted %s",
				 qp->rq == &qp->own_rq
					 ? "in RESET; move the QP to INIT first"
					 : "to a QP with no receive queue of its own");
	}

	int err = receive_queue_post(qp->rq, wr, bad);

	if (unlikely(qp->state == IBV_QPS_ERR))
		receiver_flush(qp);
	return err;
}
