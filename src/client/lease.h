/* lease.h: who keeps the links moving: the program, by polling, or the thread.
 *
 * A program that polls steadily is given a lease. While it holds, peers ring no doorbell, and the
 * thread only looks in once a millisecond. It ends when the polling stops, when the program says
 * that it will sleep, or when the thread keeps finding work that the program left: one that polls a
 * little and then spins on memory is better served by doorbells. */
#ifndef CLIENT_LEASE_H
#define CLIENT_LEASE_H

#include "base/clock.h"
#include "client/idler.h"

#include <stdbool.h>

#define LEASE_PERIOD MILLISECOND
#define POSTS_SENT_AT_ONCE 2u
#define POST_BATCH 16u

struct lease {
	bool held;
	bool called;	  /* the program has used the device since the thread last asked */
	bool coming_back; /* it holds the lease, and its last poll left completions behind */
	uint32_t polls;
	uint32_t fruitful_polls;
	uint32_t posts_since_poll;
	struct idler idler; /* of the program's polls */

	uint64_t period_start;
	bool slept;	   /* the program has said in this period that it will sleep */
	uint32_t meetings; /* of the thread with the program inside a verb */
	uint32_t strikes;
	uint32_t good_periods;
	uint64_t ban;
	uint64_t banned_until;
};

/* The thread's decision. left_work says that it has just found work that the program had left,
 * and in_verb that the program was inside a verb when the thread first looked. */
void lease_review(struct lease *lease, uint64_t now, bool left_work, bool in_verb);

static inline void lease_note_call(struct lease *lease)
{
	lease->called = true;
}

/* Returns how long the run of posts has become; 0 without the lease, when none may wait. */
static inline uint32_t lease_note_post(struct lease *lease)
{
	lease->called = true;
	lease->idler.idle = 0;
	lease->posts_since_poll++;
	return lease->held ? lease->posts_since_poll : 0;
}

#endif
