/* A forked child neither harms its parent's QPs nor depends on them. */
#include "fixture/suite.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_child_to_succeed(pid_t child)
{
	int status = -1;

	assert_true(child > 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_ok(status);
}

TEST(children_that_exit_leave_traffic_undisturbed)
{
	options.size = 4 * MIB;
	pair_connect();
	for (uint64_t round = 0; round < 10; round++) {
		pattern_fill(a->buffer, options.size, round);
		post_send(a, .length = options.size);
		fflush(NULL);

		pid_t child = fork();

		if (!child)
			exit(EXIT_SUCCESS);
		expect_send(a, 0, IBV_WC_SUCCESS);
		expect_child_to_succeed(child);
		assert_pattern(b->buffer, options.size, round);
		expect_delivery(b);
	}
}

TEST(child_that_closes_the_inherited_device_harms_nothing)
{
	pair_connect();
	expect_delivery(a);

	pid_t child = fork();

	if (!child) {
		ibv_close_device(near->context);
		_exit(EXIT_SUCCESS);
	}
	expect_child_to_succeed(child);
	expect_delivery(a);
	expect_delivery(b);
	pair_connect();
	expect_delivery(a);
}

TEST(data_lands_in_the_parents_private_memory_after_a_fork)
{
	static uint8_t private[8 * KIB];

	pair_connect();

	struct ibv_mr *mr = made(ibv_reg_mr(a->pd, private, sizeof(private), ACCESS_ALL));
	struct node *child = node_spawn("CHILD", -1);

	/* This gives the parent new pages, which a device that pins the old ones would miss. */
	memset(private, 1, sizeof(private));
	pattern_fill(b->buffer, sizeof(private), 1);
	complete(b, IBV_WC_SUCCESS, .length = sizeof(private), .rkey = mr->rkey,
		 .remote_offset = (size_t)(private - a->buffer));
	node_kill(child);
	assert_ok(ibv_dereg_mr(mr));
	assert_pattern(private, sizeof(private), 1);
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

TEST(child_opens_the_device_and_connects_to_its_parent)
{
	pair_connect();
	expect_delivery(a);

	struct node *child = node_spawn("CHILD", -1);
	struct end *end = end_open(child, &options);

	ends_connect(end, end_open(near, &options));
	expect_delivery(end);
	expect_delivery(end->peer);
	assert_ok(end_destroy(end));
	node_close(child);
	expect_delivery(a);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(children_that_exit_leave_traffic_undisturbed),
		cmocka_unit_test(child_that_closes_the_inherited_device_harms_nothing),
		cmocka_unit_test(data_lands_in_the_parents_private_memory_after_a_fork),
		cmocka_unit_test(child_opens_the_device_and_connects_to_its_parent),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
