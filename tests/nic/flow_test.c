/* The verbs stream's credits, seen from the device's side, and posts that fail.
 *
 *	flow_test DEVICE */
#include "device.h"

#include "../unit/log_capture.h"

#include <errno.h>
#include <stdio.h>

/* Stands between the first end and its device. */
static struct spy {
	struct ibv_context_ops real;
	const struct verbs_stream *watched;
	uint64_t posted;
	uint64_t completed;
	uint64_t most_outstanding;
	uint64_t signalled;
	uint64_t writes;
	uint64_t sends;
	uint64_t bytes;
	uint32_t longest_write;

	uint64_t attempts;
	uint64_t refuse_every;
	uint64_t refuse_next; /* that many */
	uint64_t refused;
	int error;
} spy;

static struct verbs_nic *nics[2];
static struct pair pair;

static void observe(const struct ibv_send_wr *request)
{
	const struct verbs_flow *receiver = &verbs_stream_of(pair.ends[1].stream)->flow;

	spy.posted++;
	spy.most_outstanding = max_u64(spy.most_outstanding, spy.posted - spy.completed);
	spy.signalled += !!(request->send_flags & IBV_SEND_SIGNALED);
	if (request->opcode == IBV_WR_SEND) {
		spy.sends++;
		assert_true(spy.sends <= receiver->notes_read + nics[1]->sizes.receives + 1);
		return;
	}
	assert_int_equal(request->opcode, IBV_WR_RDMA_WRITE);
	spy.writes++;
	spy.bytes += request->sg_list->length;
	spy.longest_write = max_u32(spy.longest_write, request->sg_list->length);
	/* Never over bytes that the receiver has not read. */
	assert_true(spy.bytes <= pair.ends[1].read + nics[1]->sizes.ring);
}

static int spy_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	if (!spy.watched || qp != spy.watched->queue.qp)
		return spy.real.post_send(qp, request, bad);
	for (; request; request = request->next) {
		struct ibv_send_wr alone = *request;

		spy.attempts++;
		if (spy.refuse_next || (spy.refuse_every && spy.attempts % spy.refuse_every == 0)) {
			spy.refuse_next -= spy.refuse_next != 0;
			spy.refused++;
			*bad = request;
			return spy.error;
		}
		observe(request);
		alone.next = NULL;
		/* The stream would retry a real overflow, and so hide it. */
		assert_int_equal(spy.real.post_send(qp, &alone, bad), 0);
	}
	return 0;
}

static int spy_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
	int count = spy.real.poll_cq(cq, most, completions);

	for (int i = 0; spy.watched && cq == spy.watched->queue.cq && i < count; i++)
		if (!(completions[i].wr_id & VERBS_RECEIVE_ID))
			spy.completed = completions[i].wr_id + 1;
	return count;
}

static void connect_with(uint32_t depth, uint32_t first_segment, uint32_t second_segment)
{
	struct settings settings = device_settings();

	settings.nic_queue_depth = depth;
	for (unsigned i = 0; i < 2; i++) {
		settings.segment_size = i ? second_segment : first_segment;
		nics[i] = device_open(&settings);
	}
	device_connect(&pair, nics);
	spy = (struct spy){ .real = nics[0]->context->ops,
			    .watched = verbs_stream_of(pair.ends[0].stream),
			    .error = ENOMEM };
	nics[0]->context->ops.post_send = spy_post_send;
	nics[0]->context->ops.poll_cq = spy_poll_cq;
	pair_exchange(&pair, 1, 1);
}

static void connect_plainly(void)
{
	connect_with(0, 128 * KIB, 128 * KIB);
}

static int tear_down(void **state)
{
	(void)state;
	if (spy.watched)
		nics[0]->context->ops = spy.real;
	spy.watched = NULL;
	pair_close(&pair);
	for (unsigned i = 0; i < 2; i++) {
		verbs_nic_close(nics[i]);
		nics[i] = NULL;
	}
	log_configure(LOG_LEVEL_WARN, STDERR_FILENO, false);
	return 0;
}

static void a_send_queue_of_four_never_overflows(void **state)
{
	(void)state;
	connect_with(4, 4096, 4096);
	pair_exchange(&pair, 3 * MIB, 3 * MIB);
	assert_in_range(spy.most_outstanding, 3, 4);
	assert_int_equal(spy.longest_write, 4096);
}

static void an_odd_send_queue_never_overflows_with_small_frames(void **state)
{
	(void)state;
	connect_with(5, 128 * KIB, 128 * KIB);
	pair.ends[0].piece = pair.ends[1].piece = 100;
	pair_exchange(&pair, 50000, 50000);
	assert_in_range(spy.most_outstanding, 2, 5);
}

static void only_every_few_requests_are_signalled(void **state)
{
	(void)state;
	connect_with(0, 4096, 4096);
	pair_exchange(&pair, 2 * MIB, 0);
	assert_in_range(spy.signalled, 1, spy.posted / 8);
}

static void ends_with_different_rings_use_the_smaller(void **state)
{
	(void)state;
	connect_with(0, 512 * KIB, 4096);
	pair_exchange(&pair, 2 * MIB, 2 * MIB);
}

/* Each write is posted by itself, and the other end takes none of the notes. */
static void small_frames_wait_for_the_peers_receives(void **state)
{
	(void)state;
	connect_plainly();
	pair.ends[1].deaf = true;
	pair.ends[0].piece = 1;
	pair.ends[0].to_write += 500;
	pair_settle(&pair);
	pair.ends[1].deaf = false;
	pair_exchange(&pair, 0, 0);
	assert_in_range(spy.writes, 2, 2 * nics[1]->sizes.receives);
}

