/* The rules on delivery: order, invisible segments, failures, and races at the edges.
 * The daemons have a pool of 1 MiB and segments of 4 KiB. */
#include "fixture/scene.h"
#include "fixture/traffic.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEGMENT (4 * KIB)
#define LONG_STALL_MS 60000

static void spin_on(const uint8_t *byte)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	for (unsigned turns = 1; !has_landed(byte); turns++) {
		if (turns % 4096)
			continue;
		assert_true(now_ms() < deadline);
		sched_yield();
	}
}

static int write_one_or_two(void *subject, void *argument)
{
	struct end *end = subject;
	const struct work *works = argument;
	struct ibv_wc wc;

	if (end_post_send(end, works[0]) || (works[1].length && end_post_send(end, works[1])))
		return -1;
	/* Sleeping leaves the cores to the receiver and its watcher. */
	while (!cq_wait(end->node, end->send_cq, &wc, 0))
		usleep(100);
	return wc.status;
}

static int drop_first_page(void *subject, void *unused)
{
	const struct end *end = subject;

	(void)unused;
	return madvise(end->buffer, (size_t)sysconf(_SC_PAGESIZE), MADV_DONTNEED);
}

/* Watches messages land, as a program that spins on its memory does. With a second message, the
 * byte watched is the first of that. */
static void watch_landings(size_t second_length)
{
	static const size_t lengths[] = { 24, 100, 300, 1500, 2040, 4000, 4500, 20000, 70000 };
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	scene_open(DEFAULT_STALL);
	options.size = 256 * KIB;
	pair_connect();
	for (int64_t round = 0, end = now_ms() + 1000; round < 50 || now_ms() < end; round++) {
		size_t length = lengths[(size_t)round % ARRAY_LEN(lengths)];
		size_t start = page - 16;
		const struct work works[] = {
			{ .length = length, .remote_offset = start, .unsignalled = second_length },
			{ .length = second_length, .remote_offset = start + length },
		};
		uint8_t *message = b->buffer + start;
		uint8_t *watched = message + length - !second_length;
		uint8_t copy[length];

		pattern_fill(a->buffer, length, (uint64_t)round);
		memset(message, 0, length + second_length);
		/* The receiver faults on the first bytes. If it stores them late, that takes long.
		 */
		assert_ok(node_call(far, drop_first_page, b, NULL, 0));
		node_start(near, write_one_or_two, a, works, sizeof(works));
		spin_on(watched);
		copy[0] = message[0];
		copy[length - 1] = message[length - 1];
		__atomic_store_n(watched, 0, __ATOMIC_SEQ_CST);
		memcpy(copy + 1, message + 1, length - 2);
		assert_int_equal(node_finish(near), IBV_WC_SUCCESS);
		assert_pattern(copy, length, (uint64_t)round);
		if (!second_length)
			assert_int_equal(*watched, 0);
	}
}

TEST(p5_last_byte_lands_last_and_once)
{
	watch_landings(0);
}

TEST(p5_first_byte_lands_after_earlier_messages)
{
	watch_landings(600);
}

TEST(p6_message_of_many_segments_completes_once)
{
	static const size_t lengths[] = { SEGMENT - 1, SEGMENT, SEGMENT + 1, 2 * SEGMENT,
					  3 * MIB + 1 };

	scene_open(DEFAULT_STALL);
	options.size = 4 * MIB;
	options.signal_all = true;
	pair_connect();
	for (uint32_t i = 0; i < 2 * ARRAY_LEN(lengths); i++) {
		size_t length = lengths[i / 2];

		pattern_fill(a->buffer, length, i);
		post_recv(b, .id = i, .length = options.size);
		post_send(a, .id = i, .length = length, .immediate = ~i,
			  .opcode = i % 2 ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM);

		struct ibv_wc wc = expect_recv(b, i, IBV_WC_SUCCESS);

		assert_int_equal(b->buffer[length - 1], a->buffer[length - 1]);
		assert_pattern(b->buffer, length, i);
		assert_int_equal(wc.byte_len, length);
		assert_int_equal(wc.imm_data, ~i);
		expect_send(a, i, IBV_WC_SUCCESS);
	}
	expect_no_send(a);
	expect_no_recv(b);
}

static void expect_failure_then_flushes(enum ibv_wc_status status)
{
	expect_send(a, 0, status);
	for (uint64_t id = 1; id < options.depth; id++)
		expect_send(a, id, IBV_WC_WR_FLUSH_ERR);
}

/* The stall timeout is beyond the test's patience, so each answer here is a real one. */
TEST(p7_refused_write_answers_all_behind_it_and_frees_the_path)
{
	scene_open(LONG_STALL_MS);
	options.size = 2 * MIB;
	for (int round = 0; round < 10; round++) {
		pair_connect();
		expect_delivery(a);
		program_stop(far);
		for (uint64_t id = 0; id < options.depth; id++)
			post_send(a, .id = id, .length = options.size,
				  .rkey = id || round % 2 ? b->rkey : b->rkey ^ 1,
				  .remote_offset = !id && round % 2);
		program_continue(far);
		expect_failure_then_flushes(IBV_WC_REM_ACCESS_ERR);
	}
	traffic_finish(traffic_start(near, far, MIB));
}

