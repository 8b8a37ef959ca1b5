/* Each error status of a reliable connection: who sees it, and what is left afterwards. */
#include "fixture/suite.h"

static const enum ibv_wr_opcode one_sided[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						IBV_WR_ATOMIC_FETCH_AND_ADD,
						IBV_WR_ATOMIC_CMP_AND_SWP };
static const int right_needed[] = { IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
				    IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_REMOTE_ATOMIC };

/* Posts the work, unsignalled, between two good requests. The one before it succeeds, it fails with
 * that status, and everything else on its QP flushes. */
static void expect_failure(struct work work, enum ibv_wc_status status)
{
	work.id = 2;
	work.unsignalled = true;
	work.compare_add = work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	work.swap = 1;
	pattern_fill(a->buffer, options.size, 1);
	post_recv(a, .id = 4);
	post_send(a, .id = 1, .opcode = IBV_WR_SEND);
	assert_ok(end_post_send(a, work));
	post_send(a, .id = 3, .length = 8, .unsignalled = true);
	expect_send(a, 1, IBV_WC_SUCCESS);
	assert_int_equal(expect_send(a, 2, status).qp_num, a->qpn);
	expect_send(a, 3, IBV_WC_WR_FLUSH_ERR);
	expect_recv(a, 4, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(end_state(a), IBV_QPS_ERR);
	assert_pattern(a->buffer, options.size, 1);
	expect_recv(b, 1, IBV_WC_SUCCESS);
}

static void connect_for_failure(void)
{
	pair_connect();
	post_recv(b, .id = 1);
}

/* The responder refuses the work, leaves its memory alone, and fails too. */
static void expect_refusal(struct work work, enum ibv_wc_status status)
{
	post_recv(b, .id = 2);
	expect_failure(work, status);
	assert_untouched(b->buffer, options.size);
	expect_recv(b, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(end_state(b), IBV_QPS_ERR);
}

TEST(wrong_remote_key_is_an_access_error)
{
	for (size_t i = 0; i < ARRAY_LEN(one_sided); i++) {
		connect_for_failure();
		expect_refusal(
			(struct work){ .opcode = one_sided[i], .length = 8, .rkey = b->rkey ^ 1 },
			IBV_WC_REM_ACCESS_ERR);
	}
}

TEST(wrong_key_with_immediate_data_fails_the_receive_too)
{
	pair_connect();
	post_recv(b, .id = 1);
	complete(a, IBV_WC_REM_ACCESS_ERR, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .length = 8,
		 .rkey = b->rkey ^ 1);
	expect_recv(b, 1, IBV_WC_LOC_ACCESS_ERR);
	assert_int_equal(end_state(b), IBV_QPS_ERR);
}

TEST(remote_range_outside_the_region_is_an_access_error)
{
	for (size_t i = 0; i < ARRAY_LEN(one_sided); i++) {
		const size_t offsets[] = { options.size, (size_t)-8 };

		for (size_t j = 0; j < ARRAY_LEN(offsets); j++) {
			connect_for_failure();
			expect_refusal((struct work){ .opcode = one_sided[i],
						      .length = 8,
						      .remote_offset = offsets[j] },
				       IBV_WC_REM_ACCESS_ERR);
		}
	}
}

TEST(long_write_one_byte_past_the_region_writes_nothing)
{
	options.size = MIB;
	connect_for_failure();
	expect_refusal((struct work){ .length = MIB, .remote_offset = 1 }, IBV_WC_REM_ACCESS_ERR);
}

TEST(remote_range_that_wraps_around_is_an_access_error)
{
	connect_for_failure();
	expect_refusal((struct work){ .length = 64, .remote_offset = -(uintptr_t)b->buffer - 8 },
		       IBV_WC_REM_ACCESS_ERR);
}

TEST(region_without_the_right_is_an_access_error)
{
	for (size_t i = 0; i < ARRAY_LEN(one_sided); i++) {
		options.access = ACCESS_ALL & ~right_needed[i];
		connect_for_failure();
		expect_refusal((struct work){ .opcode = one_sided[i], .length = 8 },
			       IBV_WC_REM_ACCESS_ERR);
	}
}

TEST(qp_without_the_right_is_an_invalid_request)
{
	for (size_t i = 0; i < ARRAY_LEN(one_sided); i++) {
		options.qp_access = ACCESS_REMOTE & ~right_needed[i];
		connect_for_failure();
		expect_refusal((struct work){ .opcode = one_sided[i], .length = 8 },
			       IBV_WC_REM_INV_REQ_ERR);
	}
}

TEST(region_of_another_domain_is_an_access_error)
{
	struct end *other = end_open(far, &options);

	connect_for_failure();
	expect_refusal((struct work){ .length = 8,
				      .rkey = other->rkey,
				      .remote_offset = (size_t)(other->buffer - b->buffer) },
		       IBV_WC_REM_ACCESS_ERR);
	assert_untouched(other->buffer, 8);
}

TEST(deregistered_region_is_an_access_error)
{
	connect_for_failure();
	complete(a, IBV_WC_SUCCESS, .length = 8);
	end_deregister(b);
	expect_refusal((struct work){ .length = 8 }, IBV_WC_REM_ACCESS_ERR);
}

TEST(misaligned_atomic_is_an_invalid_request)
{
	connect_for_failure();
	expect_refusal((struct work){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				      .length = 8,
				      .remote_offset = 4 },
		       IBV_WC_REM_INV_REQ_ERR);
}

TEST(responder_learns_of_a_refusal_by_an_event)
{
	pair_connect();
	complete(a, IBV_WC_REM_ACCESS_ERR, .length = 8, .rkey = b->rkey ^ 1);
	expect_event(far, IBV_EVENT_QP_ACCESS_ERR, b->qp);

	pair_connect();
	complete(a, IBV_WC_REM_INV_REQ_ERR, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8,
		 .remote_offset = 1);
	expect_event(far, IBV_EVENT_QP_REQ_ERR, b->qp);
}

TEST(bad_local_memory_is_a_protection_error)
{
	struct end *other = end_open(near, &options);

	for (int flaw = 0; flaw < 3; flaw++) {
		connect_for_failure();

		const struct work flawed[] = {
			{ .length = 8, .lkey = a->lkey ^ 1 },
			{ .length = 8, .pieces = 2, .stride = options.size - 7 },
			{ .length = 8,
			  .lkey = other->lkey,
			  .offset = (size_t)(other->buffer - a->buffer) },
		};

		expect_failure(flawed[flaw], IBV_WC_LOC_PROT_ERR);
		assert_untouched(b->buffer, options.size);
		assert_int_equal(end_state(b), IBV_QPS_RTS);
	}
}

TEST(read_into_memory_without_local_write_is_a_protection_error)
{
	options.access = IBV_ACCESS_REMOTE_READ;
	connect_for_failure();
	expect_failure((struct work){ .opcode = IBV_WR_RDMA_READ, .length = 8 },
		       IBV_WC_LOC_PROT_ERR);
}

TEST(message_longer_than_the_port_allows_is_a_length_error)
{
	options.size = near->port.max_msg_sz / 16;
	pair_connect();
	complete(a, IBV_WC_LOC_LEN_ERR, .opcode = IBV_WR_SEND, .pieces = 17,
		 .length = options.size);
}

TEST(short_receive_is_a_length_error_and_an_invalid_request)
{
	static const size_t lengths[] = { 100, 300 * KIB };

	options.size = MIB;
	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		connect_for_failure();
		post_recv(b, .id = 2, .length = lengths[i] - 1);
		post_recv(b, .id = 3, .length = MIB);
		expect_failure((struct work){ .opcode = IBV_WR_SEND, .length = lengths[i] },
			       IBV_WC_REM_INV_REQ_ERR);
		expect_recv(b, 2, IBV_WC_LOC_LEN_ERR);
		expect_recv(b, 3, IBV_WC_WR_FLUSH_ERR);
		assert_untouched(b->buffer + lengths[i] - 1, 4096);
	}
}

TEST(bad_receive_memory_is_a_protection_error_and_an_operation_error)
{
	for (int read_only = 0; read_only < 2; read_only++) {
		options.access = read_only ? 0 : ACCESS_ALL;
		connect_for_failure();
		post_recv(b, .id = 2, .length = 8, .lkey = read_only ? b->lkey : b->lkey ^ 1);
		expect_failure((struct work){ .opcode = IBV_WR_SEND, .length = 8 },
			       IBV_WC_REM_OP_ERR);
		expect_recv(b, 2, IBV_WC_LOC_PROT_ERR);
		assert_untouched(b->buffer, options.size);
	}
}

TEST(finite_rnr_retry_runs_out_and_spares_the_responder)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };

	for (options.rnr_retry = 0; options.rnr_retry < FOR_EVER; options.rnr_retry += 3) {
		connect_for_failure();
		expect_failure((struct work){ .opcode = opcodes[options.rnr_retry % 2] },
			       IBV_WC_RNR_RETRY_EXC_ERR);
		assert_int_equal(end_state(b), IBV_QPS_RTS);
	}
}

