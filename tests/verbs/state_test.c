/* The QP state machine: its moves, their masks, and what each state lets a program do. */
#include "fixture/suite.h"

static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

/* A new QP in that state, whose peer exists. */
static void open_in(enum ibv_qp_type type, enum ibv_qp_state state)
{
	options.type = type;
	pair_open();
	end_bring_up(a, state > IBV_QPS_RTS ? IBV_QPS_RTS : state);
	if (state > IBV_QPS_RTS)
		end_enter(a, state);
	assert_int_equal(end_state(a), state);
}

static void expect_refused(struct move move)
{
	enum ibv_qp_state before = end_state(a);
	int error = end_modify(a, move);

	if (error != EINVAL)
		fail_msg("type %d, state %d to %d, mask %#x: error %d", a->options.type, before,
			 move.attr.qp_state, move.mask, error);
	assert_int_equal(end_state(a), before);
}

static struct ibv_qp_attr query(struct ibv_qp_init_attr *init_attr)
{
	struct ibv_qp_init_attr ignored;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(a->qp, &attr, (IBV_QP_DEST_QPN << 1) - 1,
			       init_attr ? init_attr : &ignored));
	return attr;
}

TEST(move_without_a_required_attribute_is_refused)
{
	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		open_in(types[i], IBV_QPS_RESET);
		for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
			for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
				struct move move = end_move(a, to);

				if (!(move.mask & bit))
					continue;
				move.mask &= ~bit;
				expect_refused(move);
			}
			end_enter(a, to);
			assert_int_equal(a->qp->state, to);
		}
	}
}

/* Table 91 of the specification, and the alternate path, which a device need not have. */
static int optional_mask(enum ibv_qp_type type, enum ibv_qp_state to)
{
	int rights = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;

	if (to == IBV_QPS_RTR)
		return rights | IBV_QP_PKEY_INDEX;
	if (to == IBV_QPS_RTS)
		return rights | IBV_QP_CUR_STATE | (type == IBV_QPT_RC ? IBV_QP_MIN_RNR_TIMER : 0);
	return 0;
}

TEST(move_takes_its_optional_attributes_and_no_others)
{
	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		open_in(types[i], IBV_QPS_RESET);
		for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
			struct move whole = end_move(a, to);

			whole.mask |= optional_mask(types[i], to);
			whole.attr.cur_qp_state = to - 1;
			for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
				struct move move = whole;

				move.mask |= bit & ~(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
				if (move.mask != whole.mask)
					expect_refused(move);
			}
			assert_ok(end_modify(a, whole));
		}
	}
}

TEST(moves_that_skip_or_go_back_are_refused)
{
	static const enum ibv_qp_state illegal[][2] = {
		{ IBV_QPS_RESET, IBV_QPS_RTR }, { IBV_QPS_RESET, IBV_QPS_RTS },
		{ IBV_QPS_RESET, IBV_QPS_SQD }, { IBV_QPS_INIT, IBV_QPS_RTS },
		{ IBV_QPS_INIT, IBV_QPS_SQD },	{ IBV_QPS_RTR, IBV_QPS_INIT },
		{ IBV_QPS_RTR, IBV_QPS_RTR },	{ IBV_QPS_RTR, IBV_QPS_SQD },
		{ IBV_QPS_RTS, IBV_QPS_INIT },	{ IBV_QPS_RTS, IBV_QPS_RTR },
		{ IBV_QPS_RTS, IBV_QPS_SQE },	{ IBV_QPS_ERR, IBV_QPS_INIT },
		{ IBV_QPS_ERR, IBV_QPS_RTR },	{ IBV_QPS_ERR, IBV_QPS_RTS },
		{ IBV_QPS_ERR, IBV_QPS_SQD },
	};

	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		for (size_t j = 0; j < ARRAY_LEN(illegal); j++) {
			open_in(types[i], illegal[j][0]);

			struct move move = end_move(a, illegal[j][1]);

			expect_refused(move);
			move.mask = IBV_QP_STATE;
			expect_refused(move);
		}
	}
}

