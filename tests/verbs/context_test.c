/* An object belongs to the context that it was made on, even beside another of the same device. */
#include "fixture/suite.h"

TEST(objects_of_another_context_are_refused)
{
	pair_open();

	struct ibv_context *other = made(ibv_open_device(near->context->device));
	struct ibv_pd *pd = made(ibv_alloc_pd(other));
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC,
					 .send_cq = a->send_cq,
					 .recv_cq = a->recv_cq,
					 .cap = { 1, 1, 1, 1, 0 } };

	assert_null(ibv_create_qp(pd, &init));
	assert_null(ibv_create_cq(other, 1, NULL, a->channel, 0));
	assert_ok(ibv_dealloc_pd(pd));
	assert_ok(ibv_close_device(other));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(objects_of_another_context_are_refused),
	};

	return suite_run(tests, ARRAY_LEN(tests), argc, argv);
}
