/* Every operation of a reliable connection, when all goes well. */
#include "fixture/suite.h"

#define IMMEDIATE 0xcafe0123u

/* Around a packet, a page, a segment and a turn on the link. */
static const size_t lengths[] = {
	1,    7,    8,	   1023,	  1024,	     1025,	    4096,
	4137, 9000, 65536, 128 * KIB - 1, 128 * KIB, 128 * KIB + 1, MIB + 3
};

static uint64_t *word_of(const struct end *end, size_t offset)
{
	return (uint64_t *)(void *)(end->buffer + offset);
}

/* Moves each length to an odd address, and checks that no byte beside it changes. */
static void move_every_length(enum ibv_wr_opcode opcode, enum ibv_wc_opcode completion)
{
	const size_t margin = 13;
	bool reading = opcode == IBV_WR_RDMA_READ;

	options.size = 2 * MIB;
	pair_connect();
	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		uint8_t *target = (reading ? a : b)->buffer;
		size_t length = lengths[i];

		pattern_fill((reading ? b : a)->buffer + margin, length + margin, i);
		if (opcode == IBV_WR_SEND)
			post_recv(b, .id = i, .offset = margin, .length = length + margin);

		struct ibv_wc wc = complete(a, IBV_WC_SUCCESS, .opcode = opcode, .length = length,
					    .offset = margin, .remote_offset = margin);

		assert_int_equal(wc.opcode, completion);
		assert_int_equal(wc.qp_num, a->qpn);
		if (reading)
			assert_int_equal(wc.byte_len, length);
		if (opcode == IBV_WR_SEND)
			assert_int_equal(expect_recv(b, i, IBV_WC_SUCCESS).byte_len, length);
		assert_untouched(target, margin);
		assert_pattern(target + margin, length, i);
		assert_untouched(target + margin + length, margin);
	}
	expect_no_send(a);
	expect_no_recv(b);
}

TEST(sends_of_every_length_arrive)
{
	move_every_length(IBV_WR_SEND, IBV_WC_SEND);
}

TEST(writes_of_every_length_arrive)
{
	move_every_length(IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE);
}

TEST(reads_of_every_length_arrive)
{
	move_every_length(IBV_WR_RDMA_READ, IBV_WC_RDMA_READ);
}

TEST(receive_completion_describes_the_message)
{
	pair_connect();
	post_recv(b, .id = UINT64_MAX, .length = 500);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_SEND, .length = 100, .immediate = IMMEDIATE);

	struct ibv_wc wc = expect_recv(b, UINT64_MAX, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.byte_len, 100);
	assert_int_equal(wc.qp_num, b->qpn);
	assert_false(wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV));
}

static void expect_immediate(enum ibv_wr_opcode opcode, enum ibv_wc_opcode arrival, size_t length)
{
	const size_t receive_at = MIB;
	size_t lands_at = opcode == IBV_WR_SEND_WITH_IMM ? receive_at : 0;

	options.size = 2 * MIB;
	pair_connect();
	pattern_fill(a->buffer, length, 1);
	post_recv(b, .id = 1, .offset = receive_at, .length = MIB);
	post_recv(b, .id = 2, .offset = receive_at, .length = MIB);
	post_send(a, .opcode = opcode, .length = length, .immediate = IMMEDIATE);

	struct ibv_wc wc = expect_recv(b, 1, IBV_WC_SUCCESS);

	assert_pattern(b->buffer + lands_at, length, 1);
	assert_untouched(b->buffer + receive_at - lands_at, MIB);
	assert_int_equal(wc.opcode, arrival);
	assert_int_equal(wc.byte_len, length);
	assert_true(wc.wc_flags & IBV_WC_WITH_IMM);
	assert_int_equal(wc.imm_data, IMMEDIATE);
	expect_send(a, 0, IBV_WC_SUCCESS);
	expect_no_recv(b);
}

