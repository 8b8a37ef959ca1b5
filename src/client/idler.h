/* idler.h: says when a loop that finds nothing should let others have the core. */
#ifndef CLIENT_IDLER_H
#define CLIENT_IDLER_H

#include <stdbool.h>
#include <stdint.h>

struct idler {
	uint32_t idle;	 /* weighted count of empty polls in a row */
	uint32_t rivals; /* above 0 while yields have been finding someone to run */
};

/* After an empty poll; costly says that it made a system call. Returns whether to yield now. */
bool idler_should_yield(struct idler *idler, bool costly);
/* Call after each such yield, from the thread that made it. */
void idler_yielded(struct idler *idler);

#endif
