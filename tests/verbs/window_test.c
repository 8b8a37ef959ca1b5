/* Memory windows. b reaches a's memory, which has no remote rights of its own, through one. */
#include "fixture/suite.h"

#define WINDOW_START KIB
#define WINDOW_LEN (2 * KIB)
#define THROUGH(key) .rkey = (key), .remote_offset = WINDOW_START

static const enum ibv_mw_type types[] = { IBV_MW_TYPE_1, IBV_MW_TYPE_2 };
static struct ibv_mw *window;

static void open_window(enum ibv_mw_type type, int region_access)
{
	options.access = region_access;
	pair_connect();
	window = made(ibv_alloc_mw(a->pd, type));
}

static struct ibv_mw_bind_info usual_range(void)
{
	return (struct ibv_mw_bind_info){ .mr = a->mr,
					  .addr = (uintptr_t)a->buffer + WINDOW_START,
					  .length = WINDOW_LEN,
					  .mw_access_flags = IBV_ACCESS_REMOTE_WRITE };
}

/* Returns the new key. */
static uint32_t bind_window(struct ibv_mw_bind_info range, enum ibv_wc_status status)
{
	if (window->type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = range };

		assert_ok(ibv_bind_mw(a->qp, window, &bind));
	} else {
		struct request request;

		request_build(&request, a, &(struct work){ .opcode = IBV_WR_BIND_MW });
		request.wr.bind_mw.mw = window;
		request.wr.bind_mw.rkey = ibv_inc_rkey(window->rkey);
		request.wr.bind_mw.bind_info = range;
		assert_ok(request_post(&request, a));
		window->rkey = request.wr.bind_mw.rkey;
	}

	struct ibv_wc wc = expect_send(a, 0, status);

	if (status == IBV_WC_SUCCESS)
		assert_int_equal(wc.opcode, IBV_WC_BIND_MW);
	return window->rkey;
}

static uint32_t open_and_bind(enum ibv_mw_type type)
{
	open_window(type, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	uint32_t key = bind_window(usual_range(), IBV_WC_SUCCESS);

	pattern_fill(b->buffer, WINDOW_LEN, 1);
	complete(b, IBV_WC_SUCCESS, .length = WINDOW_LEN, THROUGH(key));
	assert_pattern(a->buffer + WINDOW_START, WINDOW_LEN, 1);
	return key;
}

static void expect_shut(uint32_t key)
{
	complete(b, IBV_WC_REM_ACCESS_ERR, .length = 8, THROUGH(key));
	assert_ok(ibv_dealloc_mw(window));
}

static void expect_outside(struct work work)
{
	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		work.rkey = open_and_bind(types[i]);
		assert_ok(end_post_send(b, work));
		expect_send(b, 0, IBV_WC_REM_ACCESS_ERR);
		assert_ok(ibv_dealloc_mw(window));
	}
}

TEST(window_grants_its_range_alone)
{
	expect_outside((struct work){ .length = WINDOW_LEN + 1, .remote_offset = WINDOW_START });
	expect_outside((struct work){ .length = 8, .remote_offset = WINDOW_START - 1 });
}

TEST(window_grants_its_rights_alone)
{
	expect_outside((struct work){ .opcode = IBV_WR_RDMA_READ, .length = 8, THROUGH(0) });
}

TEST(bound_window_holds_its_region_until_it_is_freed)
{
	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		uint32_t key = open_and_bind(types[i]);

		assert_int_not_equal(ibv_dereg_mr(a->mr), 0);
		assert_ok(ibv_dealloc_mw(window));
		complete(b, IBV_WC_REM_ACCESS_ERR, .length = 8, THROUGH(key));
	}
}

TEST(bind_beyond_what_the_region_allows_is_a_bind_error)
{
	static const int accesses[] = { IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_MW_BIND,
					IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND };

	for (size_t i = 0; i < ARRAY_LEN(accesses); i++) {
		open_window(IBV_MW_TYPE_2, accesses[i]);

		struct ibv_mw_bind_info range = usual_range();

		if (i == ARRAY_LEN(accesses) - 1)
			range.length = options.size;
		bind_window(range, IBV_WC_MW_BIND_ERR);
		assert_ok(ibv_dealloc_mw(window));
	}
}

