/* nearest.h: which of some names a mistyped word most resembles. */
#ifndef BASE_NEAREST_H
#define BASE_NEAREST_H

#include <limits.h>
#include <stdbool.h>

struct nearest {
	const char *word;
	const char *best; /* NULL until the first offer */
	unsigned distance;
};

static inline struct nearest nearest_to(const char *word)
{
	return (struct nearest){ .word = word, .distance = UINT_MAX };
}

/* Keeps the pointer if name is the best so far. Case, and '-' against '_', do not count. */
void nearest_offer(struct nearest *nearest, const char *name);
/* Whether the best is so close that the word is likely a slip for it. */
bool nearest_is_close(const struct nearest *nearest);

#endif
