/* The extended interface: ibv_wr_*(), extended CQs, and parent domains. */
#include "fixture/suite.h"

#define USUAL_OPS                                                                                  \
	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE |          \
	 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |                           \
	 IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static struct ibv_qp_ex *qp;

/* Connects a pair, and starts a batch on a. */
static void start_batch(uint64_t ops)
{
	options.send_ops = ops;
	pair_connect();
	qp = made(ibv_qp_to_qp_ex(a->qp));
	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
}

static uint64_t remote(size_t offset)
{
	return (uintptr_t)b->buffer + offset;
}

/* Gives the request its data, and the next request its id. */
static void set_data(size_t offset, uint32_t length)
{
	ibv_wr_set_sge(qp, a->lkey, (uintptr_t)a->buffer + offset, length);
	qp->wr_id++;
}

TEST(batch_runs_every_operation_in_order)
{
	static const enum ibv_wc_opcode opcodes[] = {
		IBV_WC_SEND,	  IBV_WC_SEND,	    IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE,
		IBV_WC_RDMA_READ, IBV_WC_FETCH_ADD, IBV_WC_COMP_SWAP,
	};
	uint64_t words[2];

	start_batch(USUAL_OPS);
	pattern_fill(a->buffer, KIB, 1);
	ibv_wr_send(qp);
	set_data(0, KIB);
	ibv_wr_send_imm(qp, 11);
	set_data(0, KIB);
	ibv_wr_rdma_write(qp, b->rkey, remote(2 * KIB));
	set_data(0, KIB);
	ibv_wr_rdma_write_imm(qp, b->rkey, remote(3 * KIB), 22);
	set_data(0, KIB);
	ibv_wr_rdma_read(qp, b->rkey, remote(0));
	set_data(KIB, 4 * KIB);
	ibv_wr_atomic_fetch_add(qp, b->rkey, remote(8 * KIB), 5);
	set_data(8 * KIB, 8);
	ibv_wr_atomic_cmp_swp(qp, b->rkey, remote(8 * KIB), 5, 9);
	set_data(8 * KIB, 8);
	assert_ok(ibv_wr_complete(qp));

	for (size_t id = 0; id < 3; id++) {
		post_recv(b, .id = id, .offset = id * KIB, .length = KIB);

		struct ibv_wc wc = expect_recv(b, id, IBV_WC_SUCCESS);

		assert_int_equal(wc.wc_flags & IBV_WC_WITH_IMM ? wc.imm_data : 0, 11 * id);
	}
	for (size_t id = 0; id < ARRAY_LEN(opcodes); id++)
		assert_int_equal(expect_send(a, id, IBV_WC_SUCCESS).opcode, opcodes[id]);
	for (size_t i = 1; i <= 4; i++)
		assert_pattern(a->buffer + i * KIB, KIB, 1);
	memcpy(&words[0], a->buffer + 8 * KIB, 8);
	memcpy(&words[1], b->buffer + 8 * KIB, 8);
	assert_int_equal(words[0], 5);
	assert_int_equal(words[1], 9);
}

TEST(batch_takes_lists_and_inline_data)
{
	char text[] = "abcdef";
	const struct ibv_data_buf parts[] = { { text + 4, 2 }, { text, 4 } };

	start_batch(USUAL_OPS);
	memcpy(a->buffer, "012345", 7);

	const struct ibv_sge pieces[] = { { (uintptr_t)a->buffer + 3, 3, a->lkey },
					  { (uintptr_t)a->buffer, 1, a->lkey } };

	qp->wr_flags = 0;
	ibv_wr_rdma_write(qp, b->rkey, remote(0));
	ibv_wr_set_inline_data(qp, text, 3);
	ibv_wr_rdma_write(qp, b->rkey, remote(3));
	ibv_wr_set_inline_data_list(qp, ARRAY_LEN(parts), parts);
	memset(text, 0, sizeof(text));
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, b->rkey, remote(9));
	ibv_wr_set_sge_list(qp, ARRAY_LEN(pieces), pieces);
	assert_ok(ibv_wr_complete(qp));
	expect_send(a, 0, IBV_WC_SUCCESS);
	assert_string_equal((char *)b->buffer, "abcefabcd3450");
}

static void add_writes(uint32_t count)
{
	pattern_fill(a->buffer, 8, 1);
	for (uint32_t i = 0; i < count; i++) {
		ibv_wr_rdma_write(qp, b->rkey, remote(KIB));
		set_data(0, 8);
	}
}