TEST(send_brings_immediate_data_once)
{
	expect_immediate(IBV_WR_SEND_WITH_IMM, IBV_WC_RECV, 0);
	expect_immediate(IBV_WR_SEND_WITH_IMM, IBV_WC_RECV, 700 * KIB);
}

TEST(write_with_immediate_data_takes_a_receive_but_not_its_buffer)
{
	expect_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM, 0);
	expect_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM, 700 * KIB);
}

TEST(write_with_immediate_data_fits_an_empty_receive)
{
	pair_connect();
	post_recv(b, .id = 1);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .length = 5000);
	assert_int_equal(expect_recv(b, 1, IBV_WC_SUCCESS).byte_len, 5000);
}

TEST(one_sided_operations_take_no_receive)
{
	pair_connect();
	post_recv(b, .id = 1, .length = 8);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_RDMA_READ, .length = 8);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	expect_no_recv(b);
	expect_no_send(b);
}

TEST(fetch_and_add_returns_the_old_value_and_wraps)
{
	pair_connect();
	*word_of(b, 16) = UINT64_MAX - 1;

	struct ibv_wc wc = complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				    .length = 8, .remote_offset = 16, .compare_add = 0x100000005);

	assert_int_equal(wc.opcode, IBV_WC_FETCH_ADD);
	assert_int_equal(wc.byte_len, 8);
	assert_int_equal(*word_of(a, 0), UINT64_MAX - 1);
	assert_int_equal(*word_of(b, 16), 0x100000003);
	assert_untouched(b->buffer + 24, 8);
}

TEST(compare_and_swap_swaps_only_on_a_match)
{
	const uint64_t old = 0x0102030405060708;

	pair_connect();
	*word_of(b, 0) = old;
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8,
		 .compare_add = (uint32_t)old, .swap = 9);
	assert_int_equal(*word_of(a, 0), old);
	assert_int_equal(*word_of(b, 0), old);

	struct ibv_wc wc = complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
				    .length = 8, .offset = 8, .compare_add = old, .swap = ~old);

	assert_int_equal(wc.opcode, IBV_WC_COMP_SWAP);
	assert_int_equal(*word_of(a, 8), old);
	assert_int_equal(*word_of(b, 0), ~old);
}

TEST(reads_and_atomics_beyond_the_outstanding_limit_wait_their_turn)
{
	const size_t count = 64;

	options.depth = count;
	options.rd_atomic = 2;
	pair_connect();
	for (size_t i = 0; i < count; i++)
		post_send(a, .id = i, .offset = 8 * i, .length = 8, .compare_add = 1,
			  .opcode = i % 4 == 3 ? IBV_WR_RDMA_READ : IBV_WR_ATOMIC_FETCH_AND_ADD,
			  .remote_offset = i % 4 == 3 ? 8 : 0);
	for (size_t i = 0; i < count; i++) {
		expect_send(a, i, IBV_WC_SUCCESS);
		assert_int_equal(*word_of(a, 8 * i), i % 4 == 3 ? 0 : i - i / 4);
	}
}

TEST(empty_requests_need_no_key)
{
	pair_connect();
	post_recv(b, .id = 1);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_SEND);
	assert_int_equal(expect_recv(b, 1, IBV_WC_SUCCESS).byte_len, 0);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_RDMA_WRITE, .rkey = ~b->rkey);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_RDMA_READ, .rkey = ~b->rkey);
}

/* Copies the pieces that work names out of a buffer, and checks that the gaps are untouched. */
static uint8_t *join_pieces(const struct end *end, const struct work *work, bool check_gaps)
{
	uint8_t *joined = arena_take(work->pieces * work->length);

	for (size_t i = 0; i < work->pieces; i++) {
		const uint8_t *piece = end->buffer + i * work->stride;

		memcpy(joined + i * work->length, piece, work->length);
		if (check_gaps)
			assert_untouched(piece + work->length, work->stride - work->length);
	}
	return joined;
}

