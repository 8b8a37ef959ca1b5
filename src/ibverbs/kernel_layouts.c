/* kernel_layouts.c: copies between the kernel's structures and the API's. libfabric and the stock
 * librdmacm import these. */
#include "base/util.h"

#include <infiniband/sa.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_sa.h>
#include <string.h>

/* No installed header declares them. */
void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, const struct ib_uverbs_ah_attr *from);
void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, const struct ib_uverbs_qp_attr *from);
void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to, const struct ib_user_path_rec *from);
void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, const struct ibv_sa_path_rec *from);

/* The fields that have one name on both sides. */
/* clang-format off */
#define ADDRESS_FIELDS(X) \
	X(dlid) X(sl) X(src_path_bits) X(static_rate) X(is_global) X(port_num) \
	X(grh.flow_label) X(grh.sgid_index) X(grh.hop_limit) X(grh.traffic_class)
#define QP_FIELDS(X) \
	X(cur_qp_state) X(path_mtu) X(path_mig_state) X(qkey) X(rq_psn) X(sq_psn) X(dest_qp_num) \
	X(qp_access_flags) X(pkey_index) X(alt_pkey_index) X(en_sqd_async_notify) X(sq_draining) \
	X(max_rd_atomic) X(max_dest_rd_atomic) X(min_rnr_timer) X(port_num) X(timeout) \
	X(retry_cnt) X(rnr_retry) X(alt_port_num) X(alt_timeout)
#define PATH_FIELDS(X) \
	X(dlid) X(slid) X(raw_traffic) X(flow_label) X(hop_limit) X(traffic_class) X(reversible) \
	X(numb_path) X(pkey) X(sl) X(mtu_selector) X(mtu) X(rate_selector) X(rate) \
	X(packet_life_time_selector) X(packet_life_time) X(preference)
/* clang-format on */
#define COPY(field) to->field = from->field;

EXPORT void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, const struct ib_uverbs_ah_attr *from)
{
	memcpy(&to->grh.dgid, from->grh.dgid, sizeof(to->grh.dgid));
	ADDRESS_FIELDS(COPY)
}

/* Leaves qp_state alone: callers set it first, to say which move they ask about. */
EXPORT void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, const struct ib_uverbs_qp_attr *from)
{
	to->cap = (struct ibv_qp_cap){ from->max_send_wr, from->max_recv_wr, from->max_send_sge,
				       from->max_recv_sge, from->max_inline_data };
	ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
	ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
	QP_FIELDS(COPY)
}

EXPORT void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to,
					const struct ib_user_path_rec *from)
{
	memcpy(&to->dgid, from->dgid, sizeof(to->dgid));
	memcpy(&to->sgid, from->sgid, sizeof(to->sgid));
	PATH_FIELDS(COPY)
}

EXPORT void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to,
				      const struct ibv_sa_path_rec *from)
{
	memcpy(to->dgid, &from->dgid, sizeof(to->dgid));
	memcpy(to->sgid, &from->sgid, sizeof(to->sgid));
	PATH_FIELDS(COPY)
}