static void expect_nothing_posted(void)
{
	expect_delivery(a);
	assert_untouched(b->buffer + KIB, 8);
}

TEST(aborted_batch_posts_nothing)
{
	start_batch(USUAL_OPS);
	add_writes(3);
	ibv_wr_abort(qp);
	expect_nothing_posted();
}

TEST(batch_with_a_flaw_posts_nothing)
{
	start_batch(USUAL_OPS);
	add_writes(a->cap.max_send_wr + 1);
	assert_int_not_equal(ibv_wr_complete(qp), 0);
	expect_nothing_posted();

	start_batch(USUAL_OPS);
	add_writes(1);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, a->buffer, a->cap.max_inline_data + 1);
	assert_int_not_equal(ibv_wr_complete(qp), 0);
	expect_nothing_posted();
}

TEST(batch_sends_datagrams)
{
	options.type = IBV_QPT_UD;
	start_batch(IBV_QP_EX_WITH_SEND);
	pattern_fill(a->buffer, 100, 1);
	post_recv(b, .length = KIB);
	ibv_wr_send(qp);
	ibv_wr_set_ud_addr(qp, a->ah, b->qpn, QKEY);
	set_data(0, 100);
	assert_ok(ibv_wr_complete(qp));
	expect_recv(b, 0, IBV_WC_SUCCESS);
	assert_pattern(b->buffer + GRH_LEN, 100, 1);
}

TEST(atomic_write_stores_eight_bytes)
{
#ifdef HAVE_ATOMIC_WRITE
	uint8_t value[8];

	start_batch(IBV_QP_EX_WITH_ATOMIC_WRITE);
	pattern_fill(value, sizeof(value), 1);
	ibv_wr_atomic_write(qp, b->rkey, remote(8), value);
	assert_ok(ibv_wr_complete(qp));
	assert_int_equal(expect_send(a, 0, IBV_WC_SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
	assert_pattern(b->buffer + 8, sizeof(value), 1);
	assert_untouched(b->buffer + 16, 8);
#else
	skip();
#endif
}

TEST(operations_that_a_qp_cannot_do_are_refused_at_creation)
{
	a = end_open(near, &options);
	assert_null(ibv_qp_to_qp_ex(a->qp));

	struct ibv_qp_init_attr_ex attr = {
		.send_cq = a->send_cq,
		.recv_cq = a->recv_cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = a->pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ,
	};

	assert_refused(ibv_create_qp_ex(near->context, &attr), EOPNOTSUPP);
	attr.qp_type = IBV_QPT_RC;
	attr.send_ops_flags = IBV_QP_EX_WITH_TSO;
	assert_refused(ibv_create_qp_ex(near->context, &attr), EOPNOTSUPP);
}

/* Connects a pair whose near end has an extended CQ. */
static struct ibv_cq_ex *connect_with_cq(uint64_t fields)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 16, .wc_flags = fields };
	struct ibv_cq_ex *cq = made(ibv_create_cq_ex(near->context, &attr));

	b = end_open(far, &options);
	options.cq = ibv_cq_ex_to_cq(cq);
	a = end_open(near, &options);
	ends_connect(a, b);
	return cq;
}

static void start_polling(struct ibv_cq_ex *cq)
{
	struct ibv_poll_cq_attr attr = { 0 };

	eventually(!ibv_start_poll(cq, &attr));
}

static void close_with_cq(void)
{
	ends_close();
	assert_ok(ibv_destroy_cq(options.cq));
}

TEST(extended_cq_gives_each_field_of_each_completion)
{
	struct ibv_cq_ex *cq = connect_with_cq(IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM |
					       IBV_WC_EX_WITH_QP_NUM);
	struct ibv_poll_cq_attr attr = { 0 };

	assert_int_equal(ibv_start_poll(cq, &attr), ENOENT);
	for (uint32_t id = 1; id <= 3; id++) {
		post_recv(a, .id = id, .length = KIB);
		complete(b, IBV_WC_SUCCESS, .opcode = IBV_WR_SEND_WITH_IMM, .length = 10 * id,
			 .immediate = 100 * id);
	}
	start_polling(cq);
	for (uint32_t id = 1; id <= 3; id++) {
		assert_int_equal(cq->wr_id, id);
		assert_int_equal(cq->status, IBV_WC_SUCCESS);
		assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
		assert_int_equal(ibv_wc_read_byte_len(cq), 10 * id);
		assert_int_equal(ibv_wc_read_imm_data(cq), 100 * id);
		assert_int_equal(ibv_wc_read_qp_num(cq), a->qpn);
		assert_true(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM);
		assert_int_equal(ibv_next_poll(cq), id < 3 ? 0 : ENOENT);
	}
	ibv_end_poll(cq);
	assert_int_equal(ibv_start_poll(cq, &attr), ENOENT);
	close_with_cq();
}

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_ok(ibv_query_rt_values_ex(near->context, &values));
	return (uint64_t)values.raw_clock.tv_sec * 1000000000 + (uint64_t)values.raw_clock.tv_nsec;
}

