/* Daemons on the network: their addresses and keys, why one cannot reach another, and recovery. */
#include "harness.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define SOME_KEY "0123456789abcdef0123456789abcdef"

static void listen_takes_an_address_an_interface_a_network_or_auto(void **state)
{
	static const struct {
		const char *flags;
		const char *address;
		const char *interface;
	} cases[] = {
		{ "--listen 127.0.0.9", "127.0.0.9", "lo" },
		{ "--listen void", "10.9.0.1", "void" },
		{ "--listen 10.8.0.0/15", "10.9.0.1", "void" },
		{ "--listen auto", "10.9.0.1", "void" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct host *host = host_start(2, cases[i].flags);
		const struct control_welcome *welcome = &program_start(host, MODE_AUTO)->welcome;

		assert_string_equal(address_format(&welcome->host).text, cases[i].address);
		assert_string_equal(welcome->interface, cases[i].interface);
		assert_int_equal(welcome->ifindex, if_nametoindex(cases[i].interface));
		host_kill(host);
	}
}

static void bad_network_settings_get_one_line(void **state)
{
	static const char *const cases[][2] = {
		{ "--listen lo", "needs --key-file" },
		{ "--listen lo --key-file absent", "No such file" },
		{ "--listen lo --key-file .", "not a plain file" },
		{ "--listen lo --key-file public", "chmod 600" },
		{ "--listen lo --key-file empty", "too short" },
		{ "--key-file key --listen 0.0.0.0", "matches no address" },
		{ "--key-file key --listen eth9", "matches no address" },
		{ "--key-file key --listen 10.8.0.0/16", "matches no address" },
		{ "--key-file key --listen 10.9.0.0/33", "is not a network" },
		{ "--key-file key --listen 127.0.0.2", "Address already in use" },
		{ "--peers 127.0.0.2", "needs --listen" },
		{ "--group no-such-group", "no group named" },
	};

	(void)state;
	write_file("public", SOME_KEY, 0640);
	write_file("empty", "\n", 0600);
	(void)host_start(2, "");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_contains(host_refusal(cases[i][0]), cases[i][1]);
}

static void a_key_survives_its_line_ending(void **state)
{
	(void)state;
	write_file("bare", SOME_KEY, 0400);
	write_file("crlf", SOME_KEY "\r\n", 0600);
	(void)host_start(3, "--key-file crlf");
	assert_int_equal(program_reach(program_start(host_start(2, "--key-file bare"), MODE_AUTO),
				       "127.0.0.3"),
			 0);
}

static void each_failure_names_its_cause(void **state)
{
	static const struct {
		const char *flags; /* of the daemon at address, if there is one */
		const char *address;
		int status;
		const char *text;
	} cases[] = {
		{ "--key-file other", "127.0.0.3", EKEYREJECTED, "127.0.0.3 has a different key" },
		{ "--encrypt yes", "127.0.0.4", EPROTOTYPE,
		  "encrypt yes but 127.0.0.2 has encrypt no" },
		{ "--link-layer ethernet", "127.0.0.5", EPROTOTYPE, "link_layer ethernet but" },
		{ NULL, "127.0.0.6", ECONNREFUSED, "start the daemon there with --listen" },
		{ NULL, "127.0.0.7", ECONNREFUSED, "a LID alone reaches only 127.0.0.0/17" },
		{ NULL, "fd00::1", EAFNOSUPPORT, "cannot reach fd00::1" },
	};
	struct program *program = program_start(host_start(2, ""), MODE_AUTO);

	(void)state;
	write_file("other", SOME_KEY, 0600);
	for (unsigned i = 0; i < ARRAY_LEN(cases); i++) {
		if (cases[i].flags)
			(void)host_start(3 + i, cases[i].flags);
		assert_int_equal(program_reach(program, cases[i].address), cases[i].status);
		assert_contains(program->text, cases[i].text);
	}
}

static void a_silent_host_times_out(void **state)
{
	struct program *program = program_start(host_start(2, "--listen void"), MODE_AUTO);

	(void)state;
	assert_int_equal(program_reach(program, "10.9.0.2"), ETIMEDOUT);
	assert_contains(program->text, "cannot reach 10.9.0.2 on port 4791");
}

static void without_listen_there_is_no_network(void **state)
{
	struct program *program = program_start(host_start(1, ""), MODE_AUTO);
	FILE *sockets = fopen("/proc/net/tcp", "re");
	char line[256];

	(void)state;
	assert_int_equal(program_reach(program, "127.0.0.2"), ENETUNREACH);
	assert_contains(program->text, "--listen");
	while (fgets(line, sizeof(line), sockets))
		assert_null(strstr(line, ":0000 0A "));
	fclose(sockets);
}

static void versions_refuse_each_other_by_name(void **state)
{
	struct host *host = host_start(2, "");
	struct program *program = program_start(host, MODE_AUTO);
	struct control_message reach = { .op = CONTROL_REACH,
					 .route.host = address_from_ipv4(INADDR_LOOPBACK + 2) };
	const uint8_t greeting[PEER_GREETING_LEN] = { 'P', 'R', 'V', 'B', 99 };
	struct sockaddr_storage address;
	socklen_t len = address_to_sockaddr(&reach.route.host, PORT, &address);
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int fd = tcp_connect(host);

	(void)state;
	assert_int_equal(write(fd, greeting, sizeof(greeting)), sizeof(greeting));
	eventually(strstr(host_log(host), "speaks protocol version 99"));
	close(fd);

	assert_int_equal(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)),
			 0);
	assert_int_equal(bind(listener, (struct sockaddr *)&address, len), 0);
	assert_int_equal(listen(listener, 1), 0);
	program_send(program, &reach);
	assert_int_equal(control_wait(listener, POLLIN, clock_now() + PATIENCE), 0);
	fd = accept(listener, NULL, NULL);
	assert_int_equal(write(fd, greeting, sizeof(greeting)), sizeof(greeting));
	assert_int_equal(program_await(program, CONTROL_REACH), EPROTONOSUPPORT);
	assert_contains(program->text, "127.0.0.3 speaks protocol version 99");
	close(fd);
	close(listener);
}