static void the_frames_of_one_turn_share_a_write(void **state)
{
	uint8_t frame[64] = { 0 };
	struct iovec iov = { frame, sizeof(frame) };
	uint64_t deadline = NEVER;

	(void)state;
	connect_plainly();

	struct stream *stream = pair.ends[0].stream;
	uint64_t before = spy.writes;

	for (int i = 0; i < 100; i++)
		assert_int_equal(stream->ops->write(stream, &iov, 1), sizeof(frame));
	stream->ops->prepare_wait(stream, false, &deadline);
	assert_int_equal(spy.writes, before + 1);
	assert_int_equal(spy.longest_write, 100 * sizeof(frame));
}

static void posts_refused_anywhere_in_a_chain_are_retried(void **state)
{
	(void)state;
	connect_with(0, 16 * KIB, 16 * KIB);
	spy.refuse_every = 7;
	pair_exchange(&pair, MIB, MIB);
	assert_true(spy.refused >= 10);
}

static void the_hundredth_retry_may_still_succeed(void **state)
{
	(void)state;
	connect_plainly();
	spy.refuse_next = 100;
	pair_exchange(&pair, 1000, 0);
	assert_int_equal(spy.refused, 100);
}

static void waiting_to_retry_blocks_nothing(void **state)
{
	uint8_t byte = 0;
	struct iovec iov = { &byte, 1 };
	uint64_t deadline = NEVER;

	(void)state;
	connect_plainly();
	pair_settle(&pair);

	struct stream *stream = pair.ends[0].stream;
	uint64_t began = clock_now();

	spy.refuse_next = UINT64_MAX;
	assert_int_equal(stream->ops->write(stream, &iov, 1), 1);
	assert_int_not_equal(stream->ops->prepare_wait(stream, false, &deadline), 0);
	assert_in_range(deadline, began + 10 * MILLISECOND, clock_now() + 10 * MILLISECOND);
	/* A busy daemon's calls do not use up the retries. */
	for (int i = 0; i < 200; i++)
		stream->ops->read(stream, &iov, 1);
	assert_in_range(spy.refused, 1, 1 + (clock_now() - began) / (10 * MILLISECOND));
}

static void after_that_the_link_fails_and_the_log_tells_all(void **state)
{
	(void)state;
	connect_with(4, 4096, 4096);
	pair_settle(&pair);
	capture_log();
	spy.refuse_next = UINT64_MAX;
	pair.ends[0].to_write += 1;
	assert_int_equal(pair_run_until_error(&pair, 0), -ENOMEM);
	assert_int_equal(spy.refused, 101);

	const char *text = take_log();

	assert_says(text, "RDMA write of 1 bytes");
	assert_says(text, " of 4 send entries");
	assert_says(text, "max_send_wr");
	assert_says(verbs_stream_failure(pair.ends[0].stream), "after 100 retries");
}

static void a_post_refused_for_another_cause_fails_at_once(void **state)
{
	(void)state;
	connect_plainly();
	spy.error = EINVAL;
	spy.refuse_next = 1;
	pair.ends[0].to_write += 1;
	assert_int_equal(pair_run_until_error(&pair, 0), -EINVAL);
}

static void a_note_that_claims_too_much_fails_the_link(void **state)
{
	(void)state;
	connect_plainly();
	pair_settle(&pair);

	struct verbs_flow *liar = &verbs_stream_of(pair.ends[1].stream)->flow;

	liar->bytes_accepted = liar->posted.bytes += liar->ring + 1;
	liar->peer_bytes_read = liar->bytes_completed = liar->posted.bytes;
	assert_int_equal(pair_run_until_error(&pair, 0), -EPROTO);
	assert_int_equal(pair.ends[0].read, 1);
}

static void a_broken_qp_fails_both_ends_and_a_new_stream_works(void **state)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	(void)state;
	connect_plainly();
	nics[0]->context->ops = spy.real;
	assert_int_equal(nics[1]->api.modify_qp(verbs_stream_of(pair.ends[1].stream)->queue.qp,
						&attr, IBV_QP_STATE),
			 0);
	assert_int_equal(pair_run_until_error(&pair, 1), -ECONNRESET);
	pair.ends[0].to_write += MIB;
	assert_true(pair_run_until_error(&pair, 0) < 0);
	assert_says(verbs_stream_failure(pair.ends[0].stream), nics[0]->name);
	pair_close(&pair);
	device_connect(&pair, nics);
	pair_exchange(&pair, MIB, MIB);
}

int main(int argc, char **argv)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(a_send_queue_of_four_never_overflows),
		TEST(an_odd_send_queue_never_overflows_with_small_frames),
		TEST(only_every_few_requests_are_signalled),
		TEST(ends_with_different_rings_use_the_smaller),
		TEST(small_frames_wait_for_the_peers_receives),
		TEST(the_frames_of_one_turn_share_a_write),
		TEST(posts_refused_anywhere_in_a_chain_are_retried),
		TEST(the_hundredth_retry_may_still_succeed),
		TEST(waiting_to_retry_blocks_nothing),
		TEST(after_that_the_link_fails_and_the_log_tells_all),
		TEST(a_post_refused_for_another_cause_fails_at_once),
		TEST(a_note_that_claims_too_much_fails_the_link),
		TEST(a_broken_qp_fails_both_ends_and_a_new_stream_works),
	};

	if (argc != 2) {
		fputs("usage: flow_test DEVICE\n", stderr);
		return 2;
	}
	device_choose(argv[1], false);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
