#include "base/table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "xorshift.h"

#define KEYS 500

static void it_agrees_with_an_array_through_puts_and_removals(void **state)
{
	static char values[KEYS];
	void *model[KEYS] = { NULL };
	struct table table = { 0 };
	uint64_t random = 1;
	uint32_t count = 0;

	(void)state;
	assert_null(table_remove(&table, 1));
	for (int i = 0; i < 100000; i++) {
		uint64_t key = xorshift_below(&random, KEYS);

		assert_ptr_equal(table_get(&table, key << 24), model[key]);
		count -= model[key] != NULL;
		if (xorshift_below(&random, 2)) {
			model[key] = &values[xorshift_below(&random, KEYS)];
			assert_int_equal(table_put(&table, key << 24, model[key]), 0);
			count++;
		} else {
			assert_ptr_equal(table_remove(&table, key << 24), model[key]);
			model[key] = NULL;
		}
		assert_int_equal(table.count, count);
	}
	table_for_each(slot, &table) {
		assert_ptr_equal(slot->value, model[slot->key >> 24]);
		count--;
	}
	assert_int_equal(count, 0);
	table_clear(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_an_array_through_puts_and_removals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
