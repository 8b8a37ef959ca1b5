/* names.c: the text for enumerations. It is rdma-core's, since scripts search for it. */
#include "base/util.h"

#include <infiniband/verbs.h>

/* Private to rdma-core, whose vendor libraries call it. */
const char *ibv_wr_opcode_str(enum ibv_wr_opcode opcode);

/* Each table is in the order of its enumeration, and may go past what older headers define. */
static const char *const node_types[] = {
	NULL,
	"InfiniBand channel adapter",
	"InfiniBand switch",
	"InfiniBand router",
	"iWARP NIC",
	"usNIC",
	"usNIC UDP",
	"unspecified",
};

static const char *const port_states[] = {
	"no state change (NOP)", "down", "init", "armed", "active", "active defer",
};

static const char *const event_types[] = {
	"CQ error",
	"local work queue catastrophic error",
	"invalid request local work queue error",
	"local access violation work queue error",
	"communication established",
	"send queue drained",
	"path migrated",
	"path migration request error",
	"local catastrophic error",
	"port active",
	"port error",
	"LID change",
	"P_Key change",
	"SM change",
	"SRQ catastrophic error",
	"SRQ limit reached",
	"last WQE reached",
	"client reregistration",
	"GID table change",
	"WQ fatal",
	"Device link speed change",
};

static const char *const statuses[] = {
	"success",
	"local length error",
	"local QP operation error",
	"local EE context operation error",
	"local protection error",
	"Work Request Flushed Error",
	"memory management operation error",
	"bad response error",
	"local access error",
	"remote invalid request error",
	"remote access error",
	"remote operation error",
	"transport retry counter exceeded",
	"RNR retry counter exceeded",
	"local RDD violation error",
	"remote invalid RD request",
	"aborted error",
	"invalid EE context number",
	"invalid EE context state",
	"fatal error",
	"response timeout error",
	"general error",
	"TM error",
	"TM software rendezvous",
};

static const char *const opcodes[] = {
	"rdma-write",
	"rdma-write-with-imm",
	"send",
	"send-with-imm",
	"rdma-read",
	"atomic-cmp-and-swp",
	"atomic-fetch-and-add",
	"local-inv",
	"bind-mw",
	"send-with-inv",
	"tso",
	"driver1",
	NULL,
	NULL,
	"flush",
	"atomic-write",
};

static const char *name_in(const char *const *names, size_t count, unsigned value)
{
	return value < count && names[value] ? names[value] : "unknown";
}

EXPORT const char *ibv_node_type_str(enum ibv_node_type node_type)
{
	return name_in(node_types, ARRAY_LEN(node_types), node_type);
}

EXPORT const char *ibv_port_state_str(enum ibv_port_state port_state)
{
	return name_in(port_states, ARRAY_LEN(port_states), port_state);
}

EXPORT const char *ibv_event_type_str(enum ibv_event_type event)
{
	return name_in(event_types, ARRAY_LEN(event_types), event);
}

EXPORT const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	return name_in(statuses, ARRAY_LEN(statuses), status);
}

EXPORT const char *ibv_wr_opcode_str(enum ibv_wr_opcode opcode)
{
	return name_in(opcodes, ARRAY_LEN(opcodes), opcode);
}
