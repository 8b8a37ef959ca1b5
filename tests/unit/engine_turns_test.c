/* How one call to transmit shares itself out, on links that always have room. */
#include "engine/peer.h"
#include "engine/qp.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define LINKS 64
#define SEGMENT (64 * KIB)
#define LONG_MESSAGE (4 * MIB)

static struct engine engine;
static struct domain domain = { .protection = &domain };
static struct grant region;
static struct cq cq;
static struct peer peers[LINKS];
static uint32_t qps_made;

static bool take_frame(struct link *link, struct frame *frame, const struct iovec *iov, int count)
{
	(void)link, (void)frame, (void)iov, (void)count;
	return true;
}

static void flush_nothing(struct link *link, bool more_soon)
{
	(void)link, (void)more_soon;
}

static uint32_t not_random(struct engine *unused)
{
	static uint32_t last;

	(void)unused;
	return ++last;
}

static int set_up(void **state)
{
	static const struct engine_host host = { .random = not_random };
	static const struct link_ops ops = { .send = take_frame, .flush = flush_nothing };
	static struct link link = { .ops = &ops };
	static uint8_t memory[LONG_MESSAGE];

	(void)state;
	engine_init(&engine, &host);
	region = (struct grant){ .access = ACCESS_LOCAL_READ,
				 .protection = &domain,
				 .length = sizeof(memory),
				 .memory = (uintptr_t)memory,
				 .start = (uintptr_t)memory };
	cq = (struct cq){ .engine = &engine };
	for (size_t i = 0; i < LINKS; i++) {
		peers[i] = (struct peer){ .link = &link, .segment_size = SEGMENT };
		peer_add(&engine, &peers[i]);
	}
	return keys_add(&engine, &region) || cq_slots_alloc(&cq.slots, NULL, 1);
}

static int tear_down(void **state)
{
	(void)state;
	for (; qps_made; qps_made--) {
		struct qp *qp = table_get(&engine.qps, qps_made);

		qp_detach(qp);
		qp_free(qp);
	}
	for (size_t i = 0; i < LINKS; i++)
		peer_remove(&peers[i]);
	queue_memory_free(&cq.slots.memory);
	engine_finish(&engine);
	return 0;
}

static struct qp *write_on_new_qp(struct peer *peer, uint32_t length)
{
	struct qp_parts parts = { .type = IBV_QPT_RC,
				  .domain = &domain,
				  .send_cq = &cq,
				  .recv_cq = &cq,
				  .cap = { .max_send_wr = 1, .max_send_sge = 1 } };
	struct qp *qp = qp_alloc(&engine, &parts);
	struct ibv_sge sge = { .addr = region.start, .length = length, .lkey = region.key };
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1 };
	struct ibv_send_wr *bad;

	assert_int_equal(qp_attach(qp, ++qps_made), 0);
	qp->state = IBV_QPS_RTS;
	qp->attr.path_mtu = IBV_MTU_4096;
	qp->requester.flow = FLOW_OPEN;
	peer_bind(qp, peer);
	assert_int_equal(qp_post_send(qp, &wr, &bad, false), 0);
	return qp;
}

static void every_link_moves_in_each_call_and_none_moves_everything(void **state)
{
	(void)state;
	for (size_t i = 0; i < LINKS; i++)
		write_on_new_qp(&peers[i], LONG_MESSAGE);
	for (int call = 0; call < 3; call++) {
		engine_transmit(&engine, false);
		for (size_t i = 0; i < LINKS; i++) {
			assert_in_range(peers[i].traffic.bytes_sent, SEGMENT, MIB / 2);
			peers[i].traffic.bytes_sent = 0;
		}
	}
}

static void short_transmit_sends_a_small_message_and_leaves_the_bulk(void **state)
{
	(void)state;
	write_on_new_qp(peers, LONG_MESSAGE);
	engine_transmit_short(&engine, false);
	assert_int_equal(peers->traffic.bytes_sent, SEGMENT);
	write_on_new_qp(peers, 8);
	engine_transmit_short(&engine, false);
	assert_int_equal(peers->traffic.bytes_sent, SEGMENT + 8);
	assert_true(engine_busy(&engine));
}

static void long_turn_lasts_over_several_calls_and_then_passes_on(void **state)
{
	const struct qp *first = write_on_new_qp(peers, LONG_MESSAGE);
	const struct qp *second = write_on_new_qp(peers, LONG_MESSAGE);

	(void)state;
	while (second->sq.next_offset <= SEGMENT)
		engine_transmit(&engine, false);
	assert_int_equal(first->sq.next_offset, SEGMENT + MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			every_link_moves_in_each_call_and_none_moves_everything, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			short_transmit_sends_a_small_message_and_leaves_the_bulk, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(
			long_turn_lasts_over_several_calls_and_then_passes_on, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