TEST(binding_a_type_1_window_again_revokes_its_old_key)
{
	uint32_t old = open_and_bind(IBV_MW_TYPE_1);
	uint32_t key = bind_window(usual_range(), IBV_WC_SUCCESS);

	complete(b, IBV_WC_SUCCESS, .length = 8, THROUGH(key));
	expect_shut(old);
}

TEST(empty_bind_shuts_a_type_1_window)
{
	uint32_t key = open_and_bind(IBV_MW_TYPE_1);
	struct ibv_mw_bind_info range = usual_range();

	range.length = 0;
	bind_window(range, IBV_WC_SUCCESS);
	expect_shut(key);
}

TEST(type_2_window_must_be_invalidated_before_another_bind)
{
	uint32_t key = open_and_bind(IBV_MW_TYPE_2);
	struct ibv_wc wc =
		complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_LOCAL_INV, .immediate = key);

	assert_int_equal(wc.opcode, IBV_WC_LOCAL_INV);
	key = bind_window(usual_range(), IBV_WC_SUCCESS);
	complete(b, IBV_WC_SUCCESS, .length = 8, THROUGH(key));
	bind_window(usual_range(), IBV_WC_MW_BIND_ERR);
	assert_ok(ibv_dealloc_mw(window));
}

TEST(local_invalidation_shuts_a_window)
{
	uint32_t key = open_and_bind(IBV_MW_TYPE_2);

	complete(a, IBV_WC_SUCCESS, .opcode = IBV_WR_LOCAL_INV, .immediate = key);
	expect_shut(key);
}

TEST(send_with_invalidate_shuts_a_window_and_says_so)
{
	uint32_t key = open_and_bind(IBV_MW_TYPE_2);

	post_recv(a, .length = 8);
	complete(b, IBV_WC_SUCCESS, .opcode = IBV_WR_SEND_WITH_INV, .length = 8, .immediate = key);

	struct ibv_wc wc = expect_recv(a, 0, IBV_WC_SUCCESS);

	assert_int_equal(wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, key);
	expect_shut(key);
}

TEST(only_a_type_1_window_is_open_to_other_qps_of_its_domain)
{
	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		uint32_t key = open_and_bind(types[i]);
		struct options same_domain = options;

		same_domain.pd = a->pd;
		b = end_open(far, &options);
		ends_connect(end_open(near, &same_domain), b);
		b->peer = a;
		complete(b, types[i] == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR,
			 .length = 8, THROUGH(key));
		assert_ok(ibv_dealloc_mw(window));
	}
}

TEST(zero_based_window_is_addressed_by_offset)
{
	open_window(IBV_MW_TYPE_2, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	struct ibv_mw_bind_info range = usual_range();

	range.mw_access_flags |= IBV_ACCESS_ZERO_BASED;

	uint32_t key = bind_window(range, IBV_WC_SUCCESS);

	pattern_fill(b->buffer, 8, 1);
	complete(b, IBV_WC_SUCCESS, .length = 8, .rkey = key,
		 .remote_offset = 16 - (uintptr_t)a->buffer);
	assert_pattern(a->buffer + WINDOW_START + 16, 8, 1);
	expect_shut(key);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(window_grants_its_range_alone),
		cmocka_unit_test(window_grants_its_rights_alone),
		cmocka_unit_test(bound_window_holds_its_region_until_it_is_freed),
		cmocka_unit_test(bind_beyond_what_the_region_allows_is_a_bind_error),
		cmocka_unit_test(binding_a_type_1_window_again_revokes_its_old_key),
		cmocka_unit_test(empty_bind_shuts_a_type_1_window),
		cmocka_unit_test(type_2_window_must_be_invalidated_before_another_bind),
		cmocka_unit_test(local_invalidation_shuts_a_window),
		cmocka_unit_test(send_with_invalidate_shuts_a_window_and_says_so),
		cmocka_unit_test(only_a_type_1_window_is_open_to_other_qps_of_its_domain),
		cmocka_unit_test(zero_based_window_is_addressed_by_offset),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
