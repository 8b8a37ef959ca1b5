#include "engine/peer.h"

#include "engine/dispatch.h"
#include "engine/qp.h"
#include "engine/replies.h"
#include "engine/requester.h"
#include "engine/route.h"
#include "engine/unreliable.h"

#include <stdlib.h>

#define SHORT_TURN (4 * KIB)
#define LONG_TURN MIB
/* Transmitting on a link returns after about this much, even if the other end keeps pace. */
#define TRANSMIT_BUDGET (256 * KIB)
#define DROPPABLE_STRAYS_MAX 4096u
#define FIRST_STRAY_CAPACITY 16u
#define PAUSE_MAX (50 * MILLISECOND)

void peer_add(struct engine *engine, struct peer *peer)
{
	peer->engine = engine;
	peer->sink = (struct frame_sink){ .receive = dispatch_receive, .place = dispatch_place };
	list_init(&peer->sending_node);
	list_init(&peer->short_turns);
	list_init(&peer->long_turns);
	list_init(&peer->answers);
	list_init(&peer->pause_node);
	list_init(&peer->qps);
	list_append(&engine->peers, &peer->node);
	engine->routes_advanced = true;
}

void peer_remove(struct peer *peer)
{
	struct list orphans;

	list_init(&orphans);
	list_splice(&orphans, &peer->qps);
	list_remove(&peer->node);
	route_forget_peer(peer);
	for (struct list *node; (node = list_pop(&orphans));) {
		struct qp *qp = container_of(node, struct qp, peer_node);

		peer_lose_link(qp);
		if (qp_has_work(qp))
			qp_pursue(qp);
	}
	list_remove(&peer->sending_node);
	list_remove(&peer->pause_node);
	traffic_add(&peer->engine->retired[peer->path], &peer->traffic);
	free(peer->strays);
}

void peer_unblock(struct peer *peer)
{
	peer->blocked = false;
	peer_wake(peer);
}

void peer_bind(struct qp *qp, struct peer *peer)
{
	peer_unbind(qp);
	qp->peer = peer;
	list_append(&peer->qps, &qp->peer_node);
}

void peer_unbind(struct qp *qp)
{
	list_remove(&qp->peer_node);
	list_remove(&qp->turn_node);
	replies_drop(qp);
	qp->peer = NULL;
}

void peer_lose_link(struct qp *qp)
{
	peer_unbind(qp);
	if (qp_is_reliable(qp))
		requester_link_lost(qp);
	else
		qp->sq.next_offset = 0;
}

void peer_schedule(struct qp *qp)
{
	list_ensure(&qp->peer->short_turns, &qp->turn_node);
	peer_wake(qp->peer);
}

void peer_send_stray(struct peer *peer, const struct frame *frame, bool droppable)
{
	if (droppable && peer->stray_count) {
		const struct frame *last = &peer->strays[peer->stray_count - 1];

		/* Every frame of a refused run would get the same answer. */
		if (peer->stray_count >= DROPPABLE_STRAYS_MAX ||
		    (last->op == frame->op && last->dest_qpn == frame->dest_qpn &&
		     last->dest_incarnation == frame->dest_incarnation &&
		     last->code == frame->code && last->attempt == frame->attempt))
			return;
	}
	if (peer->stray_count == peer->stray_capacity) {
		uint32_t capacity = max_u32(2 * peer->stray_capacity, FIRST_STRAY_CAPACITY);
		struct frame *larger = realloc(peer->strays, capacity * sizeof(*larger));

		if (!larger)
			return;
		peer->strays = larger;
		peer->stray_capacity = capacity;
	}
	peer->strays[peer->stray_count++] = *frame;
	peer_wake(peer);
}

static bool send_strays(struct peer *peer)
{
	for (; peer->strays_sent < peer->stray_count; peer->strays_sent++) {
		if (!peer_send(peer, &peer->strays[peer->strays_sent], NULL, 0))
			return false;
	}
	peer->strays_sent = 0;
	peer->stray_count = 0;
	return true;
}

