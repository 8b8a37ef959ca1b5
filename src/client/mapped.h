/* mapped.h: asks the kernel about the program's memory, so that a hole is an error and not a crash.
 * These need no lock. */
#ifndef CLIENT_MAPPED_H
#define CLIENT_MAPPED_H

#include <stdbool.h>
#include <stddef.h>

/* Whether every page of the range is mapped and allows the access. Nothing is pinned. */
bool mapped_range(const void *start, size_t len, bool writable);
/* Faults the range in. False if it has a hole. */
bool mapped_populate(void *start, size_t len, bool writable);
bool mapped_copy(void *to, const void *from, size_t len);
bool mapped_word_is_writable(void *word);

#endif
