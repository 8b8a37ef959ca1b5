#include "base/nearest.h"

#include "base/ascii.h"
#include "base/util.h"

#include <string.h>

#define COMPARED_MAX 32u
#define PART_MIN 3u
#define SLIP 2u /* the distance of one edit */

static size_t fold(char folded[COMPARED_MAX + 1], const char *text)
{
	size_t len = strnlen(text, COMPARED_MAX);

	for (size_t i = 0; i < len; i++)
		folded[i] = ascii_lower((char)(text[i] == '-' ? '_' : text[i]));
	folded[len] = '\0';
	return len;
}

/* Insertions, deletions, changes and swaps of neighbours. */
static unsigned edits(const char *a, size_t a_len, const char *b, size_t b_len)
{
	unsigned cost[COMPARED_MAX + 1][COMPARED_MAX + 1] = { { 0 } };

	for (unsigned i = 0; i <= COMPARED_MAX; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= a_len; i++) {
		for (size_t j = 1; j <= b_len; j++) {
			unsigned best = min_u32(min_u32(cost[i - 1][j], cost[i][j - 1]) + 1,
						cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));

			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = min_u32(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_len][b_len];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
	char typed[COMPARED_MAX + 1];
	char offered[COMPARED_MAX + 1];
	size_t typed_len = fold(typed, nearest->word);
	size_t offered_len = fold(offered, name);
	unsigned distance = SLIP * edits(typed, typed_len, offered, offered_len);

	/* A part of a name, as "timeout" is, ranks between one slip and two. */
	if (typed_len >= PART_MIN && strstr(offered, typed))
		distance = min_u32(distance, SLIP + 1);
	if (distance < nearest->distance) {
		nearest->best = name;
		nearest->distance = distance;
	}
}

bool nearest_is_close(const struct nearest *nearest)
{
	return nearest->distance <= 2 * SLIP;
}
