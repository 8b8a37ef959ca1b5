/* One daemon and its programs: sessions, numbers, multicast, bad input and shortages. */
#include "harness.h"

#include "wire/version.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

static const struct control_message create_qp = { .op = CONTROL_QP_CREATE };

static void qp_numbers_are_unique_and_not_reused(void **state)
{
	struct host *host = host_start(1, "");
	struct program *a = program_start(host, MODE_AUTO);
	struct program *b = program_start(host, MODE_AUTO);
	struct program old = *a;

	(void)state;
	assert_int_not_equal(a->qpn, b->qpn);
	program_send(b, &(struct control_message){ .op = CONTROL_QP_DESTROY, .qpn = a->qpn });
	assert_int_equal(program_route(b, a), 0);
	program_send(a, &(struct control_message){ .op = CONTROL_QP_DESTROY, .qpn = a->qpn });
	assert_int_equal(program_call(a, &create_qp), 0);
	assert_int_not_equal(a->packet.message.qpn, old.qpn);
	assert_int_equal(program_route(b, &old), ENXIO);
	assert_contains(b->text, "no program on 127.0.0.1 has QP");
}

static void the_limit_on_qps_is_the_one_stated(void **state)
{
	struct program *program = program_start(host_start(1, ""), MODE_AUTO);

	(void)state;
	/* None of the replies is read meanwhile, so they all queue up in the daemon. */
	for (uint32_t i = 0; i < program->welcome.max_qps; i++)
		program_send(program, &create_qp);
	for (uint32_t i = 1; i < program->welcome.max_qps; i++)
		assert_int_equal(program_await(program, CONTROL_QP_CREATE), 0);
	assert_int_equal(program_await(program, CONTROL_QP_CREATE), ENOMEM);
}

static void a_program_that_never_reads_is_closed(void **state)
{
	struct host *host = host_start(1, "");
	struct program *deaf = program_start(host, MODE_AUTO);
	int err = 0;

	(void)state;
	while (!err || err == -EAGAIN) {
		assert_int_equal(control_wait(deaf->socket, POLLOUT, clock_now() + PATIENCE), 0);
		err = control_send(deaf->socket,
				   &(struct control_message){ .op = CONTROL_SETTINGS }, NULL, 0);
	}
	assert_contains(host_log(host), "it does not read its messages");
	(void)program_start(host, MODE_AUTO);
}

static void links_that_come_and_go_leave_nothing_for_a_stopped_program(void **state)
{
	struct host *host = host_start(1, "");
	struct program *stopped = program_start(host, MODE_AUTO);
	struct program *visitors[] = { program_start(host, MODE_AUTO),
				       program_start(host, MODE_PROXY) };
	unsigned used = host_descriptors(host);

	(void)state;
	for (size_t i = 0; i < 1500; i++) {
		struct program *visitor = visitors[i % ARRAY_LEN(visitors)];

		assert_int_equal(program_route(visitor, stopped), 0);
		program_send(visitor,
			     &(struct control_message){ .op = CONTROL_LINK_CLOSED,
							.link.id = visitor->pipe.link.id });
	}
	eventually(host_descriptors(host) == used);
	assert_int_equal(program_call(stopped, &create_qp), 0);
	programs_link(visitors[0], stopped);
}

static void a_program_can_be_proxied_to_itself(void **state)
{
	struct program *program = program_start(host_start(1, ""), MODE_PROXY);

	(void)state;
	programs_link(program, program);
	assert_int_equal(program->pipe.link.path, PATH_PROXY);
	pipe_transfer(&program->pipe, &program->pipe, 4 * MIB);
}

static void malformed_messages_end_only_their_session(void **state)
{
	const struct control_message wrong[] = {
		{ .op = CONTROL_HELLO },
		{ .op = CONTROL_CM },
		{ .op = CONTROL_QP_CREATE, .flags = CONTROL_REPLY },
		{ .op = CONTROL_LINK_UP, .link.segment_size = 1 },
		{ .op = CONTROL_GROUP_DATAGRAM, .data = "short", .data_len = 5 },
	};
	struct host *host = host_start(1, "");
	struct program *bystander = program_start(host, MODE_AUTO);
	struct program *program;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(wrong); i++) {
		program = program_start(host, MODE_AUTO);
		program_send(program, &wrong[i]);
		program_await_end(program);
	}
	program = program_start(host, MODE_AUTO);
	assert_int_equal(send(program->socket, "\1", 1, 0), 1);
	program_await_end(program);
	assert_int_equal(program_call(bystander, &create_qp), 0);
}

static void another_version_is_refused_by_name(void **state)
{
	struct program program = { .socket = host_connect(host_start(1, "")) };
	const uint8_t hello[12] = { WIRE_VERSION + 1 };
	char expected[64];

	(void)state;
	assert_int_equal(send(program.socket, hello, sizeof(hello), 0), sizeof(hello));
	assert_int_equal(program_await(&program, CONTROL_HELLO), EPROTONOSUPPORT);
	snprintf(expected, sizeof(expected), "version %u and the daemon version %u",
		 WIRE_VERSION + 1, WIRE_VERSION);
	assert_contains(program.text, expected);
	program_close(&program);
}

