#include "base/slice.h"

#include "base/clock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SLICE (100 * MICROSECOND)

void slice_set_short(bool wanted)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime = wanted ? SHORTEST_SLICE : 0;
	(void)syscall(SYS_sched_setattr, 0, &attr, 0);
}
