/* slice.h: the calling thread's time slice. */
#ifndef BASE_SLICE_H
#define BASE_SLICE_H

#include <stdbool.h>

/* From Linux 6.12 a thread with the shortest slice preempts others when it wakes, even one that
 * spins on memory. Older kernels ignore the request. */
void slice_set_short(bool wanted);

#endif
