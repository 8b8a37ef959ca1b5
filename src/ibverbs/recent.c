/* recent.c: verbs that are newer than the oldest headers we build with, in terms of older ones.
 * They take their exported names from asm labels, so that they cannot clash with newer headers. */
#include "base/util.h"
#include "engine/limits.h"
#include "wire/identity.h"

#include <errno.h>
#include <infiniband/verbs.h>

#define SPEED_UNITS_PER_GBPS 10

enum region_field {
	REGION_IOVA = 1 << 0,
	REGION_ADDRESS = 1 << 1,
};

/* The start of struct ibv_mr_init_attr. The rest describes DMA buffers. */
struct region_request {
	size_t length;
	int access;
	uint64_t fields;
	uint64_t iova;
	void *address;
};

struct ibv_mr *register_extended(struct ibv_pd *pd,
				 const struct region_request *request) __asm__("ibv_reg_mr_ex");
int query_port_speed(struct ibv_context *context, uint32_t port,
		     uint64_t *speed) __asm__("ibv_query_port_speed");

EXPORT struct ibv_mr *register_extended(struct ibv_pd *pd, const struct region_request *request)
{
	if (request->fields & ~(uint64_t)(REGION_IOVA | REGION_ADDRESS)) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	if (!(request->fields & REGION_ADDRESS)) {
		errno = EINVAL;
		return NULL;
	}

	uint64_t iova = request->fields & REGION_IOVA ? request->iova : (uintptr_t)request->address;

	return ibv_reg_mr_iova2(pd, request->address, request->length, iova,
				(unsigned)request->access);
}

EXPORT int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
	(void)context;
	if (port != DEVICE_PORT)
		return EINVAL;
	*speed = DEVICE_RATE_GBPS * SPEED_UNITS_PER_GBPS;
	return 0;
}
