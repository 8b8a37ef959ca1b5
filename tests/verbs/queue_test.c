/* Queues and objects are as unforgiving as a NIC's. */
#include "fixture/suite.h"

/* Returns once that many writes are over, without polling for them. */
static void finish_unpolled(size_t count, bool unsignalled)
{
	const size_t at = KIB;

	pattern_fill(a->buffer + at, count, 1);
	memset(b->buffer + at, 0, count);
	for (size_t id = 0; id < count; id++)
		post_send(a, .id = id, .length = 1, .offset = at + id, .remote_offset = at + id,
			  .unsignalled = unsignalled);
	eventually(has_landed(b->buffer + at + count - 1));
	/* This comes after their acknowledgements. */
	expect_delivery(b);
}

TEST(send_slot_is_freed_only_by_polling_its_completion)
{
	pair_connect();
	finish_unpolled(a->cap.max_send_wr, false);
	assert_int_equal(try_send(a, .length = 8), ENOMEM);
	expect_send(a, 0, IBV_WC_SUCCESS);
	post_send(a, .length = 8);
	assert_int_equal(try_send(a, .length = 8), ENOMEM);
}

TEST(unsignalled_requests_alone_fill_the_send_queue_for_good)
{
	pair_connect();
	finish_unpolled(a->cap.max_send_wr, true);
	expect_no_send(a);
	assert_int_equal(try_send(a, .length = 8), ENOMEM);
}

TEST(polled_completion_frees_the_unsignalled_slots_before_it)
{
	pair_connect();
	for (int round = 0; round < 5; round++) {
		for (uint32_t i = 1; i < a->cap.max_send_wr; i++)
			post_send(a, .length = 8, .unsignalled = true);
		complete(a, IBV_WC_SUCCESS, .length = 8);
	}
}

TEST(full_receive_queue_refuses_a_post)
{
	pair_connect();
	for (uint64_t id = 0; id < a->cap.max_recv_wr; id++)
		post_recv(a, .id = id, .length = 8);
	assert_int_equal(try_recv(a, .length = 8), ENOMEM);
	complete(b, IBV_WC_SUCCESS, .opcode = IBV_WR_SEND);
	expect_recv(a, 0, IBV_WC_SUCCESS);
	post_recv(a, .length = 8);
}

TEST(chain_is_posted_up_to_its_first_bad_request)
{
	struct request chain[4];
	struct ibv_send_wr *bad = NULL;

	pair_connect();
	for (size_t i = 0; i < ARRAY_LEN(chain); i++) {
		request_build(&chain[i], a,
			      &(struct work){ .id = i,
					      .length = 1,
					      .pieces = i == 2 ? a->cap.max_send_sge + 1 : 1 });
		if (i)
			chain[i - 1].wr.next = &chain[i].wr;
	}
	assert_int_equal(ibv_post_send(a->qp, &chain[0].wr, &bad), EINVAL);
	assert_ptr_equal(bad, &chain[2].wr);
	expect_send(a, 0, IBV_WC_SUCCESS);
	expect_send(a, 1, IBV_WC_SUCCESS);
	expect_no_send(a);
}

TEST(requests_beyond_the_capabilities_are_refused)
{
	pair_connect();
	assert_int_equal(try_recv(a, .length = 1, .pieces = a->cap.max_recv_sge + 1), EINVAL);
	assert_in_set(try_send(a, .length = a->cap.max_inline_data + 1, .flags = IBV_SEND_INLINE),
		      ((const LargestIntegralType[]){ EINVAL, ENOMEM }), 2);
	expect_delivery(a);
}

TEST(opcodes_of_another_transport_are_refused)
{
	pair_connect_as(IBV_QPT_UC);
	assert_int_equal(try_send(a, .opcode = IBV_WR_RDMA_READ, .length = 8), EINVAL);
	assert_int_equal(try_send(a, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8), EINVAL);
	pair_connect_as(IBV_QPT_UD);
	assert_int_equal(try_send(a, .opcode = IBV_WR_RDMA_WRITE, .length = 8), EINVAL);
	pair_connect_as(IBV_QPT_RC);
	assert_int_equal(try_send(a, .opcode = IBV_WR_TSO, .length = 8), EINVAL);
}

TEST(overrun_cq_raises_an_error_event)
{
	options.cq_size = 4;
	options.depth = 64;
	pair_connect();
	finish_unpolled((size_t)a->send_cq->cqe, false);
	expect_no_event(near, IBV_EVENT_CQ_ERR, a->send_cq);
	post_send(a, .length = 8);
	expect_event(near, IBV_EVENT_CQ_ERR, a->send_cq);
}