TEST(scatter_lists_of_different_shapes_meet)
{
	static const size_t units[] = { 1, 100, 1001 };

	options.size = MIB;
	for (size_t i = 0; i < ARRAY_LEN(units); i++) {
		size_t unit = units[i];
		struct work gather = { .opcode = IBV_WR_SEND,
				       .pieces = MAX_PIECES,
				       .length = 7 * unit,
				       .stride = 9 * unit };
		struct work scatter = { .pieces = 7,
					.length = MAX_PIECES * unit,
					.stride = 40 * unit };

		pair_connect();
		pattern_fill(a->buffer, options.size, i);
		assert_ok(end_post_recv(b, scatter));
		assert_ok(end_post_send(a, gather));
		assert_int_equal(expect_recv(b, 0, IBV_WC_SUCCESS).byte_len, 7 * unit * MAX_PIECES);
		assert_memory_equal(join_pieces(a, &gather, false), join_pieces(b, &scatter, true),
				    7 * unit * MAX_PIECES);
	}
}

TEST(read_scatters_and_write_gathers)
{
	const size_t length = 30 * 9001;
	struct work work = {
		.opcode = IBV_WR_RDMA_READ, .pieces = 30, .length = 9001, .stride = 10000
	};

	options.size = MIB;
	pair_connect();
	pattern_fill(b->buffer, length, 1);
	assert_ok(end_post_send(a, work));
	expect_send(a, 0, IBV_WC_SUCCESS);
	assert_pattern(join_pieces(a, &work, true), length, 1);

	work.opcode = IBV_WR_RDMA_WRITE;
	work.remote_offset = MIB / 2;
	assert_ok(end_post_send(a, work));
	expect_send(a, 0, IBV_WC_SUCCESS);
	assert_pattern(b->buffer + MIB / 2, length, 1);
}

TEST(inline_data_is_copied_by_the_post_and_needs_no_key)
{
	pair_connect();
	pattern_fill(a->buffer, options.max_inline, 1);
	/* With no receive yet, the message has to be sent again after its buffer has changed. */
	post_send(a, .opcode = IBV_WR_SEND, .flags = IBV_SEND_INLINE, .lkey = ~a->lkey, .pieces = 2,
		  .length = options.max_inline / 2, .stride = options.max_inline / 2);
	memset(a->buffer, 0, options.max_inline);
	expect_no_send(a);
	post_recv(b, .length = options.max_inline);
	expect_recv(b, 0, IBV_WC_SUCCESS);
	assert_pattern(b->buffer, options.max_inline, 1);
}

TEST(only_signalled_requests_complete)
{
	pair_connect();
	for (uint64_t i = 0; i < 10; i++)
		post_send(a, .id = i, .length = 8, .unsignalled = i % 5 != 3);
	expect_send(a, 3, IBV_WC_SUCCESS);
	expect_send(a, 8, IBV_WC_SUCCESS);
	expect_no_send(a);
}

TEST(sq_sig_all_signals_every_request)
{
	options.signal_all = true;
	pair_connect();
	complete(a, IBV_WC_SUCCESS, .length = 8, .unsignalled = true);
}

TEST(fenced_write_waits_for_the_read_before_it)
{
	options.size = 2 * MIB;
	pair_connect();
	pattern_fill(b->buffer, MIB, 1);
	post_send(a, .opcode = IBV_WR_RDMA_READ, .length = MIB, .unsignalled = true);
	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_RDMA_WRITE, .flags = IBV_SEND_FENCE,
		 .length = MIB, .remote_offset = MIB);
	assert_pattern(b->buffer + MIB, MIB, 1);
}

