#include "client/idler.h"

#include <sys/resource.h>

/* Alone on a core, a yield only adds to the latency of whatever arrives during it. */
#define IDLE_TO_YIELD_ALONE 256u
#define IDLE_TO_YIELD_CROWDED 4u
#define COSTLY_POLL_WEIGHT 4u
#define YIELDS_BETWEEN_LOOKS 16u

/* How often this thread had lost its core, when it last asked. With the default model, a
 * program that loads us with dlopen would crash LeakSanitizer. */
static _Thread_local long switches __attribute__((tls_model("initial-exec")));

bool idler_should_yield(struct idler *idler, bool costly)
{
	uint32_t interval = idler->rivals ? IDLE_TO_YIELD_CROWDED : IDLE_TO_YIELD_ALONE;
	uint32_t before = idler->idle;

	idler->idle += costly ? COSTLY_POLL_WEIGHT : 1;
	return (before ^ idler->idle) >= interval;
}

/* A yield's length would not tell: one that runs nobody takes longer on some machines than a whole
 * switch does on others. */
void idler_yielded(struct idler *idler)
{
	struct rusage usage;

	if ((idler->rivals && --idler->rivals) || getrusage(RUSAGE_THREAD, &usage))
		return;
	if (usage.ru_nivcsw != switches)
		idler->rivals = YIELDS_BETWEEN_LOOKS;
	switches = usage.ru_nivcsw;
}
