#include "client/lease.h"

#include "base/util.h"

#define POLLS_TO_EARN 16u
#define POLLS_TO_KEEP 2u
#define MEETINGS_TO_EARN 3u
/* With no more than this in a period, the program is not what is moving the traffic. */
#define FEW_FRUITFUL_POLLS 4u
#define STRIKES_TO_BAN 3u
#define FIRST_BAN (4 * MILLISECOND)
#define LONGEST_BAN (512 * MILLISECOND)
#define PERIODS_TO_PARDON 32u

static void start_period(struct lease *lease, uint64_t now)
{
	lease->period_start = now;
	lease->polls = 0;
	lease->fruitful_polls = 0;
	lease->meetings = 0;
	lease->slept = false;
}

static void ban(struct lease *lease, uint64_t now)
{
	lease->ban = min_u64(max_u64(2 * lease->ban, FIRST_BAN), LONGEST_BAN);
	lease->banned_until = now + lease->ban;
	lease->strikes = 0;
	lease->good_periods = 0;
	lease->held = false;
}

/* A program whose verbs move much data makes few of them, but is nearly always inside one. */
static bool has_earned(const struct lease *lease)
{
	return lease->polls >= POLLS_TO_EARN ||
	       (lease->polls && lease->meetings >= MEETINGS_TO_EARN && !lease->slept);
}

void lease_review(struct lease *lease, uint64_t now, bool left_work, bool in_verb)
{
	bool period_over = now - lease->period_start >= LEASE_PERIOD * 3 / 4;

	lease->coming_back = false;
	if (!lease->held) {
		lease->meetings += in_verb;
		lease->held = has_earned(lease) && now >= lease->banned_until;
		if (lease->held || period_over)
			start_period(lease, now);
		return;
	}
	if (!period_over)
		return;
	lease->held = lease->polls >= POLLS_TO_KEEP || (in_verb && lease->polls);
	left_work &= !in_verb;
	if (left_work && lease->fruitful_polls <= FEW_FRUITFUL_POLLS) {
		if (++lease->strikes >= STRIKES_TO_BAN)
			ban(lease, now);
	} else if (!left_work || lease->fruitful_polls > POLLS_TO_EARN) {
		lease->strikes -= lease->strikes && lease->good_periods % 2;
		if (++lease->good_periods >= PERIODS_TO_PARDON)
			lease->ban = 0;
	}
	start_period(lease, now);
}
