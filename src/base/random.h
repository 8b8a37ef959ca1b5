/* random.h: numbers that a peer cannot guess. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stddef.h>

/* Returns 0 or -errno. */
int random_fill(void *bytes, size_t len);

#endif
