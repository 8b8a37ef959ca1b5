/* Completion channels and asynchronous events. */
#include "fixture/suite.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

static void expect_notice(struct ibv_cq *expected)
{
	struct ibv_cq *cq;
	void *context;

	assert_true(readable_within(a->channel->fd, PATIENCE_MS));
	assert_ok(ibv_get_cq_event(a->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	assert_ptr_equal(cq, expected);
	assert_ptr_equal(context, a);
}

static void expect_no_notice(void)
{
	assert_false(readable_within(a->channel->fd, QUIET_MS));
}

static void arrive(enum ibv_wr_opcode opcode, unsigned flags)
{
	post_recv(a, .length = 8);
	complete(b, IBV_WC_SUCCESS, .opcode = opcode, .flags = flags, .length = 8);
}

TEST(each_arming_gives_one_notice_of_a_later_completion)
{
	pair_connect();
	expect_delivery(b);
	expect_no_notice();
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	expect_no_notice();
	arrive(IBV_WR_SEND, 0);
	arrive(IBV_WR_SEND, 0);
	expect_notice(a->recv_cq);
	expect_no_notice();
	expect_recv(a, 0, IBV_WC_SUCCESS);
	expect_recv(a, 0, IBV_WC_SUCCESS);
}

TEST(channel_tells_its_cqs_apart)
{
	pair_connect();
	assert_ok(ibv_req_notify_cq(a->send_cq, 0));
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	post_send(a, .length = 8);
	assert_true(readable_within(a->channel->fd, PATIENCE_MS));
	arrive(IBV_WR_SEND, 0);
	expect_notice(a->send_cq);
	expect_notice(a->recv_cq);
	expect_no_notice();
}

TEST(solicited_arming_waits_for_a_solicited_message)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };

	pair_connect();
	for (size_t i = 0; i < ARRAY_LEN(opcodes); i++) {
		assert_ok(ibv_req_notify_cq(a->recv_cq, 1));
		arrive(opcodes[i], 0);
		expect_no_notice();
		arrive(opcodes[i], IBV_SEND_SOLICITED);
		expect_notice(a->recv_cq);
	}
}

TEST(solicited_arming_notices_an_error)
{
	pair_connect();
	assert_ok(ibv_req_notify_cq(a->send_cq, 1));
	complete(a, IBV_WC_SUCCESS, .length = 8, .flags = IBV_SEND_SOLICITED);
	expect_no_notice();
	post_send(a, .length = 8, .rkey = b->rkey ^ 1);
	expect_notice(a->send_cq);
}

TEST(solicited_arming_does_not_narrow_an_earlier_one)
{
	pair_connect();
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	assert_ok(ibv_req_notify_cq(a->recv_cq, 1));
	arrive(IBV_WR_SEND, 0);
	expect_notice(a->recv_cq);
}

TEST(non_blocking_descriptors_give_eagain)
{
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *context;
	int flags = fcntl(near->context->async_fd, F_GETFL);

	pair_connect();
	assert_ok(fcntl(a->channel->fd, F_SETFL, O_NONBLOCK));
	assert_int_equal(ibv_get_cq_event(a->channel, &cq, &context), -1);
	assert_int_equal(errno, EAGAIN);
	assert_ok(fcntl(near->context->async_fd, F_SETFL, flags | O_NONBLOCK));
	assert_int_equal(ibv_get_async_event(near->context, &event), -1);
	assert_int_equal(errno, EAGAIN);
	assert_ok(fcntl(near->context->async_fd, F_SETFL, flags));
}

TEST(sleeper_is_woken_however_it_polled_before)
{
	pair_connect();
	for (unsigned round = 0; round < 300; round++) {
		struct ibv_wc wc;

		post_recv(a, .id = round, .length = 8);
		for (unsigned i = 0; i < round % 50 * 10; i++)
			assert_int_equal(ibv_poll_cq(a->recv_cq, 1, &wc), 0);
		assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
		post_send(b, .opcode = IBV_WR_SEND, .length = 8);
		expect_notice(a->recv_cq);
		assert_int_equal(ibv_poll_cq(a->recv_cq, 1, &wc), 1);
		assert_int_equal(wc.wr_id, round);
		expect_send(b, 0, IBV_WC_SUCCESS);
	}
}

