#include "wire/fault_spec.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "log_capture.h"

static void every_kind_is_read_with_its_units(void **state)
{
	struct fault_spec spec;

	(void)state;
	assert_int_equal(
		fault_spec_parse("fail=create_qp,fail=ibv_reg_mr:3:EFAULT, fail=poll_cq::5,"
				 "retry-exceeded-after=0,rnr=.5,DROP=25%,delay=1.5ms,"
				 "rate=2.5Gbit,port_down=0..250us,port_down=1min..,"
				 "disconnect_after=2s",
				 &spec),
		0);
	assert_int_equal(spec.failure_count, 3);
	assert_int_equal(spec.failures[0].verb, VERB_create_qp);
	assert_int_equal(spec.failures[0].call, 0);
	assert_int_equal(spec.failures[0].error, ENOMEM);
	assert_int_equal(spec.failures[1].verb, VERB_reg_mr);
	assert_int_equal(spec.failures[1].call, 3);
	assert_int_equal(spec.failures[1].error, EFAULT);
	assert_int_equal(spec.failures[2].error, 5);
	assert_int_equal(spec.failing_request, 1);
	assert_int_equal(spec.rnr_chance, FAULT_CERTAIN / 2);
	assert_int_equal(spec.drop_chance, FAULT_CERTAIN / 4);
	assert_int_equal(spec.delay, 1500 * MICROSECOND);
	assert_int_equal(spec.bits_per_second, 2500000000);
	assert_int_equal(spec.outages[0].to, 250 * MICROSECOND);
	assert_int_equal(spec.outages[1].from, 60 * SECOND);
	assert_int_equal(spec.outages[1].to, NEVER);
	assert_int_equal(spec.disconnect_after, 2 * SECOND);
}

static void a_mistake_is_named_with_its_remedy(void **state)
{
	static const char *const cases[][2] = {
		{ "dorp=0.1", "the nearest is drop" },
		{ "fail=creat_qp", "the nearest is create_qp" },
		{ "fail=create_qp:0", "calls count from 1" },
		{ "fail=create_qp:1:ENOPE", "such as ENOMEM" },
		{ "drop=1.5", "from 0 to 1" },
		{ "rnr", "from 0 to 1" },
		{ "delay=10", "with its unit" },
		{ "rate=fast", "bits per second" },
		{ "port_down=2s..1s", "rising" },
		{ "retry_exceeded_after=-1", "number of requests" },
	};
	struct fault_spec spec;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		capture_log();
		assert_int_equal(fault_spec_parse(cases[i][0], &spec), -EINVAL);
		assert_one_line_with(cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_is_read_with_its_units),
		cmocka_unit_test(a_mistake_is_named_with_its_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