/* Three requests that each depend on the one before, as fast as they can be posted. */
static void write_read_send(size_t length, uint64_t seed)
{
	pattern_fill(a->buffer, length, seed);
	post_recv(b, .id = seed);
	post_send(a, .id = 1, .opcode = IBV_WR_RDMA_WRITE, .length = length);
	post_send(a, .id = 2, .opcode = IBV_WR_RDMA_READ, .length = length, .offset = length);
	post_send(a, .id = 3, .opcode = IBV_WR_SEND);
	expect_recv(b, seed, IBV_WC_SUCCESS);
	assert_pattern(b->buffer, length, seed);
	for (uint64_t id = 1; id <= 3; id++)
		expect_send(a, id, IBV_WC_SUCCESS);
	assert_pattern(a->buffer + length, length, seed);
}

TEST(requests_run_and_complete_in_order_at_every_mtu)
{
	options.size = MIB;
	for (options.mtu = IBV_MTU_256; options.mtu <= near->port.active_mtu; options.mtu++) {
		pair_connect();
		write_read_send(10, 1);
		write_read_send(300 * KIB + 1, 2);
	}
}

TEST(sequence_numbers_wrap_inside_and_between_messages)
{
	for (options.psn = 0xffffff - 11; options.psn <= 0xffffff; options.psn++) {
		pair_connect();
		write_read_send(4000, 1);
		write_read_send(4000, 2);
	}
}

TEST(peer_may_be_named_by_gid)
{
	options.global = true;
	pair_connect();
	expect_delivery(a);
	expect_delivery(b);
}

TEST(qp_may_be_connected_to_itself)
{
	a = end_open(near, &options);
	a->peer = a;
	end_bring_up(a, IBV_QPS_RTS);
	pattern_fill(a->buffer, 9000, 1);
	complete(a, IBV_WC_SUCCESS, .length = 9000, .remote_offset = 10000);
	assert_pattern(a->buffer + 10000, 9000, 1);
}

TEST(large_messages_cross_in_both_directions_at_once)
{
	const size_t length = 6 * MIB + 5;

	options.size = 4 * length;
	pair_connect();
	for (int side = 0; side < 2; side++) {
		struct end *end = side ? b : a;

		pattern_fill(end->buffer, length, end->qpn);
		post_recv(end, .offset = length, .length = length);
	}
	for (int side = 0; side < 2; side++) {
		struct end *end = side ? b : a;

		post_send(end, .id = 1, .opcode = IBV_WR_RDMA_READ, .offset = 2 * length,
			  .length = length);
		post_send(end, .id = 2, .opcode = IBV_WR_SEND, .length = length);
	}
	for (int side = 0; side < 2; side++) {
		struct end *end = side ? b : a;

		expect_send(end, 1, IBV_WC_SUCCESS);
		expect_send(end, 2, IBV_WC_SUCCESS);
		assert_int_equal(expect_recv(end, 0, IBV_WC_SUCCESS).byte_len, length);
		assert_pattern(end->buffer + length, length, end->peer->qpn);
		assert_pattern(end->buffer + 2 * length, length, end->peer->qpn);
	}
}

TEST(many_qps_keep_their_messages_apart)
{
	struct end *senders[40];

	for (size_t i = 0; i < ARRAY_LEN(senders); i++) {
		pair_connect();
		senders[i] = a;
		pattern_fill(a->buffer, options.size, i);
		post_recv(b, .length = options.size);
	}
	for (size_t i = 0; i < ARRAY_LEN(senders); i++)
		post_send(senders[i], .opcode = IBV_WR_SEND, .length = options.size - i);
	for (size_t i = 0; i < ARRAY_LEN(senders); i++) {
		b = senders[i]->peer;
		expect_send(senders[i], 0, IBV_WC_SUCCESS);
		assert_int_equal(expect_recv(b, 0, IBV_WC_SUCCESS).byte_len, options.size - i);
		assert_pattern(b->buffer, options.size - i, i);
	}
}

