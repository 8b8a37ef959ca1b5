/* endpoint.h: the first RDMA device, with one CQ and one registered buffer, on the public verbs.
 * Every call ends the program with a message if it fails. */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include <infiniband/verbs.h>

#define ENDPOINT_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint64_t *words; /* the buffer: zeroed and resident */
	struct ibv_port_attr port;
};

/* What a peer needs to connect to a QP and to write to its endpoint's buffer. */
struct qp_address {
	uint64_t buffer;
	uint32_t rkey;
	uint32_t qpn;
	uint64_t lid;
};

/* offset and remote_offset count bytes into the two buffers. */
struct transfer {
	enum ibv_wr_opcode opcode;
	size_t offset;
	size_t remote_offset;
	uint32_t len;
	uint32_t immediate;
};

/* Also starts an alarm, which bounds every later wait. */
void endpoint_open(struct endpoint *endpoint, size_t buffer_len, uint32_t cq_depth);
/* An RC QP in INIT whose queues each hold depth requests, all signalled. */
struct ibv_qp *endpoint_create_qp(struct endpoint *endpoint, uint32_t depth,
				  struct qp_address *address);
/* Takes the QP to RTS. */
void endpoint_connect(struct endpoint *endpoint, struct ibv_qp *qp, const struct qp_address *peer);

void endpoint_post(struct endpoint *endpoint, struct ibv_qp *qp, const struct qp_address *peer,
		   struct transfer transfer);
void endpoint_post_receive(struct endpoint *endpoint, struct ibv_qp *qp, size_t offset,
			   uint32_t len);
/* Polls until the next completion, which must be a success. */
struct ibv_wc endpoint_wait(struct endpoint *endpoint);

#endif
