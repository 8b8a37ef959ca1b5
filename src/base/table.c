#include "base/table.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_CAPACITY 16u

/* The slot that holds key, or the free one where it belongs. */
static struct table_slot *find_slot(const struct table *table, uint64_t key)
{
	uint32_t i = table_home(table, key);

	while (table->slots[i].value && table->slots[i].key != key)
		i = (i + 1) & (table->capacity - 1);
	return &table->slots[i];
}

static int grow(struct table *table)
{
	struct table larger = {
		.capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY,
		.count = table->count,
	};

	larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
	if (!larger.slots)
		return -ENOMEM;
	table_for_each(slot, table)
		*find_slot(&larger, slot->key) = *slot;
	free(table->slots);
	*table = larger;
	return 0;
}

int table_put(struct table *table, uint64_t key, void *value)
{
	if (table->count * 2 >= table->capacity) {
		int err = grow(table);

		if (err)
			return err;
	}

	struct table_slot *slot = find_slot(table, key);

	if (!slot->value)
		table->count++;
	*slot = (struct table_slot){ .key = key, .value = value };
	return 0;
}

void *table_remove(struct table *table, uint64_t key)
{
	if (!table->capacity)
		return NULL;

	uint32_t mask = table->capacity - 1;
	uint32_t hole = (uint32_t)(find_slot(table, key) - table->slots);
	void *value = table->slots[hole].value;

	if (!value)
		return NULL;
	/* Later entries of the run move back, so that no search stops at the hole. */
	for (uint32_t i = (hole + 1) & mask; table->slots[i].value; i = (i + 1) & mask) {
		uint32_t home = table_home(table, table->slots[i].key);

		if (((i - home) & mask) >= ((i - hole) & mask)) {
			table->slots[hole] = table->slots[i];
			hole = i;
		}
	}
	table->slots[hole].value = NULL;
	table->count--;
	return value;
}

void table_clear(struct table *table)
{
	free(table->slots);
	*table = (struct table){ 0 };
}

struct table_slot *table_next(const struct table *table, const struct table_slot *previous)
{
	for (size_t i = previous ? (size_t)(previous - table->slots) + 1 : 0; i < table->capacity;
	     i++) {
		if (table->slots[i].value)
			return &table->slots[i];
	}
	return NULL;
}
