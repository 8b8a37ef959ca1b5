/* deadline.h: the timers of requesters: back-off, and the watch that bounds and explains a stall.
 * Posting reads no clock: a QP only marks its progress, and a periodic watch looks at the mark. */
#ifndef ENGINE_DEADLINE_H
#define ENGINE_DEADLINE_H

#include "engine/qp.h"

void deadline_start_watch(struct qp *qp);

/* The QP has requests outstanding. */
static inline void deadline_watch(struct qp *qp)
{
	if (unlikely(!list_linked(&qp->requester.watch_node)))
		deadline_start_watch(qp);
}

/* Calls qp_pursue after delay. */
void deadline_wait(struct qp *qp, uint64_t delay);
void deadline_forget(struct qp *qp);
/* What a QP that makes no progress is waiting for. */
enum stall_cause deadline_stall_cause(const struct qp *qp);
/* Runs what is due at engine->now, and returns when to call again. */
uint64_t deadline_run(struct engine *engine);

#endif
