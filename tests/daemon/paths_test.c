/* What every path promises: one link for a pair, carrying every byte in order, and nothing left. */
#include "harness.h"

#include <stdio.h>

static const struct path {
	const char *name;
	const char *flags;
	unsigned hosts[2];
	enum path_mode modes[2];
	enum link_path expected[2];
} paths[] = {
	{ "local", "", { 1, 1 }, { MODE_AUTO, MODE_DIRECT }, { PATH_LOCAL, PATH_LOCAL } },
	{ "bridged", "", { 1, 1 }, { MODE_AUTO, MODE_PROXY }, { PATH_PROXY, PATH_PROXY } },
	{ "direct", "", { 2, 3 }, { MODE_AUTO, MODE_DIRECT }, { PATH_DIRECT, PATH_DIRECT } },
	{ "proxy", "", { 2, 3 }, { MODE_PROXY, MODE_PROXY }, { PATH_PROXY, PATH_PROXY } },
	{ "mixed up", "", { 2, 3 }, { MODE_AUTO, MODE_PROXY }, { PATH_DIRECT, PATH_PROXY } },
	{ "mixed down", "", { 2, 3 }, { MODE_PROXY, MODE_AUTO }, { PATH_PROXY, PATH_DIRECT } },
	{ "encrypted",
	  "--encrypt yes",
	  { 3, 2 },
	  { MODE_AUTO, MODE_AUTO },
	  { PATH_PROXY, PATH_PROXY } },
	{ "cramped",
	  "--buffer-pool-mb 1 --segment-size 4096",
	  { 3, 2 },
	  { MODE_PROXY, MODE_PROXY },
	  { PATH_PROXY, PATH_PROXY } },
};

static const struct path *path;
static struct host *hosts[2];

static int start_hosts(void **state)
{
	(void)state;
	hosts[0] = host_start(path->hosts[0], path->flags);
	hosts[1] = path->hosts[1] == path->hosts[0] ? hosts[0]
						    : host_start(path->hosts[1], path->flags);
	return 0;
}

static struct program *start(unsigned end)
{
	return program_start(hosts[end], path->modes[end]);
}

static void exchange(struct program *a, struct program *b, uint64_t len)
{
	pipe_transfer(&a->pipe, &b->pipe, len);
	pipe_transfer(&b->pipe, &a->pipe, len);
}

static void asking_at_once_gives_one_link(void **state)
{
	(void)state;
	/* In the first round the daemons also call each other at once. */
	for (int round = 0; round < 10; round++) {
		struct program *ends[2] = { start(0), start(1) };

		for (int i = 0; i < 6; i++)
			program_ask_route(ends[i % 2], &ends[!(i % 2)]->welcome.host,
					  ends[!(i % 2)]->qpn);
		for (int i = 0; i < 6; i++) {
			struct program *end = ends[i % 2];

			assert_int_equal(program_await(end, CONTROL_ROUTE), 0);
			assert_int_equal(end->packet.message.route.link_id, end->pipe.link.id);
			assert_int_equal(end->pipe.link.path, path->expected[i % 2]);
			assert_int_equal(end->links_seen, 1);
		}
		exchange(ends[0], ends[1], 100);
	}
}

static void bytes_arrive_in_order_and_wake_sleepers(void **state)
{
	struct program *a = start(0);
	struct program *b = start(1);

	(void)state;
	programs_link(a, b);
	exchange(a, b, 8 * MIB);
	for (int i = 0; i < 10; i++) {
		usleep(50 * i);
		exchange(a, b, 56);
	}
}

static void either_end_can_renew_a_link(void **state)
{
	struct program *ends[2] = { start(0), start(1) };

	(void)state;
	for (int i = 0; i < 6; i++) {
		struct program *end = ends[i % 2];

		if (i)
			program_send(end,
				     &(struct control_message){ .op = CONTROL_LINK_CLOSED,
								.link.id = end->pipe.link.id });
		pipe_close(&end->pipe);
		programs_link(end, ends[!(i % 2)]);
		exchange(ends[0], ends[1], 5000);
	}
}

static void write_all(struct pipe *pipe, uint64_t total)
{
	while (pipe->written < total)
		eventually(pipe_fill(pipe, total));
}

static void last_bytes_outlive_their_program(void **state)
{
	(void)state;
	for (unsigned end = 0; end < 2; end++) {
		struct program *leaving = start(end);
		struct program *staying = start(!end);

		programs_link(staying, leaving);
		/* Through the proxy, this is more than the other end has room for. */
		write_all(&leaving->pipe, 24 * KIB);
		if (leaving->pipe.link.path == PATH_PROXY)
			write_all(&leaving->pipe, 40 * KIB);
		program_close(leaving);
		pipe_drain_to_end(&staying->pipe);
		assert_int_equal(staying->pipe.read, leaving->pipe.written);
		eventually(program_route(staying, leaving) == ENXIO);
	}
}

static void a_stalled_program_delays_no_other(void **state)
{
	struct program *sender = start(0);
	struct program *stalled = start(1);
	struct program *a = start(0);
	struct program *b = start(1);

	(void)state;
	programs_link(sender, stalled);
	programs_link(a, b);
	do
		exchange(a, b, 100 * KIB);
	while (pipe_fill(&sender->pipe, UINT64_MAX));
	assert_true(sender->pipe.written < 16 * MIB);
	exchange(a, b, MIB);
	pipe_transfer(&sender->pipe, &stalled->pipe, MIB);
}

static void programs_leave_nothing_behind(void **state)
{
	unsigned before[2];

	(void)state;
	assert_int_equal(program_reach(start(0), address_format(&hosts[1]->address).text), 0);
	assert_int_equal(program_reach(start(1), address_format(&hosts[0]->address).text), 0);
	for (int i = 0; i < 2; i++)
		before[i] = host_descriptors(hosts[i]);
	for (int i = 0; i < 4; i++) {
		struct program *a = start(i % 2);
		struct program *b = start(!(i % 2));

		programs_link(a, b);
		exchange(a, b, MIB);
		(void)pipe_fill(&a->pipe, 2 * MIB);
		(void)pipe_fill(&b->pipe, 2 * MIB);
		program_close(a);
		program_close(b);
	}
	for (int i = 0; i < 2; i++) {
		eventually(host_descriptors(hosts[i]) == before[i]);
		eventually(host_status(hosts[i], "RssShmem") == 0);
	}
}

#define path_test(name) cmocka_unit_test_setup_teardown(name, start_hosts, hosts_end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		path_test(asking_at_once_gives_one_link),
		path_test(bytes_arrive_in_order_and_wake_sleepers),
		path_test(either_end_can_renew_a_link),
		path_test(last_bytes_outlive_their_program),
		path_test(a_stalled_program_delays_no_other),
		path_test(programs_leave_nothing_behind),
	};
	int failed = 0;

	for (path = paths; path < paths + ARRAY_LEN(paths); path++) {
		print_message("path: %s\n", path->name);
		failed += cmocka_run_group_tests_name(path->name, tests, NULL, NULL);
	}
	return failed;
}
