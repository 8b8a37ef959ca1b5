/* qp.h: a queue pair: its attributes, its two halves and its life. */
#ifndef ENGINE_QP_H
#define ENGINE_QP_H

#include "engine/receive_queue.h"
#include "engine/send_queue.h"

/* Whether a reliable requester may send. */
enum flow_state {
	FLOW_MUST_PROBE, /* it does not know where the responder is in the sequence */
	FLOW_PROBED,
	FLOW_WAITING, /* it was refused, and probes again after a while */
	FLOW_OPEN,
};

struct requester {
	enum flow_state flow;
	uint8_t attempt;
	uint8_t reads; /* reads and atomics between head and next */
	uint16_t peer_incarnation;
	uint32_t acked_psn;    /* the responder has everything before this */
	uint32_t head_arrived; /* bytes of the oldest request, if it is a read */
	/* How many requests may be outstanding. It is small only after RNR, so that a slow receiver
	 * does not have the whole queue resent for each receive that it posts. */
	uint32_t window;
	uint32_t responses_taken; /* frames */
	bool progressed;	  /* since the last watch */
	bool short_of_receives;
	bool peer_gone;
	bool dropping; /* multicast has waited long enough for the daemon */
	uint8_t rnr_retries;
	enum refusal refusal;
	struct list watch_node;
	uint64_t stalled;
	uint64_t probe_age;
	uint32_t warnings;
	struct list wait_node;
	uint64_t backoff;
	uint64_t wait_until; /* 0 until a tick has told the time */
};

/* A read or an atomic whose response has yet to be sent, or may have to be sent again. */
struct response {
	uint32_t psn;
	bool is_read;
	uint32_t sent;
	union {
		struct {
			struct ibv_sge range;
			const struct domain *protection;
		};
		uint64_t found;
	};
};

struct responder {
	uint32_t expected_psn;
	uint32_t arrived; /* bytes of the message in progress */
	/* The receive that this message fills, and its queue. */
	const struct receive *receive;
	struct receive_queue *source;
	struct receive *kept; /* a copy, for a message that comes in several frames */
	uint16_t peer_incarnation;
	uint8_t peer_attempt;
	bool discarding; /* the requester has been told to go back */
	bool established;

	/* The next answer. */
	bool answer_owed;
	uint8_t answer; /* enum answer_code */
	uint8_t answer_attempt;
	uint32_t answer_detail;
	struct list answer_node;
	uint32_t held_since; /* in sweeps */
	bool answer_due;     /* answer_node is on the peer's list */
	/* Grows while each request is followed by one of ours, and drops when a hold was in vain.
	 */
	int16_t ping_pong;
	uint8_t requests_since_post;

	uint8_t first_response;
	uint8_t response_count;
	uint32_t atomics_run;
	struct list starved_node;
	struct response responses[DEVICE_MAX_RD_ATOMIC];
	struct response atomics[DEVICE_MAX_RD_ATOMIC]; /* the last few, so that none runs twice */
};

struct qp {
	struct engine *engine;
	struct peer *peer; /* the link in use, or NULL */
	struct accessor accessor;
	uint32_t number;
	uint32_t dest_qpn;
	uint16_t incarnation; /* renewed at RESET, so that an old frame cannot pass for a new one */
	enum ibv_qp_type type;
	enum ibv_qp_state state;
	uint8_t mtu_shift;
	bool signals_all;
	bool draining;
	bool responses_first; /* the two halves take turns */
	uint32_t opcodes;     /* bits of enum ibv_wr_opcode that this type allows */
	struct list turn_node;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct receive_queue *rq; /* own_rq, a shared queue, or NULL */
	struct ibv_qp_cap cap;
	struct send_queue sq;
	struct requester requester;
	struct receive_queue own_rq;
	struct responder responder;

	struct qp_counters counters;
	struct ibv_qp_attr attr; /* as last set */
	struct path path;
	struct {
		bool pending;
		int error; /* of the last attempt */
		struct control_route asked;
		bool ever_answered; /* since the last reset */
	} route;
	struct list peer_node;
	struct ibv_qp *verbs; /* what events name */
	const void *xrc_domain;
	uint32_t attachments;
};

struct qp_parts {
	enum ibv_qp_type type;
	struct ibv_qp_cap cap; /* within the device's limits */
	bool signals_all;
	struct ibv_qp *verbs;
	struct domain *domain; /* NULL for XRC_RECV, which has xrc_domain */
	const void *xrc_domain;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct receive_queue *srq;
};

/* These two run without the engine's lock. qp_alloc returns NULL when out of memory. */
struct qp *qp_alloc(struct engine *engine, const struct qp_parts *parts);
void qp_free(struct qp *qp);
/* Makes the QP known by its number. Returns 0 or -ENOMEM. */
int qp_attach(struct qp *qp, uint32_t number);
/* Sends what the QP owes its peer, and leaves nothing in the engine that points to it. */
void qp_detach(struct qp *qp);

/* Returns 0, or -errno with the QP unchanged. */
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask);
void qp_query(const struct qp *qp, struct ibv_qp_attr *attr);
void qp_add_counters(const struct qp *qp, struct qp_counters *sum);

/* These return 0, or -errno with *bad at the request that was refused. Those before it have been
 * posted, unless all_or_none is set. */
int qp_post_send(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad, bool all_or_none);
int qp_post_recv(struct qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* The rest is for this folder. */

void qp_reset(struct qp *qp);
/* Moves to the error state and flushes both queues. */
void qp_fail(struct qp *qp);
/* Fails the oldest request, and then the QP, or only the send queue of an unreliable one. */
void qp_fail_request(struct qp *qp, enum ibv_wc_status status, uint32_t vendor_err);
void qp_check_cqs(struct qp *qp);
void qp_check_drained(struct qp *qp);
void qp_raise(struct qp *qp, enum ibv_event_type type);
/* There are new requests, or the QP may go on with old ones. */
void qp_pursue(struct qp *qp);

static inline bool qp_is_reliable(const struct qp *qp)
{
	return qp->type != IBV_QPT_UC && qp->type != IBV_QPT_UD;
}

static inline bool qp_receives(const struct qp *qp)
{
	return qp->state >= IBV_QPS_RTR && qp->state <= IBV_QPS_SQE;
}

/* The end of what the QP may send now. A drained queue only finishes what it has begun. */
static inline uint32_t qp_send_limit(const struct qp *qp)
{
	if (likely(qp->state == IBV_QPS_RTS))
		return qp->sq.tail;
	return qp->state == IBV_QPS_SQD ? qp->sq.started : qp->sq.head;
}

static inline bool qp_has_work(const struct qp *qp)
{
	return qp->sq.head != qp_send_limit(qp);
}

/* How many PSNs a message takes. */
static inline uint32_t qp_packets(const struct qp *qp, uint32_t length)
{
	return length ? ((length - 1) >> qp->mtu_shift) + 1 : 1;
}

#define PSN_HALF (1u << 23)

static inline uint32_t psn_add(uint32_t psn, uint32_t count)
{
	return (psn + count) & PSN_MASK;
}

/* How far `to` is ahead of `from`. PSNs wrap, so PSN_HALF or more means that it is behind. */
static inline uint32_t psn_distance(uint32_t from, uint32_t to)
{
	return (to - from) & PSN_MASK;
}

#endif