TEST(rnr_retries_wait_as_long_as_the_responder_asks)
{
	options.rnr_retry = 3;
	options.min_rnr_timer = 24; /* 40.96 ms */
	pair_connect();

	int64_t start = now_ms();

	complete(a, IBV_WC_RNR_RETRY_EXC_ERR, .opcode = IBV_WR_SEND);
	assert_in_range(now_ms() - start, 3 * 40, PATIENCE_MS);
}

TEST(send_waits_for_a_late_receive_and_holds_back_what_follows)
{
	const size_t length = 300 * KIB;

	options.size = MIB;
	pair_connect();
	pattern_fill(a->buffer, length, 1);
	for (uint64_t round = 0; round < 3; round++) {
		post_send(a, .id = 1, .opcode = IBV_WR_SEND, .length = length);
		post_send(a, .id = 2, .length = 8, .remote_offset = length + 8 * round);
		expect_no_send(a);
		assert_untouched(b->buffer + length + 8 * round, 8);
		post_recv(b, .id = round, .length = length);
		expect_recv(b, round, IBV_WC_SUCCESS);
		expect_send(a, 1, IBV_WC_SUCCESS);
		expect_send(a, 2, IBV_WC_SUCCESS);
		assert_pattern(b->buffer, length, 1);
	}
}

