#include "cli/doctor_ends.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/installation.h"

#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LEN (TRANSFER_MIB * MIB)
#define POLL_PAUSE (100 * MICROSECOND)

/* clang-format off */
#define CALLS(X) \
	X(rdma_create_ep) X(rdma_destroy_ep) X(rdma_listen) X(rdma_get_request) X(rdma_accept) \
	X(rdma_connect) X(ibv_reg_mr) X(ibv_dereg_mr) X(ibv_wc_status_str)
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define FIND(name) *(void **)&api.name = find(library, #name);
/* clang-format on */

/* The command is not linked with the libraries, since the daemon must see the real ones. */
static struct {
	CALLS(DECLARE)
} api;

struct meeting {
	struct sockaddr_storage address;
	uint32_t key;
};

/* Both ends are forks of one process, so this has one address in both. */
static struct {
	uint8_t written[LEN];
	uint8_t copy[LEN]; /* read back at the initiator, and received at the target */
} memory;

static _Noreturn void give_up(const char *action, const char *cause)
{
	log_error("cannot %s: %s", action, cause);
	_exit(EXIT_FAILURE);
}

/* For calls that leave their cause in errno. */
static void require(bool done, const char *action)
{
	if (!done)
		give_up(action, strerror(errno));
}

static void *find(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	if (!symbol)
		give_up("find a function", dlerror());
	return symbol;
}

void end_load(const char *folder)
{
	char path[PATH_MAX + SETTING_NAME_MAX];
	void *library = NULL;

	/* The last needs the first, so its handle finds the functions of both. */
	for (size_t i = 0; i < PRELOAD_COUNT; i++) {
		snprintf(path, sizeof(path), "%s/%s", folder, preload_names[i]);
		library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
		if (!library)
			give_up("load a library", dlerror());
	}
	CALLS(FIND)
}

static uint8_t pattern(size_t offset)
{
	return (uint8_t)(offset % 251 + 1);
}

static void check(const uint8_t *bytes, const char *action)
{
	for (size_t i = 0; i < LEN; i++) {
		if (bytes[i] != pattern(i))
			give_up(action, "the bytes that arrived differ");
	}
}

static struct rdma_cm_id *create_endpoint(struct sockaddr_storage *address, bool passive)
{
	socklen_t len = address->ss_family == AF_INET ? sizeof(struct sockaddr_in)
						      : sizeof(struct sockaddr_in6);
	struct rdma_addrinfo info = { .ai_family = address->ss_family,
				      .ai_qp_type = IBV_QPT_RC,
				      .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_cm_id *id;

	if (passive) {
		info.ai_flags = RAI_PASSIVE;
		info.ai_src_addr = (struct sockaddr *)address;
		info.ai_src_len = len;
	} else {
		info.ai_dst_addr = (struct sockaddr *)address;
		info.ai_dst_len = len;
	}
	require(!api.rdma_create_ep(&id, &info, NULL, &attr), "create an endpoint");
	return id;
}

static struct ibv_mr *register_memory(struct ibv_pd *domain)
{
	struct ibv_mr *region = (api.ibv_reg_mr)(domain, &memory, sizeof(memory),
						 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
							 IBV_ACCESS_REMOTE_READ);

	require(region, "register memory");
	return region;
}

/* The process's alarm bounds the wait. */
static void await(struct ibv_cq *cq, const char *action)
{
	struct timespec pause = clock_timespec(POLL_PAUSE);
	struct ibv_wc completion;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &completion)))
		nanosleep(&pause, NULL);
	if (count < 0 || completion.status)
		give_up(action,
			count < 0 ? "polling failed" : api.ibv_wc_status_str(completion.status));
}

static struct ibv_sge range_of(const struct ibv_mr *region, const uint8_t *bytes)
{
	return (struct ibv_sge){ .addr = (uintptr_t)bytes, .length = LEN, .lkey = region->lkey };
}

void end_be_target(const struct address *host, int meeting)
{
	struct meeting place = { 0 };
	struct rdma_cm_id *id;

	address_to_sockaddr(host, 0, &place.address);

	struct rdma_cm_id *listener = create_endpoint(&place.address, true);

	require(!api.rdma_listen(listener, 1), "listen");
	place.address = listener->route.addr.src_storage;
	require(write(meeting, &place, sizeof(place)) == sizeof(place), "write to a pipe");
	require(!api.rdma_get_request(listener, &id), "take a connection request");

	struct ibv_mr *region = register_memory(id->pd);
	struct ibv_sge range = range_of(region, memory.copy);
	struct ibv_recv_wr receive = { .sg_list = &range, .num_sge = 1 };
	struct ibv_recv_wr *refused;

	errno = ibv_post_recv(id->qp, &receive, &refused);
	require(!errno, "post a receive");
	require(!api.rdma_accept(id, NULL), "accept the connection");
	place.key = region->rkey;
	require(write(meeting, &place, sizeof(place)) == sizeof(place), "write to a pipe");
	await(id->recv_cq, "receive");
	check(memory.written, "write");
	check(memory.copy, "send");
	api.ibv_dereg_mr(region);
	api.rdma_destroy_ep(id);
	api.rdma_destroy_ep(listener);
}

static void hear_from_target(int meeting, struct meeting *place)
{
	/* The target has failed, and has said why. */
	if (read(meeting, place, sizeof(*place)) != sizeof(*place))
		_exit(EXIT_FAILURE);
}

static void perform(const struct rdma_cm_id *id, enum ibv_wr_opcode opcode, struct ibv_sge range,
		    uint32_t key, const char *action)
{
	struct ibv_send_wr request = {
		.sg_list = &range,
		.num_sge = 1,
		.opcode = opcode,
		.wr.rdma = { .remote_addr = (uintptr_t)memory.written, .rkey = key },
	};
	struct ibv_send_wr *refused;

	errno = ibv_post_send(id->qp, &request, &refused);
	require(!errno, action);
	await(id->send_cq, action);
}

void end_be_initiator(const struct address *host, int meeting)
{
	struct meeting place;

	(void)host;
	hear_from_target(meeting, &place);

	struct rdma_cm_id *id = create_endpoint(&place.address, false);
	struct ibv_mr *region = register_memory(id->pd);

	require(!api.rdma_connect(id, NULL), "connect");
	hear_from_target(meeting, &place);
	for (size_t i = 0; i < LEN; i++)
		memory.written[i] = pattern(i);
	perform(id, IBV_WR_RDMA_WRITE, range_of(region, memory.written), place.key, "write");
	perform(id, IBV_WR_RDMA_READ, range_of(region, memory.copy), place.key, "read");
	check(memory.copy, "read");
	perform(id, IBV_WR_SEND, range_of(region, memory.copy), 0, "send");
	api.ibv_dereg_mr(region);
	api.rdma_destroy_ep(id);
}
