/* The two guesses that the library makes about its program: whether it is polling, and whether it
 * shares its core. */
#include "client/idler.h"
#include "client/lease.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/resource.h>

#include <cmocka.h>

#define PERIODS 100
#define POLLS 100000

static uint64_t now;
static long switches;

/* Takes the place of libc's. */
int getrusage(__rusage_who_t who, struct rusage *usage)
{
	assert_int_equal(who, RUSAGE_THREAD);
	usage->ru_nivcsw = switches;
	return 0;
}

static void pass_a_period(struct lease *lease, uint32_t polls, bool left_work, bool in_verb)
{
	now += LEASE_PERIOD;
	lease->polls += polls;
	lease_review(lease, now, left_work, in_verb);
}

static struct lease earned_lease(void)
{
	struct lease lease = { 0 };

	pass_a_period(&lease, 1000, false, false);
	assert_true(lease.held);
	return lease;
}

static void lease_ends_with_the_polling(void **state)
{
	struct lease lease = earned_lease();

	(void)state;
	lease.coming_back = true;
	pass_a_period(&lease, 0, true, true);
	assert_false(lease.held);
	assert_false(lease.coming_back);
}

static void program_that_polls_and_then_spins_on_memory_seldom_holds_the_lease(void **state)
{
	struct lease lease = earned_lease();
	int held = 0;

	(void)state;
	for (int i = 0; i < PERIODS; i++) {
		pass_a_period(&lease, 1000, true, false);
		held += lease.held;
	}
	assert_in_range(held, 1, PERIODS / 5);
}

static void program_that_is_always_inside_a_verb_keeps_the_lease(void **state)
{
	struct lease lease = earned_lease();

	(void)state;
	for (int i = 0; i < PERIODS; i++) {
		pass_a_period(&lease, 1, true, true);
		assert_true(lease.held);
	}
}

static void long_verbs_earn_the_lease_only_with_a_poll_among_them(void **state)
{
	struct lease lease = { .period_start = now };

	(void)state;
	for (int i = 0; i < 10; i++)
		lease_review(&lease, now, true, true);
	assert_false(lease.held);
	lease.polls++;
	lease_review(&lease, now, true, true);
	assert_true(lease.held);
}

static void poll_between_arming_and_sleeping_earns_no_lease(void **state)
{
	struct lease lease = { .period_start = now, .slept = true, .polls = 1 };

	(void)state;
	for (int i = 0; i < 10; i++)
		lease_review(&lease, now, true, true);
	assert_false(lease.held);
}

static int count_yields(struct idler *idler, bool crowded)
{
	int yields = 0;

	for (int i = 0; i < POLLS; i++) {
		if (!idler_should_yield(idler, false))
			continue;
		yields++;
		switches += crowded;
		idler_yielded(idler);
	}
	return yields;
}

static void poller_yields_often_only_while_its_yields_run_someone(void **state)
{
	struct idler idler = { 0 };

	(void)state;
	assert_in_range(count_yields(&idler, false), 1, POLLS / 100);
	assert_in_range(count_yields(&idler, true), POLLS / 10, POLLS);
	assert_in_range(count_yields(&idler, false), 1, POLLS / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lease_ends_with_the_polling),
		cmocka_unit_test(
			program_that_polls_and_then_spins_on_memory_seldom_holds_the_lease),
		cmocka_unit_test(program_that_is_always_inside_a_verb_keeps_the_lease),
		cmocka_unit_test(long_verbs_earn_the_lease_only_with_a_poll_among_them),
		cmocka_unit_test(poll_between_arming_and_sleeping_earns_no_lease),
		cmocka_unit_test(poller_yields_often_only_while_its_yields_run_someone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
