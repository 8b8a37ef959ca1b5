/* The verbs of src/ibverbs/recent.c, called through the newest headers, whose layouts it copies. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#define SIZE 8192u
#define IOVA 0x10000u
#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

#define assert_refused(call, error) (assert_null(call), assert_int_equal(errno, error))

static struct ibv_context *context;
static struct ibv_pd *pd;
static char memory[SIZE];

static int open_device(void **state)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	(void)state;
	context = devices && *devices ? ibv_open_device(*devices) : NULL;
	pd = context ? ibv_alloc_pd(context) : NULL;
	ibv_free_device_list(devices);
	return pd ? 0 : -1;
}

/* Whether the region has that address as a device sees it. Only an on-demand region can be asked.
 */
static int covers(const struct ibv_mr *mr, uint64_t address)
{
	struct ibv_sge byte = { .addr = address, .length = 1, .lkey = mr->lkey };

	return !ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			      &byte, 1);
}

static void expect_region(struct ibv_mr *mr, const void *address, size_t length, uint64_t iova)
{
	assert_non_null(mr);
	assert_ptr_equal(mr->addr, address);
	assert_int_equal(mr->length, length);
	assert_true(covers(mr, iova));
	assert_false(covers(mr, iova + length));
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

static void extended_registration_reads_each_field(void **state)
{
	struct ibv_mr_init_attr attr = { .length = SIZE,
					 .access = WRITABLE | IBV_ACCESS_ON_DEMAND,
					 .comp_mask = IBV_REG_MR_MASK_ADDR,
					 .iova = IOVA,
					 .addr = memory };

	(void)state;
	expect_region(ibv_reg_mr_ex(pd, &attr), memory, SIZE, (uintptr_t)memory);
	attr.comp_mask |= IBV_REG_MR_MASK_IOVA;
	expect_region(ibv_reg_mr_ex(pd, &attr), memory, SIZE, IOVA);
}

static void extended_registration_takes_only_addresses(void **state)
{
	struct ibv_mr_init_attr attr = { .length = SIZE, .addr = memory };

	(void)state;
	assert_refused(ibv_reg_mr_ex(pd, &attr), EINVAL);
	attr.comp_mask = IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET;
	assert_refused(ibv_reg_mr_ex(pd, &attr), EOPNOTSUPP);
	attr.comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_DMAH;
	assert_refused(ibv_reg_mr_ex(pd, &attr), EOPNOTSUPP);
}

static void a_buffer_registers_within_its_bounds_and_domain(void **state)
{
	const int access = WRITABLE | IBV_ACCESS_ON_DEMAND;
	struct ibv_pd *other = ibv_alloc_pd(context);
	struct ibv_buf *buffer;
	char *bytes = ibv_alloc_buf(pd, SIZE, &buffer);
	struct ibv_mr_init_attr attr = { .length = SIZE,
					 .access = access,
					 .comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_BUF,
					 .addr = bytes,
					 .buf = buffer };

	(void)state;
	assert_non_null(bytes);
	assert_int_equal((uintptr_t)bytes % (unsigned)getpagesize(), 0);
	expect_region(ibv_reg_mr_ex(pd, &attr), bytes, SIZE, (uintptr_t)bytes);
	expect_region(ibv_reg_buf_mr(pd, buffer, bytes + 1, SIZE - 1, access), bytes + 1, SIZE - 1,
		      (uintptr_t)bytes + 1);
	assert_refused(ibv_reg_buf_mr(pd, buffer, bytes + 1, SIZE, access), EINVAL);
	assert_refused(ibv_reg_buf_mr(pd, buffer, memory, 1, access), EINVAL);
	assert_refused(ibv_reg_buf_mr(other, buffer, bytes, SIZE, access), EINVAL);
	ibv_free_buf(buffer);
	assert_refused(ibv_alloc_buf(pd, 0, &buffer), EINVAL);
	assert_int_equal(ibv_dealloc_pd(other), 0);
}

static void port_speed_is_in_hundreds_of_megabits(void **state)
{
	uint64_t speed = 0;

	(void)state;
	assert_int_equal(ibv_query_port_speed(context, 1, &speed), 0);
	assert_int_equal(speed, 1000);
	assert_int_equal(ibv_query_port_speed(context, 2, &speed), EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(extended_registration_reads_each_field),
		cmocka_unit_test(extended_registration_takes_only_addresses),
		cmocka_unit_test(a_buffer_registers_within_its_bounds_and_domain),
		cmocka_unit_test(port_speed_is_in_hundreds_of_megabits),
	};

	return cmocka_run_group_tests(tests, open_device, NULL);
}