static bool send_answers(struct peer *peer)
{
	while (!list_empty(&peer->answers)) {
		if (!replies_send_answer(
			    container_of(peer->answers.next, struct qp, responder.answer_node)))
			return false;
	}
	return true;
}

static enum turn both_halves(struct qp *qp, size_t *budget)
{
	qp->responses_first = !qp->responses_first;

	enum turn first =
		qp->responses_first ? replies_transmit(qp, budget) : requester_transmit(qp, budget);

	if (first != TURN_DONE)
		return first;
	return qp->responses_first ? requester_transmit(qp, budget) : replies_transmit(qp, budget);
}

/* Serves the first QP of a list. It stays first if the link is full, and otherwise leaves. */
static enum turn take_turn(struct peer *peer, struct list *turns, size_t allowed, size_t *used)
{
	struct qp *qp = container_of(list_pop(turns), struct qp, turn_node);
	size_t budget = allowed;
	enum turn turn;

	if (!qp_is_reliable(qp))
		turn = unreliable_transmit(qp, &budget);
	else if (qp->responder.response_count)
		turn = both_halves(qp, &budget);
	else
		turn = requester_transmit(qp, &budget);
	*used = allowed - budget;
	if (turn == TURN_DONE || list_linked(&qp->turn_node))
		return turn;
	if (turn == TURN_BLOCKED && (turns == &peer->long_turns || !*used))
		list_prepend(turns, &qp->turn_node);
	else
		list_append(&peer->long_turns, &qp->turn_node);
	return turn;
}

static bool take_short_turns(struct peer *peer)
{
	size_t used;

	while (!list_empty(&peer->short_turns)) {
		if (take_turn(peer, &peer->short_turns, SHORT_TURN, &used) == TURN_BLOCKED)
			return false;
	}
	return true;
}

static bool take_long_turns(struct peer *peer)
{
	for (size_t total = 0; total < TRANSMIT_BUDGET && !list_empty(&peer->long_turns);) {
		struct list *first = peer->long_turns.next;
		size_t allowed = min_size(LONG_TURN - peer->turn_used, TRANSMIT_BUDGET - total);
		size_t used;
		enum turn turn = take_turn(peer, &peer->long_turns, allowed, &used);

		total += used;
		peer->turn_used += used;
		if (turn == TURN_DONE || peer->turn_used >= LONG_TURN) {
			peer->turn_used = 0;
		} else if (turn == TURN_BLOCKED) {
			return false;
		} else if (first == peer->long_turns.prev) {
			/* Only this call's budget has run out, so the turn goes on in the next. */
			list_remove(first);
			list_prepend(&peer->long_turns, first);
		}
	}
	return true;
}

HOT void peer_transmit(struct peer *peer, bool long_turns, bool more_soon)
{
	/* Answers come after the short turns, on whose frames they may have ridden. */
	bool room = likely(!peer->stray_count) || send_strays(peer);

	room = room && take_short_turns(peer);
	room = !peer->stray_count && send_answers(peer) && room;
	room = room && (!long_turns || take_long_turns(peer));
	peer->link->ops->flush(peer->link, more_soon);
	list_remove(&peer->sending_node);
	peer->blocked = !room;
	if (!list_empty(&peer->long_turns) || !list_empty(&peer->short_turns) ||
	    !list_empty(&peer->answers) || peer->stray_count)
		peer_wake(peer);
}

bool peer_may_pause(struct peer *peer)
{
	if (!list_linked(&peer->pause_node)) {
		list_append(&peer->engine->paused_peers, &peer->pause_node);
		peer->pause_until = 0;
		peer->engine->next_tick = 0;
	}
	return !peer->pause_until || peer->engine->now < peer->pause_until;
}

uint64_t peer_time_pauses(struct engine *engine)
{
	list_for_each(node, &engine->paused_peers) {
		struct peer *peer = container_of(node, struct peer, pause_node);

		if (!peer->pause_until)
			peer->pause_until = engine->now + PAUSE_MAX;
	}
	return list_empty(&engine->paused_peers) ? NEVER : engine->now + MILLISECOND;
}