TEST(resized_cq_keeps_its_completions)
{
	options.cq_size = 8;
	options.depth = 64;
	pair_connect();
	/* Leave the oldest completion in the middle of the queue. */
	for (int i = 0; i < 5; i++)
		expect_delivery(a);
	finish_unpolled(8, false);
	assert_int_equal(ibv_resize_cq(a->send_cq, 2), EINVAL);
	assert_ok(ibv_resize_cq(a->send_cq, 100));
	assert_true(a->send_cq->cqe >= 100);
	finish_unpolled(50, false);
	for (uint64_t i = 0; i < 58; i++)
		expect_send(a, i < 8 ? i : i - 8, IBV_WC_SUCCESS);
	assert_ok(ibv_resize_cq(a->send_cq, 2));
	expect_delivery(a);
}

TEST(poll_returns_no_more_than_it_is_asked_for)
{
	struct ibv_wc wcs[4] = { [3].wr_id = 77 };

	pair_connect();
	for (uint64_t id = 0; id < 5; id++)
		post_recv(a, .id = id);
	end_enter(a, IBV_QPS_ERR);
	sleep_ms(QUIET_MS);
	assert_int_equal(ibv_poll_cq(a->recv_cq, 0, wcs), 0);
	assert_int_equal(ibv_poll_cq(a->recv_cq, 3, wcs), 3);
	assert_int_equal(wcs[2].wr_id, 2);
	assert_int_equal(wcs[3].wr_id, 77);
	assert_int_equal(ibv_poll_cq(a->recv_cq, 4, wcs), 2);
}

TEST(objects_in_use_cannot_be_destroyed)
{
	pair_connect();
	assert_int_equal(ibv_destroy_cq(a->send_cq), EBUSY);
	assert_int_equal(ibv_destroy_cq(a->recv_cq), EBUSY);
	assert_int_equal(ibv_destroy_comp_channel(a->channel), EBUSY);
	assert_int_equal(ibv_dealloc_pd(a->pd), EBUSY);
	expect_delivery(a);
	end_destroy_qp(a);
	assert_int_equal(ibv_dealloc_pd(a->pd), EBUSY);
}

TEST(reported_limits_are_granted_and_not_exceeded)
{
	struct ibv_device_attr device;

	assert_ok(ibv_query_device(near->context, &device));
	a = end_open(near, &options);

	uint32_t depth = (uint32_t)device.max_qp_wr;
	uint32_t pieces = (uint32_t)device.max_sge;
	const struct ibv_qp_cap most[] = { { depth, depth, 1, 1, 0 }, { 1, 1, pieces, pieces, 0 } };
	const struct ibv_qp_cap too_much[] = {
		{ depth + 1, 1, 1, 1, 0 },  { 1, depth + 1, 1, 1, 0 }, { 1, 1, pieces + 1, 1, 0 },
		{ 1, 1, 1, pieces + 1, 0 }, { 1, 1, 1, 1, MIB },
	};
	struct ibv_qp_init_attr attr = { .send_cq = a->send_cq,
					 .recv_cq = a->recv_cq,
					 .qp_type = IBV_QPT_RC };

	for (size_t i = 0; i < ARRAY_LEN(most); i++) {
		attr.cap = most[i];
		assert_ok(ibv_destroy_qp(made(ibv_create_qp(a->pd, &attr))));
	}
	for (size_t i = 0; i < ARRAY_LEN(too_much); i++) {
		attr.cap = too_much[i];
		assert_refused(ibv_create_qp(a->pd, &attr), EINVAL);
	}
	assert_refused(ibv_create_cq(near->context, device.max_cqe + 1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(near->context, 0, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(near->context, 1, NULL, NULL, near->context->num_comp_vectors),
		       EINVAL);
}

TEST(qp_fails_with_its_overrun_cq)
{
	options.cq_size = 4;
	options.depth = 64;
	pair_connect();
	for (int i = 0; i <= a->send_cq->cqe; i++)
		post_send(a, .length = 8);
	expect_event(near, IBV_EVENT_QP_FATAL, a->qp);
	assert_int_equal(end_state(a), IBV_QPS_ERR);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(send_slot_is_freed_only_by_polling_its_completion),
		cmocka_unit_test(unsignalled_requests_alone_fill_the_send_queue_for_good),
		cmocka_unit_test(polled_completion_frees_the_unsignalled_slots_before_it),
		cmocka_unit_test(full_receive_queue_refuses_a_post),
		cmocka_unit_test(chain_is_posted_up_to_its_first_bad_request),
		cmocka_unit_test(requests_beyond_the_capabilities_are_refused),
		cmocka_unit_test(opcodes_of_another_transport_are_refused),
		cmocka_unit_test(overrun_cq_raises_an_error_event),
		cmocka_unit_test(resized_cq_keeps_its_completions),
		cmocka_unit_test(poll_returns_no_more_than_it_is_asked_for),
		cmocka_unit_test(objects_in_use_cannot_be_destroyed),
		cmocka_unit_test(reported_limits_are_granted_and_not_exceeded),
		cmocka_unit_test(qp_fails_with_its_overrun_cq),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
