#include "engine/datagram.h"

#include "engine/receiver.h"
#include "engine/route.h"

#include <inttypes.h>
#include <stdlib.h>

#define ROCE_PACKET_IPV6 1
#define ROCE_PACKET_IPV4 2

struct attachment {
	struct list node;
	struct qp *qp;
	uint8_t gid[GID_LEN];
};

static uint16_t own_lid(const struct engine *engine)
{
	return engine->link_layer == LINK_LAYER_INFINIBAND ? address_lid(&engine->self) : 0;
}

void datagram_address(const struct qp *qp, const struct request *request, struct outgoing *out)
{
	const struct path *path = &request_extra(&qp->sq, request)->path;
	struct mapping *payload = &out->payload;

	out->frame.dest_qpn = request->target;
	out->frame.ack_psn = 0;
	out->frame.code = path->service_level;
	out->frame.address = own_lid(qp->engine);
	if (!path->global)
		return;
	path_write_grh(qp->engine, path, request->length, out->grh);
	memmove(payload->iov + 1, payload->iov, (size_t)payload->count++ * sizeof(*payload->iov));
	payload->iov[0] = (struct iovec){ .iov_base = out->grh, .iov_len = FRAME_GRH_LEN };
	out->frame.flags |= FRAME_GRH;
	out->frame.length += FRAME_GRH_LEN;
}

static COLD void fail_receive(struct qp *qp, enum ibv_wc_status status)
{
	qp->counters.errors++;
	receiver_fail(qp, status);
	qp_fail(qp);
}

/* RoCE has no service level. Adapters report the kind of packet in its place, and UCX relies on
 * that to find the destination in the header. */
static uint8_t service_level(const struct engine *engine, const struct frame *frame)
{
	if (engine->link_layer != LINK_LAYER_ETHERNET)
		return frame->code & SERVICE_LEVEL_MASK;
	return address_is_ipv4(&engine->self) ? ROCE_PACKET_IPV4 : ROCE_PACKET_IPV6;
}

/* The first 40 bytes of every receive are the GRH's, whether or not one came. */
static void fill_receive(struct qp *qp, const struct frame *frame, const uint8_t *payload)
{
	const struct receive *receive = qp->responder.receive;
	struct accessor who = receiver_accessor(qp);
	bool has_grh = frame->flags & FRAME_GRH;
	uint32_t byte_len = FRAME_GRH_LEN + frame->total;
	struct mapping mapping;

	if (unlikely(byte_len > receive->length)) {
		explain_qp(qp, LOG_LEVEL_WARN,
			   "a datagram of %u bytes, and 40 for its GRH, does not fit the receive "
			   "with wr_id %" PRIu64 ", which has %u",
			   frame->total, receive->wr_id, receive->length);
		fail_receive(qp, IBV_WC_LOC_LEN_ERR);
		return;
	}
	if (unlikely(!transfer_map(&mapping, &who, receive->sge, has_grh ? 0 : FRAME_GRH_LEN,
				   frame->length, IBV_ACCESS_LOCAL_WRITE) ||
		     !transfer_store(qp->engine, &mapping, payload, true))) {
		receiver_explain_fault(qp, &mapping);
		fail_receive(qp, IBV_WC_LOC_PROT_ERR);
		return;
	}

	struct ibv_wc *wc = receiver_prepare(qp, frame);

	wc->byte_len = byte_len;
	wc->slid = (uint16_t)frame->address;
	wc->sl = service_level(qp->engine, frame);
	if (has_grh)
		wc->wc_flags |= IBV_WC_GRH;
	qp->counters.traffic.messages_received++;
	qp->counters.traffic.bytes_received += frame->total;
	receiver_complete(qp, frame->flags & FRAME_SOLICITED);
}

static bool deliver(struct qp *qp, struct peer *peer, const struct frame *frame,
		    const uint8_t *payload)
{
	if (unlikely(!qp || qp->type != IBV_QPT_UD || !qp_receives(qp)))
		return true;
	if (unlikely(frame->key != qp->attr.qkey)) {
		qp->engine->qkey_violations++;
		qp->counters.drops++;
		explain_qp(qp, LOG_LEVEL_INFO,
			   "dropped a datagram from qp 0x%06x: its Q_Key is 0x%x, and ours 0x%x",
			   frame->src_qpn, frame->key, qp->attr.qkey);
		return true;
	}
	if (unlikely(!receiver_claim(qp, qp->rq)))
		return receiver_starved(qp, peer);
	if (peer)
		route_learn(peer, frame->src_qpn);
	fill_receive(qp, frame, payload);
	return true;
}

bool datagram_receive(struct qp *qp, struct peer *peer, const struct frame *frame,
		      const uint8_t *payload)
{
	bool taken = deliver(qp, peer, frame, payload);

	if (taken && peer)
		peer_end_pause(peer);
	return taken;
}

/* Either may be NULL, for any. */
static struct attachment *find_attachment(const struct engine *engine, const struct qp *qp,
					  const uint8_t *gid)
{
	list_for_each(node, &engine->attachments) {
		struct attachment *attachment = container_of(node, struct attachment, node);

		if ((!qp || attachment->qp == qp) &&
		    (!gid || !memcmp(attachment->gid, gid, GID_LEN)))
			return attachment;
	}
	return NULL;
}

const uint8_t *group_any_of(const struct qp *qp)
{
	const struct attachment *attachment = find_attachment(qp->engine, qp, NULL);

	return attachment ? attachment->gid : NULL;
}

bool group_has_members(const struct engine *engine, const uint8_t gid[GID_LEN])
{
	return find_attachment(engine, NULL, gid);
}

int group_attach(struct qp *qp, const uint8_t gid[GID_LEN])
{
	struct engine *engine = qp->engine;

	if (find_attachment(engine, qp, gid))
		return 0;

	struct attachment *attachment = engine->attachment_count < DEVICE_MAX_GROUP_ATTACHMENTS
						? malloc(sizeof(*attachment))
						: NULL;

	if (!attachment)
		return -ENOMEM;
	attachment->qp = qp;
	memcpy(attachment->gid, gid, GID_LEN);
	list_append(&engine->attachments, &attachment->node);
	engine->attachment_count++;
	qp->attachments++;
	return 0;
}

int group_detach(struct qp *qp, const uint8_t gid[GID_LEN])
{
	struct attachment *attachment = find_attachment(qp->engine, qp, gid);

	if (!attachment)
		return -EINVAL;
	list_remove(&attachment->node);
	free(attachment);
	qp->engine->attachment_count--;
	qp->attachments--;
	return 0;
}

void group_receive(struct engine *engine, const uint8_t gid[GID_LEN], const uint8_t *bytes,
		   size_t len)
{
	struct frame frame;

	if (len < FRAME_HEADER_LEN || frame_decode(bytes, &frame) || frame.op != FRAME_DATAGRAM ||
	    frame.length != len - FRAME_HEADER_LEN || frame.dest_qpn != QPN_MULTICAST)
		return;
	list_for_each(node, &engine->attachments) {
		const struct attachment *member = container_of(node, struct attachment, node);

		if (!memcmp(member->gid, gid, GID_LEN))
			deliver(member->qp, NULL, &frame, bytes + FRAME_HEADER_LEN);
	}
}
