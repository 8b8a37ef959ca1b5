/* datagram.h: what is particular to UD: addressing, delivery and multicast groups. */
#ifndef ENGINE_DATAGRAM_H
#define ENGINE_DATAGRAM_H

#include "engine/qp.h"
#include "engine/transfer.h"

struct outgoing {
	struct frame frame;
	struct mapping payload; /* its length leaves the GRH out */
	uint8_t grh[FRAME_GRH_LEN];
};

/* Adds the destination, and the GRH if the request's path has one. */
void datagram_address(const struct qp *qp, const struct request *request, struct outgoing *out);
/* As frame_sink's receive. qp and peer may be NULL. */
bool datagram_receive(struct qp *qp, struct peer *peer, const struct frame *frame,
		      const uint8_t *payload);

/* Returns 0 or -errno. Attaching twice is the same as once. */
int group_attach(struct qp *qp, const uint8_t gid[GID_LEN]);
int group_detach(struct qp *qp, const uint8_t gid[GID_LEN]);
/* The GID of one of the QP's groups, good until it detaches, or NULL. */
const uint8_t *group_any_of(const struct qp *qp);
bool group_has_members(const struct engine *engine, const uint8_t gid[GID_LEN]);
/* Delivers an encoded frame to the group's members, unless it is malformed. */
void group_receive(struct engine *engine, const uint8_t gid[GID_LEN], const uint8_t *bytes,
		   size_t len);

#endif
