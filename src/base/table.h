/* table.h: a hash table from 64-bit keys to non-NULL pointers. Zeroed, it is empty. It does not own
 * its values, and is not thread-safe. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table_slot {
	uint64_t key;
	void *value; /* NULL in a free slot */
};

struct table {
	struct table_slot *slots;
	uint32_t capacity; /* 0 or a power of two */
	uint32_t count;
};

static inline uint32_t table_home(const struct table *table, uint64_t key)
{
	return (uint32_t)((key * 0x9e3779b97f4a7c15u) >> 32) & (table->capacity - 1);
}

static inline void *table_get(const struct table *table, uint64_t key)
{
	if (!table->capacity)
		return NULL;
	for (uint32_t i = table_home(table, key);; i = (i + 1) & (table->capacity - 1)) {
		const struct table_slot *slot = &table->slots[i];

		if (!slot->value || slot->key == key)
			return slot->value;
	}
}

/* Adds or replaces. Returns 0, or -ENOMEM with the table unchanged. */
int table_put(struct table *table, uint64_t key, void *value);
/* Returns the value that key had, or NULL. */
void *table_remove(struct table *table, uint64_t key);
/* Frees the slots and leaves an empty table. */
void table_clear(struct table *table);
/* The first used slot after previous (NULL to start), or NULL. */
struct table_slot *table_next(const struct table *table, const struct table_slot *previous);

/* The body must not add or remove. */
/* NOLINTBEGIN(bugprone-macro-parentheses): slot is a declarator */
#define table_for_each(slot, owner)                                                                \
	for (struct table_slot *slot = table_next(owner, NULL); slot;                              \
	     slot = table_next(owner, slot))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