TEST(every_state_can_fail_and_be_reset)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
						    IBV_QPS_SQD, IBV_QPS_ERR };

	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		for (size_t j = 0; j < ARRAY_LEN(states); j++) {
			open_in(types[i], states[j]);
			end_enter(a, IBV_QPS_ERR);
			assert_int_equal(end_state(a), IBV_QPS_ERR);
			open_in(types[i], states[j]);
			end_enter(a, IBV_QPS_RESET);
			ends_connect(a, b);
			expect_delivery(a);
		}
	}
}

#define expect_refused_with(to, field, value)                                                      \
	do {                                                                                       \
		struct move move = end_move(a, to);                                                \
		move.attr.field = (value);                                                         \
		expect_refused(move);                                                              \
	} while (0)

TEST(attributes_beyond_the_device_are_refused)
{
	struct ibv_device_attr device;

	assert_ok(ibv_query_device(near->context, &device));
	options.global = true;
	open_in(IBV_QPT_RC, IBV_QPS_RESET);
	expect_refused_with(IBV_QPS_INIT, port_num, 0);
	expect_refused_with(IBV_QPS_INIT, port_num, device.phys_port_cnt + 1);
	end_enter(a, IBV_QPS_INIT);
	expect_refused_with(IBV_QPS_RTR, path_mtu, IBV_MTU_4096 + 1);
	expect_refused_with(IBV_QPS_RTR, ah_attr.port_num, device.phys_port_cnt + 1);
	end_enter(a, IBV_QPS_RTR);
	expect_refused_with(IBV_QPS_RTS, timeout, 32);
	expect_refused_with(IBV_QPS_RTS, max_rd_atomic, device.max_qp_init_rd_atom + 1);
	end_enter(a, IBV_QPS_RTS);
}

TEST(indexes_beyond_their_tables_are_refused)
{
	struct ibv_device_attr device;

	assert_ok(ibv_query_device(near->context, &device));
	options.global = true;
	open_in(IBV_QPT_RC, IBV_QPS_RESET);
	expect_refused_with(IBV_QPS_INIT, pkey_index, near->port.pkey_tbl_len);
	end_enter(a, IBV_QPS_INIT);
	expect_refused_with(IBV_QPS_RTR, ah_attr.grh.sgid_index, near->port.gid_tbl_len);
	expect_refused_with(IBV_QPS_RTR, max_dest_rd_atomic, device.max_qp_rd_atom + 1);
}

TEST(only_ethernet_demands_a_grh)
{
	int expected = node_is_ethernet(near) ? EINVAL : 0;

	open_in(IBV_QPT_RC, IBV_QPS_INIT);

	struct move move = end_move(a, IBV_QPS_RTR);

	move.attr.ah_attr.is_global = 0;
	assert_int_equal(end_modify(a, move), expected);
	a->ah = ibv_create_ah(a->pd, &move.attr.ah_attr);
	assert_int_equal(a->ah ? 0 : errno, expected);
}

