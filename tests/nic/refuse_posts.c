/* Preloaded into a daemon, makes its NIC refuse posts. With REFUSE_POSTS="TAKEN REFUSED ERRNO", the
 * device takes that many calls, refuses that many, and so on for ever. */
#include "base/util.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ibv_context *(*real_open_device)(struct ibv_device *device);
static int (*real_post_send)(struct ibv_qp *qp, struct ibv_send_wr *request,
			     struct ibv_send_wr **bad);
static unsigned long taken;
static unsigned long refused;
static int error;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	static unsigned long calls;
	unsigned long place = calls++ % (taken + refused);

	if (place < taken)
		return real_post_send(qp, request, bad);
	if (place == taken)
		fputs("refusing posts\n", stderr);
	*bad = request;
	return error;
}

static struct ibv_context *open_device(struct ibv_device *device)
{
	struct ibv_context *context = real_open_device(device);
	char *plan = getenv("REFUSE_POSTS");

	if (context && plan) {
		taken = strtoul(plan, &plan, 10);
		refused = strtoul(plan, &plan, 10);
		error = (int)strtol(plan, &plan, 10);
		real_post_send = context->ops.post_send;
		context->ops.post_send = post_send;
	}
	return context;
}

/* The daemon asks the library itself for each verb, so a preloaded verb would not be found. */
EXPORT void *dlvsym(void *handle, const char *name, const char *version)
{
	__typeof__(dlvsym) *real_dlvsym = (__typeof__(dlvsym) *)dlsym(RTLD_NEXT, "dlvsym");
	void *symbol = real_dlvsym(handle, name, version);

	if (strcmp(name, "ibv_open_device") != 0)
		return symbol;
	real_open_device = (__typeof__(real_open_device))symbol;
	return (void *)open_device;
}