TEST(p7_segments_for_a_dead_program_are_answered_and_freed)
{
	near = scene_spawn(CLIENT, LONG_STALL_MS);
	options.size = 2 * MIB;
	options.timeout = 10;
	for (int round = 0; round < 6; round++) {
		far = scene_spawn(SERVER, LONG_STALL_MS);
		pair_connect();
		expect_delivery(a);
		program_stop(far);
		for (uint64_t id = 0; id < options.depth; id++)
			post_send(a, .id = id, .length = options.size);
		expect_no_send(a);
		node_kill(far);
		expect_failure_then_flushes(IBV_WC_RETRY_EXC_ERR);
	}
	traffic_finish(traffic_start(near, scene_spawn(SERVER, DEFAULT_STALL), MIB));
}

enum parting {
	PART_BY_EXIT,
	PART_BY_CLOSE,
	PART_BY_DESTROY_AND_CRASH,
	PART_IN_SILENCE,
};

#define TURNS 50

/* Plays ping-pong, so that acknowledgements are held for replies, and then gives no last reply. */
static int answer_then_part(void *subject, void *argument)
{
	struct end *end = subject;
	enum parting parting = *(enum parting *)argument;
	struct ibv_wc wc;

	for (int turn = 0;; turn++) {
		if (try_recv(end, .length = 8) ||
		    !cq_wait(end->node, end->recv_cq, &wc, PATIENCE_MS) || wc.status)
			return -1;
		if (turn == TURNS)
			break;
		if (try_send(end, .opcode = IBV_WR_SEND, .length = 8, .unsignalled = true))
			return -1;
	}
	if (parting == PART_BY_EXIT)
		exit(EXIT_SUCCESS);
	if (parting == PART_BY_CLOSE)
		_exit(ibv_close_device(end->node->context));
	if (parting == PART_BY_DESTROY_AND_CRASH)
		_exit(ibv_destroy_qp(end->qp));
	return 0;
}

static int ask_and_wait(void *subject, void *unused)
{
	struct end *end = subject;
	struct ibv_wc wc = { 0 };

	(void)unused;
	for (int turn = 0; turn <= TURNS && !wc.status; turn++)
		if (try_recv(end, .length = 8) ||
		    try_send(end, .opcode = IBV_WR_SEND, .length = 8) ||
		    !cq_wait(end->node, end->send_cq, &wc, PATIENCE_MS) ||
		    (turn < TURNS && !cq_wait(end->node, end->recv_cq, &wc, PATIENCE_MS)))
			return -1;
	return wc.status;
}

static void expect_last_acknowledgement(enum parting parting)
{
	near = scene_spawn(CLIENT, LONG_STALL_MS);
	options.depth = 2 * TURNS;
	for (int round = 0; round < 8; round++) {
		far = scene_spawn(SERVER, LONG_STALL_MS);
		pair_connect();
		node_start(far, answer_then_part, b, &parting, sizeof(parting));
		assert_int_equal(node_call(near, ask_and_wait, a, NULL, 0), IBV_WC_SUCCESS);
		if (parting == PART_IN_SILENCE)
			assert_ok(node_finish(far));
		else
			node_reap(far);
	}
	assert_int_equal(program_said(near, "stalled"), 0);
}

TEST(p10_receiver_may_exit_as_soon_as_it_has_the_message)
{
	expect_last_acknowledgement(PART_BY_EXIT);
}

TEST(p10_close_sends_held_acknowledgements)
{
	expect_last_acknowledgement(PART_BY_CLOSE);
}

TEST(p10_destroy_sends_held_acknowledgements)
{
	expect_last_acknowledgement(PART_BY_DESTROY_AND_CRASH);
}

TEST(p10_acknowledgement_is_not_held_for_a_reply_that_never_comes)
{
	expect_last_acknowledgement(PART_IN_SILENCE);
}

TEST(p10_either_end_may_go_with_segments_in_flight)
{
	scene_open(DEFAULT_STALL);
	options.size = MIB;
	for (int round = 0; round < 12; round++) {
		pair_connect();
		for (uint32_t i = 0; i < options.depth / 2; i++) {
			enum ibv_wr_opcode opcode = i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;

			post_send(a, .opcode = opcode, .length = options.size);
			post_send(b, .opcode = opcode, .length = options.size);
		}
		sleep_ms(round / 2);
		assert_ok(end_destroy(round % 2 ? a : b));
		assert_ok(end_destroy(round % 2 ? b : a));
	}
	traffic_finish(traffic_start(near, far, MIB));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(p5_last_byte_lands_last_and_once),
		cmocka_unit_test(p5_first_byte_lands_after_earlier_messages),
		cmocka_unit_test(p6_message_of_many_segments_completes_once),
		cmocka_unit_test(p7_refused_write_answers_all_behind_it_and_frees_the_path),
		cmocka_unit_test(p7_segments_for_a_dead_program_are_answered_and_freed),
		cmocka_unit_test(p10_receiver_may_exit_as_soon_as_it_has_the_message),
		cmocka_unit_test(p10_close_sends_held_acknowledgements),
		cmocka_unit_test(p10_destroy_sends_held_acknowledgements),
		cmocka_unit_test(p10_acknowledgement_is_not_held_for_a_reply_that_never_comes),
		cmocka_unit_test(p10_either_end_may_go_with_segments_in_flight),
	};

	return scene_run(tests, ARRAY_LEN(tests), argc, argv);
}