TEST(query_returns_what_was_set)
{
	struct ibv_qp_init_attr init_attr;

	options.global = true;
	options.signal_all = true;
	options.rnr_retry = 5;
	open_in(IBV_QPT_RC, IBV_QPS_RTS);

	struct ibv_qp_attr attr = query(&init_attr);

	assert_int_equal(attr.path_mtu, options.mtu);
	assert_int_equal(attr.dest_qp_num, b->qpn);
	assert_int_equal(attr.sq_psn, options.psn);
	assert_int_equal(attr.rq_psn, options.psn);
	assert_int_equal(attr.qp_access_flags & ACCESS_REMOTE, options.qp_access);
	assert_int_equal(attr.timeout, options.timeout);
	assert_int_equal(attr.retry_cnt, options.retry_cnt);
	assert_int_equal(attr.rnr_retry, options.rnr_retry);
	assert_int_equal(attr.min_rnr_timer, options.min_rnr_timer);
	assert_int_equal(attr.max_rd_atomic, options.rd_atomic);
	assert_int_equal(attr.max_dest_rd_atomic, options.rd_atomic);
	assert_int_equal(attr.port_num, 1);
	assert_memory_equal(&attr.ah_attr.grh.dgid, &far->gid, sizeof(far->gid));
	assert_int_equal(attr.cap.max_send_wr, a->cap.max_send_wr);
	assert_int_equal(init_attr.cap.max_recv_wr, a->cap.max_recv_wr);
	assert_int_equal(init_attr.qp_type, IBV_QPT_RC);
	assert_ptr_equal(init_attr.send_cq, a->send_cq);
	assert_ptr_equal(init_attr.recv_cq, a->recv_cq);
	assert_ptr_equal(init_attr.qp_context, a);
	assert_true(init_attr.sq_sig_all);
}

TEST(refused_move_changes_no_attribute)
{
	open_in(IBV_QPT_RC, IBV_QPS_RTR);

	struct move move = end_move(a, IBV_QPS_RTS);

	move.mask |= IBV_QP_MIN_RNR_TIMER;
	move.attr.min_rnr_timer++;
	move.attr.max_rd_atomic = UINT8_MAX;
	expect_refused(move);
	assert_int_equal(query(NULL).min_rnr_timer, options.min_rnr_timer);
}

TEST(rights_can_be_withdrawn_in_rts)
{
	pair_connect();
	complete(a, IBV_WC_SUCCESS, .length = 8);
	assert_ok(end_modify(b, (struct move){ .mask = IBV_QP_ACCESS_FLAGS }));
	complete(a, IBV_WC_REM_INV_REQ_ERR, .length = 8);
}

TEST(send_is_refused_before_rts)
{
	for (enum ibv_qp_state from = IBV_QPS_RESET; from < IBV_QPS_RTS; from++) {
		open_in(IBV_QPT_RC, from);
		assert_int_equal(try_send(a, .opcode = IBV_WR_SEND), EINVAL);
	}
}

TEST(receive_is_refused_in_reset)
{
	open_in(IBV_QPT_RC, IBV_QPS_RESET);
	assert_int_equal(try_recv(a, .length = 8), EINVAL);
}

TEST(first_message_in_rtr_establishes_the_connection)
{
	open_in(IBV_QPT_RC, IBV_QPS_RTR);
	end_bring_up(b, IBV_QPS_RTS);
	expect_no_event(near, IBV_EVENT_COMM_EST, a->qp);
	expect_delivery(b);
	expect_event(near, IBV_EVENT_COMM_EST, a->qp);
	expect_delivery(b);
	expect_no_event(near, IBV_EVENT_COMM_EST, a->qp);
}

TEST(error_state_flushes_both_queues_in_order)
{
	pair_connect();
	for (uint64_t id = 0; id < options.depth; id++) {
		post_recv(a, .id = id, .length = 8);
		post_send(a, .id = id, .opcode = IBV_WR_SEND, .unsignalled = id % 2);
	}
	end_enter(a, IBV_QPS_ERR);
	for (uint64_t id = 0; id < options.depth; id++) {
		assert_int_equal(expect_recv(a, id, IBV_WC_WR_FLUSH_ERR).qp_num, a->qpn);
		assert_int_equal(expect_send(a, id, IBV_WC_WR_FLUSH_ERR).qp_num, a->qpn);
	}
	expect_no_send(a);
}

TEST(send_posted_in_the_error_state_flushes)
{
	open_in(IBV_QPT_RC, IBV_QPS_ERR);
	complete(a, IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WR_SEND, .unsignalled = true);
}

