/* Sends one message on a reliable QP to a QP number that no host has, and prints the completion's
 * status. Usage: send_to LID */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *require(void *object, const char *what)
{
	if (object)
		return object;
	perror(what);
	_exit(EXIT_FAILURE);
}

static int connect_qp(struct ibv_qp *qp, uint16_t lid)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR,
				   .path_mtu = IBV_MTU_1024,
				   .dest_qp_num = 2,
				   .ah_attr = { .dlid = lid, .port_num = 1 } };
	struct ibv_qp_attr rts = { .qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7 };

	return ibv_modify_qp(qp, &init,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				     IBV_QP_ACCESS_FLAGS) ||
	       ibv_modify_qp(qp, &rtr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER) ||
	       ibv_modify_qp(qp, &rts,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return EXIT_FAILURE;

	struct ibv_device **devices = require(ibv_get_device_list(NULL), "devices");
	struct ibv_context *context = require(ibv_open_device(devices[0]), "open");
	struct ibv_pd *pd = require(ibv_alloc_pd(context), "pd");
	struct ibv_cq *cq = require(ibv_create_cq(context, 2, NULL, NULL, 0), "cq");
	struct ibv_qp_init_attr wanted = { .send_cq = cq,
					   .recv_cq = cq,
					   .qp_type = IBV_QPT_RC,
					   .cap = { .max_send_wr = 1, .max_recv_wr = 1 } };
	struct ibv_qp *qp = require(ibv_create_qp(pd, &wanted), "qp");
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *refused;
	struct ibv_wc completion;

	ibv_free_device_list(devices);
	if (connect_qp(qp, (uint16_t)strtoul(argv[1], NULL, 0)) ||
	    ibv_post_send(qp, &request, &refused))
		return EXIT_FAILURE;
	while (!ibv_poll_cq(cq, 1, &completion))
		usleep(1000);
	puts(ibv_wc_status_str(completion.status));
	return ibv_destroy_qp(qp) || ibv_destroy_cq(cq) || ibv_dealloc_pd(pd) ||
	       ibv_close_device(context);
}