TEST(timestamp_tells_when_the_request_completed)
{
	struct ibv_cq_ex *cq = connect_with_cq(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);

	post_recv(a, .length = 8);
	sleep_ms(QUIET_MS);

	uint64_t before = device_clock();

	complete(b, IBV_WC_SUCCESS, .opcode = IBV_WR_SEND);

	uint64_t after = device_clock();

	sleep_ms(QUIET_MS);
	start_polling(cq);

	uint64_t stamp = ibv_wc_read_completion_ts(cq);

	ibv_end_poll(cq);
	close_with_cq();
	assert_in_range(stamp, before, after);
}

TEST(parent_domain_shares_the_keys_of_its_protection_domain)
{
	struct ibv_td_init_attr thread_attr = { 0 };
	struct end *plain = end_open(near, &options);
	struct ibv_parent_domain_init_attr attr = {
		.pd = plain->pd,
		.td = made(ibv_alloc_td(near->context, &thread_attr)),
	};

	b = end_open(far, &options);
	options.pd = made(ibv_alloc_parent_domain(near->context, &attr));
	a = end_open(near, &options);
	ends_connect(a, b);
	expect_delivery(a);
	b->peer = plain;
	complete(b, IBV_WC_SUCCESS, .length = 8);
	assert_int_equal(ibv_dealloc_td(attr.td), EBUSY);
	assert_int_equal(ibv_dealloc_pd(options.pd), EBUSY);
	end_destroy_qp(a);
	end_deregister(a);
	assert_ok(ibv_dealloc_pd(options.pd));
	assert_ok(ibv_dealloc_td(attr.td));
}

TEST(gid_queries_agree)
{
	struct ibv_gid_entry table[64];
	ssize_t count = ibv_query_gid_table(near->context, table, ARRAY_LEN(table), 0);

	assert_in_range(count, 2, near->port.gid_tbl_len);
	for (ssize_t i = 0; i < count; i++) {
		struct ibv_gid_entry entry;
		union ibv_gid gid;

		assert_ok(ibv_query_gid_ex(near->context, 1, table[i].gid_index, &entry, 0));
		assert_ok(ibv_query_gid(near->context, 1, (int)entry.gid_index, &gid));
		assert_memory_equal(&entry, &table[i], sizeof(entry));
		assert_memory_equal(&gid, &entry.gid, sizeof(gid));
		assert_int_equal(entry.gid_type,
				 node_is_ethernet(near) ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB);
	}
	assert_int_equal(ibv_query_gid_table(near->context, table, 1, 0), -EINVAL);
	assert_int_equal(
		ibv_query_gid_ex(near->context, 1, (uint32_t)near->port.gid_tbl_len, table, 0),
		EINVAL);
}

TEST(data_is_not_claimed_to_land_in_order)
{
	/* Only a message's last byte is promised to come after the others. */
	a = end_open(near, &options);
	assert_int_equal(ibv_query_qp_data_in_order(a->qp, IBV_WR_RDMA_WRITE, 0), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(batch_runs_every_operation_in_order),
		cmocka_unit_test(batch_takes_lists_and_inline_data),
		cmocka_unit_test(aborted_batch_posts_nothing),
		cmocka_unit_test(batch_with_a_flaw_posts_nothing),
		cmocka_unit_test(batch_sends_datagrams),
		cmocka_unit_test(atomic_write_stores_eight_bytes),
		cmocka_unit_test(operations_that_a_qp_cannot_do_are_refused_at_creation),
		cmocka_unit_test(extended_cq_gives_each_field_of_each_completion),
		cmocka_unit_test(timestamp_tells_when_the_request_completed),
		cmocka_unit_test(parent_domain_shares_the_keys_of_its_protection_domain),
		cmocka_unit_test(gid_queries_agree),
		cmocka_unit_test(data_is_not_claimed_to_land_in_order),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
