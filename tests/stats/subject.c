/* A program whose counters are known. It does each step that its arguments name on QPs of its own.
 * A failed step ends it with status 1. */
#include "base/util.h"

#include <infiniband/verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEPTH 16
#define MESSAGE_LEN 100
#define QP_MAX 10000
#define QKEY 7
#define FOR_EVER 7

#define REQUIRE(condition) require(condition, #condition)

static struct ibv_context *context;
static struct ibv_pd *domain;
static struct ibv_cq *cq;
static struct ibv_mr *region;
static struct ibv_qp *qps[QP_MAX];
static size_t qp_count;
static uint16_t lid;
static uint8_t memory[4096];

static void require(bool holds, const char *condition)
{
	if (holds)
		return;
	fprintf(stderr, "failed: %s\n", condition);
	_exit(1);
}

static struct ibv_qp *create(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = type,
					 .sq_sig_all = 1 };
	struct ibv_qp *qp = ibv_create_qp(domain, &init);

	REQUIRE(qp && qp_count < QP_MAX);
	return qps[qp_count++] = qp;
}

static void move(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	REQUIRE(!ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static void connect_to(struct ibv_qp *qp, uint32_t dest_qpn)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = dest_qpn,
				    .ah_attr = { .dlid = lid, .port_num = 1 },
				    .min_rnr_timer = 1,
				    .rnr_retry = FOR_EVER };

	move(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move(qp, &attr, IBV_QPS_RTR,
	     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move(qp, &attr, IBV_QPS_RTS,
	     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		     IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Returns the sender, with that many receives posted at the other. */
static struct ibv_qp *pair(int receives)
{
	struct ibv_qp *sender = create(IBV_QPT_RC);
	struct ibv_qp *receiver = create(IBV_QPT_RC);
	struct ibv_sge range = { (uintptr_t)memory, sizeof(memory), region->lkey };
	struct ibv_recv_wr receive = { .sg_list = &range, .num_sge = 1 };
	struct ibv_recv_wr *refused;

	connect_to(sender, receiver->qp_num);
	connect_to(receiver, sender->qp_num);
	while (receives--)
		REQUIRE(!ibv_post_recv(receiver, &receive, &refused));
	return sender;
}

static void post(struct ibv_qp *qp, struct ibv_send_wr request)
{
	struct ibv_sge range = { (uintptr_t)memory, MESSAGE_LEN, region->lkey };
	struct ibv_send_wr *refused;

	request.sg_list = &range;
	request.num_sge = 1;
	REQUIRE(!ibv_post_send(qp, &request, &refused));
}

static void await(enum ibv_wc_status status)
{
	struct ibv_wc completion;

	while (!ibv_poll_cq(cq, 1, &completion))
		usleep(100);
	REQUIRE(completion.status == status);
}

/* Three sends into five receives. */
static void exchange(void)
{
	struct ibv_qp *sender = pair(5);

	for (int i = 0; i < 3; i++) {
		post(sender, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
		await(IBV_WC_SUCCESS);
		await(IBV_WC_SUCCESS);
	}
}

static void leave_unpolled(void)
{
	post(pair(1), (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void starve(void)
{
	post(pair(0), (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void write_with_bad_key(void)
{
	post(pair(0), (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE });
	await(IBV_WC_REM_ACCESS_ERR);
}

static void send_to_unready(void)
{
	struct ibv_qp *sender = create(IBV_QPT_RC);

	connect_to(sender, create(IBV_QPT_RC)->qp_num);
	post(sender, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void lose_datagram(void)
{
	struct ibv_qp *qp = create(IBV_QPT_UD);
	struct ibv_qp_attr attr = { .port_num = 1, .qkey = QKEY };
	struct ibv_ah *self =
		ibv_create_ah(domain, &(struct ibv_ah_attr){ .dlid = lid, .port_num = 1 });

	REQUIRE(self);
	move(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	move(qp, &attr, IBV_QPS_RTR, 0);
	move(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	post(qp,
	     (struct ibv_send_wr){ .opcode = IBV_WR_SEND, .wr.ud = { self, qp->qp_num, QKEY } });
	await(IBV_WC_SUCCESS);
	REQUIRE(!ibv_destroy_ah(self));
}

static void create_many(void)
{
	while (qp_count < QP_MAX)
		create(IBV_QPT_RC);
}

/* A message each 10 ms at most, for ever. */
static void trickle(void)
{
	struct ibv_qp *sender = pair(0);

	for (;; usleep(10000)) {
		post(sender, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
						   .wr.rdma = { (uintptr_t)memory + MESSAGE_LEN,
								region->rkey } });
		await(IBV_WC_SUCCESS);
	}
}

static void destroy_qps(void)
{
	while (qp_count)
		REQUIRE(!ibv_destroy_qp(qps[--qp_count]));
}

static void close_device(void)
{
	destroy_qps();
	REQUIRE(!ibv_dereg_mr(region) && !ibv_destroy_cq(cq) && !ibv_dealloc_pd(domain));
	REQUIRE(!ibv_close_device(context));
}

/* Until SIGUSR1. */
static void rest(void)
{
	sigset_t awaited;
	int received;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &awaited, NULL);
	puts("resting");
	fflush(stdout);
	sigwait(&awaited, &received);
}

static const struct step {
	const char *name;
	void (*run)(void);
} steps[] = {
	{ "exchange", exchange },
	{ "unpolled", leave_unpolled },
	{ "starve", starve },
	{ "bad-key", write_with_bad_key },
	{ "unready", send_to_unready },
	{ "drop", lose_datagram },
	{ "many", create_many },
	{ "trickle", trickle },
	{ "destroy", destroy_qps },
	{ "close", close_device },
	{ "rest", rest },
};

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_port_attr port;

	REQUIRE(devices && devices[0]);
	context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	REQUIRE(context && !ibv_query_port(context, 1, &port));
	lid = port.lid;
	domain = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 4 * DEPTH, NULL, NULL, 0);
	REQUIRE(domain && cq);
	region = ibv_reg_mr(domain, memory, sizeof(memory),
			    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	REQUIRE(region);
}

int main(int argc, char **argv)
{
	open_device();
	for (int i = 1; i < argc; i++) {
		size_t step = 0;

		while (step < ARRAY_LEN(steps) - 1 && strcmp(steps[step].name, argv[i]))
			step++;
		REQUIRE(!strcmp(steps[step].name, argv[i]));
		steps[step].run();
	}
	return 0;
}