TEST(requests_wait_for_a_peer_that_reaches_rtr_late)
{
	pair_open();
	end_bring_up(a, IBV_QPS_RTS);
	end_bring_up(b, IBV_QPS_INIT);
	pattern_fill(a->buffer, 5000, 1);
	post_recv(b, .length = 5000);
	post_send(a, .opcode = IBV_WR_SEND, .length = 5000);
	expect_no_recv(b);
	end_enter(b, IBV_QPS_RTR);
	expect_recv(b, 0, IBV_WC_SUCCESS);
	expect_send(a, 0, IBV_WC_SUCCESS);
	assert_pattern(b->buffer, 5000, 1);
}

static void expect_no_answer(void)
{
	pattern_fill(a->buffer, 8, 1);
	post_send(a, .id = 1, .length = 8, .remote_offset = KIB);
	post_send(a, .id = 2, .length = 8, .remote_offset = KIB);
	expect_send(a, 1, IBV_WC_RETRY_EXC_ERR);
	expect_send(a, 2, IBV_WC_WR_FLUSH_ERR);
	assert_untouched(b->buffer + KIB, 8);
}

TEST(retries_run_out_on_a_peer_that_is_destroyed_or_in_error)
{
	options.timeout = 10;
	pair_connect();
	expect_delivery(a);
	end_destroy_qp(b);
	expect_no_answer();

	pair_connect();
	end_enter(b, IBV_QPS_ERR);
	expect_no_answer();

	pair_open();
	end_destroy_qp(b);
	end_bring_up(a, IBV_QPS_RTS);
	expect_no_answer();
}

TEST(retries_run_out_on_a_peer_that_expects_another_sequence_number)
{
	options.timeout = 10;
	pair_open();
	end_bring_up(b, IBV_QPS_RTS);
	a->options.psn += 100;
	end_bring_up(a, IBV_QPS_RTS);
	expect_no_answer();
}

static void reconnect(void)
{
	end_enter(a, IBV_QPS_RESET);
	end_enter(b, IBV_QPS_RESET);
	ends_connect(a, b);
}

TEST(failed_qps_work_again_after_reset)
{
	pair_connect();
	for (int round = 0; round < 3; round++) {
		complete(a, IBV_WC_REM_ACCESS_ERR, .length = 8, .rkey = b->rkey ^ 1);
		reconnect();
		expect_delivery(a);
		expect_delivery(b);
	}
}

