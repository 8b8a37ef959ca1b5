#include "wire/cm.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct cm_message sample(enum cm_op op)
{
	return (struct cm_message){
		.op = op,
		.id = UINT64_C(0x8000000000000001),
		.other_id = 2,
		.code = 28,
		.service = CM_SERVICE_UD,
		.port_space = 0x111,
		.source = { address_from_ipv4(0x0a000001), 40000 },
		.destination = { address_from_ipv4(0x0a000002), 7471 },
		.offer = { .qpn = 0xffffff, .psn = 9, .rnr_retry_count = 7, .srq = true },
		.data_len = 3,
		.data = "abc",
		.text = "why",
	};
}

static void a_request_survives_the_wire_and_its_data_is_padded(void **state)
{
	struct cm_message sent = sample(CM_REQ);
	struct cm_message got;
	uint8_t bytes[CM_MESSAGE_MAX];

	(void)state;
	sent.data[3] = 'd';
	assert_int_equal(cm_decode(bytes, cm_encode(&sent, bytes), CM_REQ, CM_REQ, &got), 0);
	assert_true(got.id == sent.id && got.other_id == 2 && got.service == CM_SERVICE_UD);
	assert_memory_equal(&got.source, &sent.source, sizeof(got.source));
	assert_memory_equal(&got.destination, &sent.destination, sizeof(got.destination));
	assert_true(got.offer.qpn == 0xffffff && got.offer.psn == 9 && got.offer.srq);
	assert_memory_equal(got.data, "abc\0", 4);
}

static void every_op_has_exactly_one_length(void **state)
{
	(void)state;
	for (enum cm_op op = 0; op < CM_OP_COUNT; op++) {
		struct cm_message message = sample(op);
		uint8_t bytes[CM_MESSAGE_MAX] = { 0 };
		ssize_t len = cm_encode(&message, bytes);

		assert_true(len > 0);
		for (ssize_t tried = 0; tried <= len + 1; tried++)
			assert_int_equal(cm_decode(bytes, tried, op, op, &message),
					 tried == len ? 0 : -EINVAL);
	}
}

static void the_largest_event_fits(void **state)
{
	struct cm_message message = sample(CM_REJECTED);
	uint8_t bytes[CM_MESSAGE_MAX];

	(void)state;
	message.data_len = CM_DATA_MAX;
	memset(message.text, 'x', sizeof(message.text) - 1);
	assert_true(cm_encode(&message, bytes) > CM_DATA_MAX + CM_TEXT_MAX);
}

static void values_out_of_range_are_refused(void **state)
{
	struct cm_message message = sample(CM_REP);
	uint8_t bytes[CM_MESSAGE_MAX] = { 0 };
	ssize_t len = cm_encode(&message, bytes);

	(void)state;
	assert_int_equal(cm_decode(bytes, len, CM_BIND, CM_DESTROY, &message), -EINVAL);
	bytes[len - 4] = CM_DATA_MAX + 1;
	assert_int_equal(cm_decode(bytes, len - 3 + CM_DATA_MAX + 1, CM_REP, CM_REP, &message),
			 -EINVAL);
	message = sample(CM_REP);
	message.offer.qpn++;
	assert_int_equal(cm_encode(&message, bytes), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_survives_the_wire_and_its_data_is_padded),
		cmocka_unit_test(every_op_has_exactly_one_length),
		cmocka_unit_test(the_largest_event_fits),
		cmocka_unit_test(values_out_of_range_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