static void direct_links_outlive_a_daemon_and_proxied_ones_are_lost(void **state)
{
	struct host *near = host_start(2, "");
	struct host *far = host_start(3, "");
	struct program *direct[2] = { program_start(near, MODE_AUTO),
				      program_start(far, MODE_AUTO) };
	struct program *proxied[2] = { program_start(near, MODE_PROXY),
				       program_start(far, MODE_PROXY) };

	(void)state;
	programs_link(direct[0], direct[1]);
	programs_link(proxied[0], proxied[1]);
	host_kill(far);
	assert_int_equal(program_await(proxied[0], CONTROL_LINK_CLOSED), 0);
	assert_int_equal(proxied[0]->closed_link, proxied[0]->pipe.link.id);
	pipe_drain_to_end(&proxied[1]->pipe);

	proxied[1] = program_start(host_start(3, ""), MODE_PROXY);
	programs_link(proxied[0], proxied[1]);
	pipe_transfer(&proxied[0]->pipe, &proxied[1]->pipe, MIB);
	pipe_transfer(&direct[0]->pipe, &direct[1]->pipe, MIB);
}

static void set_loopback(bool up)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = up ? IFF_UP : 0 };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &request), 0);
	close(fd);
}

static void a_partition_is_noticed_and_healed(void **state)
{
	struct host *near = host_start(2, "");
	struct host *far = host_start(3, "");
	struct program *senders[] = { program_start(near, MODE_PROXY),
				      program_start(near, MODE_PROXY) };
	struct program *receivers[] = { program_start(far, MODE_PROXY),
					program_start(far, MODE_AUTO) };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(senders); i++)
		programs_link(senders[i], receivers[i]);
	set_loopback(false);
	for (size_t i = 0; i < ARRAY_LEN(senders); i++)
		assert_true(pipe_fill(&senders[i]->pipe, 100));
	for (size_t i = 0; i < ARRAY_LEN(senders); i++)
		assert_int_equal(program_await(senders[i], CONTROL_LINK_CLOSED), 0);
	set_loopback(true);
	for (size_t i = 0; i < ARRAY_LEN(senders); i++) {
		programs_link(senders[i], receivers[i]);
		pipe_transfer(&senders[i]->pipe, &receivers[i]->pipe, MIB);
	}
}

