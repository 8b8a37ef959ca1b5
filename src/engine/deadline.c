#include "engine/deadline.h"

#include "engine/requester.h"
#include "engine/unreliable.h"

#include <inttypes.h>
#include <stdio.h>

#define WATCH_PERIOD (20 * MILLISECOND)
/* A longer gap means that this process was stopped, which is not held against a peer. */
#define WATCH_GAP_MAX (250 * MILLISECOND)
#define NOOP_PERIOD (200 * MILLISECOND)
#define PROBE_PERIOD SECOND
#define TIMEOUT_UNIT UINT64_C(4096)

void deadline_start_watch(struct qp *qp)
{
	struct engine *engine = qp->engine;

	if (list_empty(&engine->watched_qps))
		engine->next_tick = 0;
	list_append(&engine->watched_qps, &qp->requester.watch_node);
	qp->requester.progressed = true;
}

void deadline_wait(struct qp *qp, uint64_t delay)
{
	qp->requester.backoff = delay;
	qp->requester.wait_until = 0;
	list_ensure(&qp->engine->waiting_qps, &qp->requester.wait_node);
	qp->engine->next_tick = 0;
}

void deadline_forget(struct qp *qp)
{
	list_remove(&qp->requester.watch_node);
	list_remove(&qp->requester.wait_node);
}

enum stall_cause deadline_stall_cause(const struct qp *qp)
{
	if (!qp->peer)
		return STALL_ROUTE;
	if (qp->peer->blocked)
		return STALL_ROOM;
	return qp->requester.refusal ? STALL_REFUSED : STALL_ANSWER;
}

/* How long the QP may go without progress, or NEVER. */
static uint64_t patience(const struct qp *qp)
{
	uint64_t retry_budget = (TIMEOUT_UNIT << qp->attr.timeout) * (qp->attr.retry_cnt + 1u);

	if (!qp->attr.timeout)
		return NEVER;
	if (qp->requester.peer_gone)
		return retry_budget;
	return qp->engine->stall_timeout ? max_u64(retry_budget, qp->engine->stall_timeout) : NEVER;
}

static const char *stall_reason(const struct qp *qp)
{
	switch (deadline_stall_cause(qp)) {
	case STALL_ROOM:
		return qp->peer->path == PATH_PROXY
			       ? "no credit for the proxy's buffer: the receiver is not reading"
			       : "no room in the link's buffer: the receiver is not reading";
	case STALL_REFUSED:
		return refusal_text(qp->requester.refusal);
	case STALL_ANSWER:
		return "no answer: the receiver is stopped, or its host is cut off";
	default:
		if (qp->route.error == ENXIO)
			return refusal_text(REFUSAL_NO_SUCH_QP);
		if (qp->route.error)
			return qp->engine->route_fault;
		return address_equal(&qp->path.host, &qp->engine->self)
			       ? "no link: the daemon has not answered"
			       : "no link: that host, or our own daemon, has not answered";
	}
}

static COLD void explain_stall(const struct qp *qp, const char *outcome)
{
	const struct send_queue *queue = &qp->sq;

	explain_qp(qp, LOG_LEVEL_WARN,
		   "%s %.1f s: %s (path %s, %s to qp 0x%06x on %s; send queue %u of %u, "
		   "receive queue %u; %u posted, %u completed)",
		   outcome, (double)qp->requester.stalled / SECOND, stall_reason(qp),
		   qp->peer ? link_path_name(qp->peer->path) : "none",
		   address_format(&qp->engine->self).text, qp->dest_qpn,
		   address_format(&qp->path.host).text, queue->tail - queue->reclaimed,
		   qp->cap.max_send_wr, qp->rq ? receive_queue_count(qp->rq) : 0, queue->tail,
		   queue->head);
}

static COLD void give_up(struct qp *qp)
{
	static const uint32_t causes[STALL_CAUSE_COUNT] = {
		[STALL_ROOM] = ENOMEM, [STALL_ANSWER] = ETIMEDOUT, [STALL_REFUSED] = ECONNREFUSED
	};
	enum stall_cause cause = deadline_stall_cause(qp);
	uint32_t route_error = qp->route.error ? (uint32_t)qp->route.error : ETIMEDOUT;

	explain_stall(qp, "gave up with IBV_WC_RETRY_EXC_ERR after");
	qp_fail_request(qp, IBV_WC_RETRY_EXC_ERR,
			cause == STALL_ROUTE ? route_error : causes[cause]);
}