TEST(frames_from_before_a_reset_do_not_pass_for_new_ones)
{
	const size_t length = 256 * KIB;

	options.size = 2 * length;
	pair_connect();
	for (uint64_t round = 1; round <= 10; round++) {
		pattern_fill(a->buffer, length, 0);
		for (uint32_t i = 0; i < options.depth; i++)
			post_send(a, .id = 1, .length = length, .unsignalled = true);
		/* The new connection starts at the same sequence number as the old. */
		reconnect();
		memset(b->buffer, 0, length);
		pattern_fill(a->buffer + length, length, round);
		complete(a, IBV_WC_SUCCESS, .length = length, .offset = length,
			 .remote_offset = length);
		assert_pattern(b->buffer + length, length, round);
		assert_untouched(b->buffer, length);
		reconnect();
	}
}

TEST(receiver_may_destroy_its_qp_as_soon_as_it_has_the_message)
{
	for (int round = 0; round < 10; round++) {
		pair_connect();
		for (int turn = 0; turn < round; turn++) {
			expect_delivery(b);
			expect_delivery(a);
		}
		post_recv(a, .length = 8);
		post_send(b, .opcode = IBV_WR_SEND, .length = 8);
		expect_recv(a, 0, IBV_WC_SUCCESS);
		end_destroy_qp(a);
		expect_send(b, 0, IBV_WC_SUCCESS);
	}
}

TEST(responder_without_resources_refuses_reads_and_atomics)
{
	for (size_t i = 1; i < ARRAY_LEN(one_sided); i++) {
		pair_open();
		b->options.rd_atomic = 0;
		ends_connect(a, b);
		complete(a, IBV_WC_SUCCESS, .length = 8);
		complete(a, IBV_WC_REM_INV_REQ_ERR, .opcode = one_sided[i], .length = 8);
	}
}

TEST(packet_longer_than_the_responders_mtu_is_an_invalid_request)
{
	pair_open();
	b->options.mtu = IBV_MTU_256;
	ends_connect(a, b);
	complete(a, IBV_WC_SUCCESS, .length = 256);
	complete(a, IBV_WC_REM_INV_REQ_ERR, .length = 4 * KIB);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wrong_remote_key_is_an_access_error),
		cmocka_unit_test(wrong_key_with_immediate_data_fails_the_receive_too),
		cmocka_unit_test(remote_range_outside_the_region_is_an_access_error),
		cmocka_unit_test(long_write_one_byte_past_the_region_writes_nothing),
		cmocka_unit_test(remote_range_that_wraps_around_is_an_access_error),
		cmocka_unit_test(region_without_the_right_is_an_access_error),
		cmocka_unit_test(qp_without_the_right_is_an_invalid_request),
		cmocka_unit_test(region_of_another_domain_is_an_access_error),
		cmocka_unit_test(deregistered_region_is_an_access_error),
		cmocka_unit_test(misaligned_atomic_is_an_invalid_request),
		cmocka_unit_test(responder_learns_of_a_refusal_by_an_event),
		cmocka_unit_test(bad_local_memory_is_a_protection_error),
		cmocka_unit_test(read_into_memory_without_local_write_is_a_protection_error),
		cmocka_unit_test(message_longer_than_the_port_allows_is_a_length_error),
		cmocka_unit_test(short_receive_is_a_length_error_and_an_invalid_request),
		cmocka_unit_test(bad_receive_memory_is_a_protection_error_and_an_operation_error),
		cmocka_unit_test(finite_rnr_retry_runs_out_and_spares_the_responder),
		cmocka_unit_test(rnr_retries_wait_as_long_as_the_responder_asks),
		cmocka_unit_test(send_waits_for_a_late_receive_and_holds_back_what_follows),
		cmocka_unit_test(requests_wait_for_a_peer_that_reaches_rtr_late),
		cmocka_unit_test(retries_run_out_on_a_peer_that_is_destroyed_or_in_error),
		cmocka_unit_test(retries_run_out_on_a_peer_that_expects_another_sequence_number),
		cmocka_unit_test(failed_qps_work_again_after_reset),
		cmocka_unit_test(frames_from_before_a_reset_do_not_pass_for_new_ones),
		cmocka_unit_test(receiver_may_destroy_its_qp_as_soon_as_it_has_the_message),
		cmocka_unit_test(responder_without_resources_refuses_reads_and_atomics),
		cmocka_unit_test(packet_longer_than_the_responders_mtu_is_an_invalid_request),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