static void ethernet_hosts_may_use_ipv6(void **state)
{
	(void)state;
	if (access("/proc/net/if_inet6", F_OK))
		skip();
	assert_contains(host_refusal("--key-file key --listen fd00::2"), "--link-layer ethernet");

	struct program *a =
		program_start(host_start(2, "--link-layer ethernet --listen fd00::2"), MODE_AUTO);
	struct program *b = program_start(
		host_start(3, "--link-layer ethernet --listen fd00::3/128"), MODE_PROXY);

	programs_link(a, b);
	pipe_transfer(&a->pipe, &b->pipe, MIB);
}

static void a_program_in_another_network_is_proxied(void **state)
{
	struct host *host = host_start(2, "");
	struct program *far = program_start(host_start(3, ""), MODE_AUTO);
	int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	struct program insistent;

	(void)state;
	assert_int_equal(unshare(CLONE_NEWNET), 0);

	struct program *contained = program_start(host, MODE_AUTO);
	int status = program_hello(&insistent, host, MODE_DIRECT);

	assert_int_equal(setns(home, CLONE_NEWNET), 0);
	close(home);
	assert_int_equal(status, EOPNOTSUPP);
	assert_contains(insistent.text, "another network namespace");
	programs_link(contained, far);
	assert_int_equal(contained->pipe.link.path, PATH_PROXY);
	assert_int_equal(far->pipe.link.path, PATH_DIRECT);
}

static void an_idle_proxy_sleeps_and_gives_its_room_back(void **state)
{
	struct host *far = host_start(3, "");
	struct program *a = program_start(host_start(2, ""), MODE_PROXY);
	struct program *b = program_start(far, MODE_PROXY);
	const unsigned long bulk_kib = RING_CAPACITY / KIB / 4;

	(void)state;
	programs_link(a, b);
	for (int round = 0; round < 2; round++) {
		while (host_status(far, "RssShmem") < bulk_kib) {
			assert_true(a->pipe.written < 1024 * MIB);
			pipe_transfer(&a->pipe, &b->pipe, MIB);
		}

		unsigned long sleeps = host_status(far, "\nvoluntary_ctxt_switches");

		eventually(host_status(far, "RssShmem") < bulk_kib);
		/* A daemon that spun would not sleep, and one that polled would do so too often. */
		assert_in_range(host_status(far, "\nvoluntary_ctxt_switches") - sleeps, 1, 200);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		daemon_test(listen_takes_an_address_an_interface_a_network_or_auto),
		daemon_test(bad_network_settings_get_one_line),
		daemon_test(a_key_survives_its_line_ending),
		daemon_test(each_failure_names_its_cause),
		daemon_test(a_silent_host_times_out),
		daemon_test(without_listen_there_is_no_network),
		daemon_test(versions_refuse_each_other_by_name),
		daemon_test(direct_links_outlive_a_daemon_and_proxied_ones_are_lost),
		daemon_test(a_partition_is_noticed_and_healed),
		daemon_test(ethernet_hosts_may_use_ipv6),
		daemon_test(a_program_in_another_network_is_proxied),
		daemon_test(an_idle_proxy_sleeps_and_gives_its_room_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