static void keep_link_tested(struct qp *qp)
{
	struct peer *peer = qp->peer;

	if (!peer || peer->path != PATH_DIRECT || peer->blocked ||
	    qp->requester.stalled < NOOP_PERIOD || qp->engine->now - peer->last_noop < NOOP_PERIOD)
		return;
	peer->last_noop = qp->engine->now;
	peer_send_stray(peer, &(struct frame){ .op = FRAME_NOOP, .src_qpn = qp->number }, true);
}

static void stall(struct qp *qp, uint64_t elapsed)
{
	struct requester *requester = &qp->requester;

	requester->stalled += elapsed;
	if (requester->stalled >= patience(qp)) {
		give_up(qp);
		return;
	}
	keep_link_tested(qp);
	if (requester->stalled < (requester->warnings + 1) * SECOND)
		return;
	if (!requester->warnings++)
		qp->counters.stalls[deadline_stall_cause(qp)]++;
	explain_stall(qp, "stalled for");
}

/* Time does not count while the QP waits for a receive, or for its turn on a moving link. */
static bool is_excused(const struct qp *qp)
{
	if (qp->requester.flow == FLOW_WAITING)
		return qp->requester.short_of_receives && qp->peer;
	return qp->peer && qp->peer->moved && !qp->requester.refusal;
}

/* A responder drops refusals when it has too many to send, even on a link that is moving. */
static void repeat_probe(struct qp *qp, uint64_t elapsed)
{
	struct requester *requester = &qp->requester;

	requester->probe_age = requester->flow == FLOW_PROBED ? requester->probe_age + elapsed : 0;
	if (requester->probe_age >= PROBE_PERIOD)
		requester_restart(qp, 0);
}

/* Those ahead of it have got on, so the pauses of a link, or of a daemon with thousands of links to
 * make, do not add up. */
static bool is_nearer_its_turn(const struct qp *qp)
{
	if (!qp_is_reliable(qp))
		return false;
	if (!qp->peer)
		return qp->route.pending && !qp->route.ever_answered && qp->engine->routes_advanced;
	return qp->requester.flow == FLOW_OPEN && qp->peer->advanced;
}

static void watch(struct qp *qp, uint64_t elapsed)
{
	struct requester *requester = &qp->requester;

	if (requester->progressed || !qp_has_work(qp) || is_nearer_its_turn(qp)) {
		if (requester->warnings)
			explain_qp(qp, LOG_LEVEL_WARN, "moving again after %.1f s",
				   (double)requester->stalled / SECOND);
		if (!requester->progressed && !qp_has_work(qp))
			list_remove(&requester->watch_node);
		requester->progressed = false;
		requester->stalled = 0;
		requester->warnings = 0;
	} else if (!qp_is_reliable(qp)) {
		unreliable_stall(qp, elapsed);
	} else {
		repeat_probe(qp, elapsed);
		if (!is_excused(qp))
			stall(qp, elapsed);
	}
}

static uint64_t run_watch(struct engine *engine)
{
	uint64_t elapsed = engine->now - engine->last_watch;

	if (elapsed >= WATCH_PERIOD) {
		engine->last_watch = engine->now;
		list_for_each(node, &engine->watched_qps)
			watch(container_of(node, struct qp, requester.watch_node),
			      min_u64(elapsed, WATCH_GAP_MAX));
		list_for_each(node, &engine->peers) {
			struct peer *peer = container_of(node, struct peer, node);

			peer->moved = false;
			peer->advanced = false;
		}
		engine->routes_advanced = false;
	}
	return list_empty(&engine->watched_qps) ? NEVER : engine->last_watch + WATCH_PERIOD;
}

static void end_waits(struct engine *engine)
{
	struct list due;

	list_init(&due);
	list_for_each(node, &engine->waiting_qps) {
		const struct requester *requester = container_of(node, struct requester, wait_node);

		if (requester->wait_until && requester->wait_until <= engine->now) {
			list_remove(node);
			list_append(&due, node);
		}
	}
	for (struct list *node; (node = list_pop(&due));)
		qp_pursue(container_of(node, struct qp, requester.wait_node));
}

uint64_t deadline_run(struct engine *engine)
{
	end_waits(engine);

	uint64_t next = run_watch(engine);

	list_for_each(node, &engine->waiting_qps) {
		struct requester *requester = container_of(node, struct requester, wait_node);

		if (!requester->wait_until)
			requester->wait_until = engine->now + requester->backoff;
		next = min_u64(next, requester->wait_until);
	}
	return next;
}