TEST(receive_posted_in_the_error_state_flushes)
{
	open_in(IBV_QPT_RC, IBV_QPS_ERR);
	post_recv(a, .id = 1, .length = 8);
	expect_recv(a, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(reset_discards_requests_without_completing_them)
{
	pair_connect();
	post_recv(a, .id = 1, .length = 8);
	post_send(a, .id = 2, .opcode = IBV_WR_SEND);
	end_enter(a, IBV_QPS_RESET);
	end_enter(b, IBV_QPS_RESET);
	expect_no_send(a);
	ends_connect(a, b);
	expect_delivery(b);
	expect_delivery(a);
}

TEST(reset_and_destroy_remove_only_their_own_completions)
{
	struct end *ends[3];

	options.cq = made(ibv_create_cq(near->context, 16, NULL, NULL, 0));
	for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
		ends[i] = end_open(near, &options);
		end_enter(ends[i], IBV_QPS_INIT);
		post_recv(ends[i], .id = i);
		end_enter(ends[i], IBV_QPS_ERR);
	}
	end_enter(ends[0], IBV_QPS_RESET);
	end_destroy_qp(ends[2]);
	expect_recv(ends[1], 1, IBV_WC_WR_FLUSH_ERR);
	expect_no_recv(ends[1]);
	ends_close();
	assert_ok(ibv_destroy_cq(options.cq));
}

TEST(drain_finishes_what_has_begun_and_holds_the_rest)
{
	struct move drain = { .attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 },
			      .mask = IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY };

	pair_connect();
	expect_delivery(a);
	post_send(a, .id = 1, .opcode = IBV_WR_SEND);
	expect_no_send(a);
	assert_ok(end_modify(a, drain));
	post_send(a, .id = 2, .length = 8);
	assert_true(query(NULL).sq_draining);
	expect_no_event(near, IBV_EVENT_SQ_DRAINED, a->qp);

	post_recv(b, .id = 1);
	expect_event(near, IBV_EVENT_SQ_DRAINED, a->qp);
	expect_send(a, 1, IBV_WC_SUCCESS);
	assert_false(query(NULL).sq_draining);
	expect_delivery(b);
	expect_no_send(a);

	assert_ok(
		end_modify(a, (struct move){ .attr.qp_state = IBV_QPS_RTS, .mask = IBV_QP_STATE }));
	expect_send(a, 2, IBV_WC_SUCCESS);
}

TEST(drain_raises_no_event_unless_asked)
{
	open_in(IBV_QPT_RC, IBV_QPS_SQD);
	expect_no_event(near, IBV_EVENT_SQ_DRAINED, a->qp);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(move_without_a_required_attribute_is_refused),
		cmocka_unit_test(move_takes_its_optional_attributes_and_no_others),
		cmocka_unit_test(moves_that_skip_or_go_back_are_refused),
		cmocka_unit_test(every_state_can_fail_and_be_reset),
		cmocka_unit_test(attributes_beyond_the_device_are_refused),
		cmocka_unit_test(indexes_beyond_their_tables_are_refused),
		cmocka_unit_test(only_ethernet_demands_a_grh),
		cmocka_unit_test(query_returns_what_was_set),
		cmocka_unit_test(refused_move_changes_no_attribute),
		cmocka_unit_test(rights_can_be_withdrawn_in_rts),
		cmocka_unit_test(send_is_refused_before_rts),
		cmocka_unit_test(receive_is_refused_in_reset),
		cmocka_unit_test(first_message_in_rtr_establishes_the_connection),
		cmocka_unit_test(error_state_flushes_both_queues_in_order),
		cmocka_unit_test(send_posted_in_the_error_state_flushes),
		cmocka_unit_test(receive_posted_in_the_error_state_flushes),
		cmocka_unit_test(reset_discards_requests_without_completing_them),
		cmocka_unit_test(reset_and_destroy_remove_only_their_own_completions),
		cmocka_unit_test(drain_finishes_what_has_begun_and_holds_the_rest),
		cmocka_unit_test(drain_raises_no_event_unless_asked),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