static void one_daemon_holds_a_folder_until_it_stops_or_dies(void **state)
{
	struct host *host = host_start(1, "");
	struct program *program = program_start(host, MODE_AUTO);
	char flags[300];

	(void)state;
	snprintf(flags, sizeof(flags), "--dir %s", host->dir);
	(void)host_refusal(flags);
	assert_int_equal(program_call(program, &(struct control_message){ .op = CONTROL_STOP }), 0);
	program_await_end(program);
	host_kill(host_start(1, ""));
	(void)program_start(host_start(1, ""), MODE_AUTO);
}

static void send_datagram(struct program *program, uint8_t group)
{
	uint8_t frame[FRAME_HEADER_LEN];

	frame_encode(&(struct frame){ .op = FRAME_DATAGRAM, .src_qpn = program->qpn }, frame);
	program_send(program, &(struct control_message){ .op = CONTROL_GROUP_DATAGRAM,
							 .group = { 0xff, group },
							 .data = frame,
							 .data_len = sizeof(frame) });
}

static void join(struct program *program, uint8_t group)
{
	assert_int_equal(
		program_call(program, &(struct control_message){ .op = CONTROL_GROUP_JOIN,
								 .group = { 0xff, group } }),
		0);
}

static uint8_t next_group(struct program *program)
{
	assert_int_equal(program_await(program, CONTROL_GROUP_DATAGRAM), 0);
	return program->packet.message.group[1];
}

static void multicast_reaches_each_member_once_on_every_named_host(void **state)
{
	struct host *far = host_start(3, "");
	struct host *near = host_start(2, "--peers 127.0.0.2,127.0.0.3 --log-level info");
	struct program *members[] = { program_start(near, MODE_AUTO),
				      program_start(near, MODE_PROXY),
				      program_start(far, MODE_AUTO) };

	(void)state;
	eventually(strstr(host_log(near), "connected to 127.0.0.3"));
	for (size_t i = 0; i < ARRAY_LEN(members); i++) {
		join(members[i], 1);
		join(members[i], 1);
		join(members[i], 2);
		program_send(members[i], &(struct control_message){ .op = CONTROL_GROUP_LEAVE,
								    .group = { 0xff, 2 } });
		join(members[i], 3);
	}
	for (uint8_t group = 1; group <= 3; group++)
		send_datagram(members[0], group);
	for (size_t i = 0; i < ARRAY_LEN(members); i++) {
		assert_int_equal(next_group(members[i]), 1);
		assert_int_equal(next_group(members[i]), 3);
	}
}

/* The limit is on their numbers, among which there may be gaps. Returns the old limit. */
static rlim_t leave_descriptors(const struct host *host, unsigned spare)
{
	char path[64];
	struct stat status;

	for (unsigned fd = 0;; fd++) {
		snprintf(path, sizeof(path), "/proc/%d/fd/%u", host->pid, fd);
		if (lstat(path, &status) && !spare--)
			return host_limit(host, RLIMIT_NOFILE, fd);
	}
}

static void a_shortage_of_descriptors_is_reported_and_passes(void **state)
{
	struct host *host = host_start(1, "");
	struct program *a = program_start(host, MODE_AUTO);
	struct program *b = program_start(host, MODE_AUTO);
	struct program *proxied = program_start(host, MODE_PROXY);
	unsigned used = host_descriptors(host);
	rlim_t plenty = leave_descriptors(host, 0);
	struct program late;

	(void)state;
	for (int i = 0; i < 2; i++) {
		assert_int_equal(program_hello(&late, host, MODE_AUTO), EMFILE);
		assert_contains(late.text, "ulimit -n");
	}
	/* Each of the calls that make a link fails in turn. */
	for (unsigned spare = 0; spare < 4; spare++) {
		eventually(host_descriptors(host) == used);
		(void)leave_descriptors(host, spare);
		assert_int_equal(program_route(a, b), EMFILE);
		assert_int_equal(program_route(a, proxied), EMFILE);
	}
	assert_int_equal(host_descriptors(host), used);
	(void)host_limit(host, RLIMIT_NOFILE, plenty);
	programs_link(a, b);
	programs_link(program_start(host, MODE_AUTO), proxied);
}

static void a_shortage_of_memory_is_reported_and_passes(void **state)
{
	struct host *host = host_start(1, "");
	struct program *a = program_start(host, MODE_PROXY);
	struct program *b = program_start(host, MODE_PROXY);
	unsigned used = host_descriptors(host);
	rlim_t plenty = host_limit(host, RLIMIT_AS, host_status(host, "VmSize") * KIB + 3 * MIB);

	(void)state;
	assert_int_equal(program_route(a, b), ENOMEM);
	assert_int_equal(host_descriptors(host), used);
	(void)host_limit(host, RLIMIT_AS, plenty);
	programs_link(a, b);
	pipe_transfer(&a->pipe, &b->pipe, MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		daemon_test(qp_numbers_are_unique_and_not_reused),
		daemon_test(the_limit_on_qps_is_the_one_stated),
		daemon_test(a_program_that_never_reads_is_closed),
		daemon_test(links_that_come_and_go_leave_nothing_for_a_stopped_program),
		daemon_test(a_program_can_be_proxied_to_itself),
		daemon_test(malformed_messages_end_only_their_session),
		daemon_test(another_version_is_refused_by_name),
		daemon_test(one_daemon_holds_a_folder_until_it_stops_or_dies),
		daemon_test(multicast_reaches_each_member_once_on_every_named_host),
		daemon_test(a_shortage_of_descriptors_is_reported_and_passes),
		daemon_test(a_shortage_of_memory_is_reported_and_passes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