TEST(writes_land_while_neither_program_calls_a_verb)
{
	const size_t length = 3 * MIB;

	options.size = length;
	pair_connect();
	expect_delivery(a);
	pattern_fill(a->buffer, length, 1);
	post_send(a, .length = length, .unsignalled = true);
	eventually(has_landed(b->buffer + length - 1));
	assert_pattern(b->buffer, length, 1);
}

/* Not a multiple of any batch. */
#define RUN ((size_t)37)

/* A program that has been polling may have its posts kept back for the next poll. */
static void poll_and_post_a_run(size_t length)
{
	struct ibv_wc wc;

	options.size = RUN * length;
	options.depth = RUN;
	pair_connect();
	expect_delivery(a);
	memset(b->buffer, 0, options.size);
	pattern_fill(a->buffer, options.size, 1);
	for (int64_t until = now_ms() + QUIET_MS; now_ms() < until;)
		assert_int_equal(ibv_poll_cq(a->send_cq, 1, &wc), 0);
	for (size_t at = 0; at < options.size; at += length)
		post_send(a, .offset = at, .remote_offset = at, .length = length,
			  .unsignalled = true);
}

static void expect_the_run(void)
{
	eventually(has_landed(b->buffer + options.size - 1));
	assert_pattern(b->buffer, options.size, 1);
}

TEST(run_of_posts_lands_though_the_polling_has_stopped)
{
	poll_and_post_a_run(8);
	expect_the_run();
	poll_and_post_a_run(300 * KIB);
	expect_the_run();
}

TEST(run_of_posts_lands_though_its_region_is_deregistered_at_once)
{
	poll_and_post_a_run(8);
	end_deregister(a);
	expect_the_run();
}

TEST(run_of_posts_lands_though_the_send_queue_is_drained_at_once)
{
	poll_and_post_a_run(8);
	end_enter(a, IBV_QPS_SQD);
	expect_the_run();
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sends_of_every_length_arrive),
		cmocka_unit_test(writes_of_every_length_arrive),
		cmocka_unit_test(reads_of_every_length_arrive),
		cmocka_unit_test(receive_completion_describes_the_message),
		cmocka_unit_test(send_brings_immediate_data_once),
		cmocka_unit_test(write_with_immediate_data_takes_a_receive_but_not_its_buffer),
		cmocka_unit_test(write_with_immediate_data_fits_an_empty_receive),
		cmocka_unit_test(one_sided_operations_take_no_receive),
		cmocka_unit_test(fetch_and_add_returns_the_old_value_and_wraps),
		cmocka_unit_test(compare_and_swap_swaps_only_on_a_match),
		cmocka_unit_test(reads_and_atomics_beyond_the_outstanding_limit_wait_their_turn),
		cmocka_unit_test(empty_requests_need_no_key),
		cmocka_unit_test(scatter_lists_of_different_shapes_meet),
		cmocka_unit_test(read_scatters_and_write_gathers),
		cmocka_unit_test(inline_data_is_copied_by_the_post_and_needs_no_key),
		cmocka_unit_test(only_signalled_requests_complete),
		cmocka_unit_test(sq_sig_all_signals_every_request),
		cmocka_unit_test(fenced_write_waits_for_the_read_before_it),
		cmocka_unit_test(requests_run_and_complete_in_order_at_every_mtu),
		cmocka_unit_test(sequence_numbers_wrap_inside_and_between_messages),
		cmocka_unit_test(peer_may_be_named_by_gid),
		cmocka_unit_test(qp_may_be_connected_to_itself),
		cmocka_unit_test(large_messages_cross_in_both_directions_at_once),
		cmocka_unit_test(many_qps_keep_their_messages_apart),
		cmocka_unit_test(writes_land_while_neither_program_calls_a_verb),
		cmocka_unit_test(run_of_posts_lands_though_the_polling_has_stopped),
		cmocka_unit_test(run_of_posts_lands_though_its_region_is_deregistered_at_once),
		cmocka_unit_test(run_of_posts_lands_though_the_send_queue_is_drained_at_once),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
