/* A thread is cancelled where it waits for an event or asks to be, never in the middle of a verb.
 */
#include "fixture/suite.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#define ROUNDS 20

/* The thread starts with its cancellation pending, and finishes unless a verb acts on it. */
static void expect_to_finish(void *(*work)(void *))
{
	pthread_t thread;
	void *result;

	/* If the thread has taken a lock with it, nothing can be closed any more. */
	alarm(PATIENCE_MS / 1000);
	assert_ok(pthread_create(&thread, NULL, work, a));
	assert_ok(pthread_join(thread, &result));
	assert_ptr_equal(result, a);
	alarm(0);
}

static void *write_and_take_notice(void *end)
{
	struct request request;
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	request_build(&request, end, &(struct work){ .length = 8 });
	pthread_cancel(pthread_self());
	if (ibv_req_notify_cq(a->send_cq, 0) || ibv_post_send(a->qp, &request.wr, &bad))
		return NULL;
	while (!ibv_poll_cq(a->send_cq, 1, &wc))
		sched_yield();
	return wc.status ? NULL : end;
}

TEST(posting_and_polling_are_not_cancelled)
{
	pair_connect();
	for (int round = 0; round < ROUNDS; round++)
		expect_to_finish(write_and_take_notice);
	expect_delivery(a);
}

static void *make_and_destroy(void *end)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	pthread_cancel(pthread_self());

	struct ibv_context *context = ibv_open_device(near->context->device);

	init.send_cq = a->send_cq;
	init.recv_cq = a->recv_cq;

	struct ibv_qp *qp = ibv_create_qp(a->pd, &init);

	if (!context || !qp || ibv_destroy_qp(qp) || ibv_modify_qp(a->qp, &error, IBV_QP_STATE))
		return NULL;
	return ibv_close_device(context) ? NULL : end;
}

TEST(making_and_destroying_are_not_cancelled)
{
	pair_connect();
	expect_delivery(a);
	expect_to_finish(make_and_destroy);
	pair_connect();
	expect_delivery(a);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(posting_and_polling_are_not_cancelled),
		cmocka_unit_test(making_and_destroying_are_not_cancelled),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