TEST(untaken_events_go_with_their_objects)
{
	pair_connect();
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	post_recv(a, .length = 8);
	post_send(b, .length = 8, .rkey = a->rkey ^ 1);
	assert_true(readable_within(a->channel->fd, PATIENCE_MS));
	assert_true(readable_within(near->context->async_fd, PATIENCE_MS));
	end_destroy_qp(a);
	assert_ok(ibv_destroy_cq(a->recv_cq));
	a->recv_cq = NULL;
	expect_no_notice();
	assert_false(readable_within(near->context->async_fd, 0));
}

struct late_acknowledgement {
	struct ibv_async_event event;
	struct ibv_cq *cq;
	atomic_int given;
};

static void *acknowledge_late(void *argument)
{
	struct late_acknowledgement *late = argument;

	sleep_ms(QUIET_MS);
	late->given++;
	ibv_ack_async_event(&late->event);
	sleep_ms(QUIET_MS);
	late->given++;
	ibv_ack_cq_events(late->cq, 1);
	return NULL;
}

TEST(destroy_waits_until_taken_events_are_acknowledged)
{
	static struct late_acknowledgement late;
	pthread_t thread;
	void *context;

	pair_connect();
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	post_recv(a, .length = 8);
	post_send(b, .length = 8, .rkey = a->rkey ^ 1);
	assert_ok(ibv_get_cq_event(a->channel, &late.cq, &context));
	assert_ok(ibv_get_async_event(near->context, &late.event));
	assert_ok(pthread_create(&thread, NULL, acknowledge_late, &late));
	end_destroy_qp(a);
	assert_true(late.given >= 1);
	ends_close();
	assert_int_equal(late.given, 2);
	assert_ok(pthread_join(thread, NULL));
}

static void ignore(int number)
{
	(void)number;
}

TEST(signal_interrupts_a_wait_for_an_event)
{
	const struct itimerval often = { { .tv_usec = 10000 }, { .tv_usec = 10000 } };
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *context;

	pair_connect();
	assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	assert_ok(setitimer(ITIMER_REAL, &often, NULL));

	int channel_error = ibv_get_cq_event(a->channel, &cq, &context) ? errno : 0;
	int context_error = ibv_get_async_event(near->context, &event) ? errno : 0;

	assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
	assert_int_equal(channel_error, EINTR);
	assert_int_equal(context_error, EINTR);
}

TEST(library_takes_none_of_the_programs_signals)
{
	sigset_t set;

	pair_connect();
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	assert_ok(pthread_sigmask(SIG_BLOCK, &set, NULL));
	/* If another thread could take this, it would end the process. */
	assert_ok(kill(getpid(), SIGUSR1));
	expect_delivery(b);
	assert_int_equal(sigtimedwait(&set, NULL, &(struct timespec){ 0 }), SIGUSR1);
	assert_ok(pthread_sigmask(SIG_UNBLOCK, &set, NULL));
}

static void *wait_for_notice(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	ibv_get_cq_event(channel, &cq, &context);
	return NULL;
}

TEST(waiting_thread_can_be_cancelled)
{
	pthread_t thread;
	void *result;

	pair_connect();
	assert_ok(pthread_create(&thread, NULL, wait_for_notice, a->channel));
	sleep_ms(QUIET_MS);
	assert_ok(pthread_cancel(thread));
	assert_ok(pthread_join(thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_ok(ibv_req_notify_cq(a->recv_cq, 0));
	arrive(IBV_WR_SEND, 0);
	expect_notice(a->recv_cq);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_arming_gives_one_notice_of_a_later_completion),
		cmocka_unit_test(channel_tells_its_cqs_apart),
		cmocka_unit_test(solicited_arming_waits_for_a_solicited_message),
		cmocka_unit_test(solicited_arming_notices_an_error),
		cmocka_unit_test(solicited_arming_does_not_narrow_an_earlier_one),
		cmocka_unit_test(non_blocking_descriptors_give_eagain),
		cmocka_unit_test(sleeper_is_woken_however_it_polled_before),
		cmocka_unit_test(untaken_events_go_with_their_objects),
		cmocka_unit_test(destroy_waits_until_taken_events_are_acknowledged),
		cmocka_unit_test(signal_interrupts_a_wait_for_an_event),
		cmocka_unit_test(library_takes_none_of_the_programs_signals),
		cmocka_unit_test(waiting_thread_can_be_cancelled),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
