#include "base/ring.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "xorshift.h"

static struct ring_shared shared;
static alignas(CACHE_LINE) uint8_t data[RING_CAPACITY];
static struct ring_writer writer;
static struct ring_reader reader;
static uint64_t bytes_written;
static uint64_t bytes_read;

static int reset(void **state)
{
	(void)state;
	memset(&shared, 0, sizeof(shared));
	memset(data, 0, sizeof(data));
	ring_writer_init(&writer, &shared, data);
	ring_reader_init(&reader, &shared, data);
	bytes_written = 0;
	bytes_read = 0;
	return 0;
}

static uint8_t byte_at(uint64_t position)
{
	return (uint8_t)(position % 251);
}

/* Returns how much of len fitted. */
static size_t write_some(size_t len)
{
	size_t room;
	uint8_t *record = ring_reserve(&writer, len, &room);

	len = min_size(len, room);
	for (size_t i = 0; i < len; i++)
		record[i] = byte_at(bytes_written++);
	if (len)
		ring_commit(&writer, len);
	return len;
}

static bool read_one(void)
{
	const uint8_t *record = NULL;
	ssize_t len = ring_peek(&reader, &record);

	assert_true(len >= 0);
	for (ssize_t i = 0; i < len; i++) {
		if (record[i] != byte_at(bytes_read++))
			fail_msg("byte %zd of a record is wrong", i);
	}
	if (len) {
		ring_advance(&reader);
		ring_release(&reader, reader.position);
	}
	return len;
}

static void a_full_ring_takes_more_once_the_reader_releases(void **state)
{
	(void)state;
	while (write_some(56) == 56)
		continue;
	assert_in_range(bytes_written, RING_MIN_SPAN / 2, RING_MIN_SPAN);
	assert_true(read_one());
	assert_true(read_one());
	assert_int_equal(write_some(56), 56);
}

static void a_small_span_leaves_the_rest_untouched(void **state)
{
	(void)state;
	for (int i = 0; i < 1000; i++) {
		assert_int_equal(write_some(RING_WHOLE_MAX), RING_WHOLE_MAX);
		assert_true(read_one());
	}
	for (size_t i = RING_MIN_SPAN; i < RING_CAPACITY; i++) {
		if (data[i])
			fail_msg("byte %zu was written", i);
	}
}

static void bytes_survive_any_mix_of_sizes_and_spans(void **state)
{
	uint64_t random = 1;

	(void)state;
	for (int i = 0; i < 30000; i++) {
		uint32_t choice = xorshift_below(&random, 100);

		if (!choice)
			ring_set_span(&writer, RING_MIN_SPAN << xorshift_below(&random, 6));
		else if (choice < 52)
			write_some(1 + xorshift_below(&random, choice % 8 ? 200 : 40000));
		else
			read_one();
	}
	while (read_one())
		continue;
	assert_int_equal(bytes_read, bytes_written);
	assert_true(ring_drained(&writer));
	assert_int_equal(write_some(RING_WHOLE_MAX), RING_WHOLE_MAX);
}

static void what_ring_free_promises_fits(void **state)
{
	uint64_t random = 2;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		uint32_t credit = ring_free(&writer);

		for (size_t len; ring_cost(len = 1 + xorshift_below(&random, 3000)) <= credit;) {
			credit -= ring_cost(len);
			len -= write_some(len);
			if (len)
				assert_int_equal(write_some(len), len);
		}
		for (uint32_t reads = xorshift_below(&random, 30); reads; reads--)
			read_one();
	}
	assert_true(bytes_read > 100 * RING_MIN_SPAN);
}

static void old_payload_does_not_pass_for_a_header(void **state)
{
	const uint8_t *record;
	uint64_t second_header = UINT64_C(2) << 32 | 8;

	(void)state;
	memcpy(data + CACHE_LINE, &second_header, sizeof(second_header));
	write_some(8);
	assert_true(read_one());
	assert_int_equal(ring_peek(&reader, &record), 0);
}

static void a_length_beyond_the_ring_is_refused(void **state)
{
	const uint8_t *record;
	const uint32_t lengths[] = { 0, RING_CAPACITY - RING_HEADER, RING_WRAP_FLAG - 1 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		uint64_t header = UINT64_C(1) << 32 | lengths[i];

		memcpy(data, &header, sizeof(header));
		assert_int_equal(ring_peek(&reader, &record), -EPROTO);
	}
}

static void a_corrupt_position_cannot_steer_the_writer_out(void **state)
{
	uint64_t random = 3;

	(void)state;
	ring_set_span(&writer, RING_CAPACITY);
	for (int i = 0; i < 20000; i++) {
		size_t room;

		shared.released = i % 3 ? xorshift_below(&random, UINT32_MAX) : UINT64_MAX;

		uint8_t *record = ring_reserve(&writer, RING_CAPACITY, &room);

		assert_true(record + room + CACHE_LINE <= data + RING_CAPACITY);
		if (room)
			ring_commit(&writer, 1 + xorshift_below(&random, (uint32_t)room));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_full_ring_takes_more_once_the_reader_releases, reset),
		cmocka_unit_test_setup(a_small_span_leaves_the_rest_untouched, reset),
		cmocka_unit_test_setup(bytes_survive_any_mix_of_sizes_and_spans, reset),
		cmocka_unit_test_setup(what_ring_free_promises_fits, reset),
		cmocka_unit_test_setup(old_payload_does_not_pass_for_a_header, reset),
		cmocka_unit_test_setup(a_length_beyond_the_ring_is_refused, reset),
		cmocka_unit_test_setup(a_corrupt_position_cannot_steer_the_writer_out, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
