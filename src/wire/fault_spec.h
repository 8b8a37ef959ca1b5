/* fault_spec.h: the faults that the `fault` setting asks for. The command checks them, and both
 * libraries act on them. */
#ifndef WIRE_FAULT_SPEC_H
#define WIRE_FAULT_SPEC_H

#include <stdbool.h>
#include <stdint.h>

/* clang-format off */
#define FAULT_VERBS(X) \
	X(open_device) X(query_device) X(query_port) X(alloc_pd) X(dealloc_pd) X(reg_mr) \
	X(rereg_mr) X(dereg_mr) X(alloc_mw) X(create_comp_channel) X(create_cq) X(resize_cq) \
	X(destroy_cq) X(create_srq) X(destroy_srq) X(create_qp) X(modify_qp) X(destroy_qp) \
	X(create_ah) X(attach_mcast) X(post_send) X(post_recv) X(post_srq_recv) X(poll_cq) \
	X(req_notify_cq)
/* clang-format on */

#define FAULT_VERB_CONSTANT(name) VERB_##name,

enum fault_verb {
	FAULT_VERBS(FAULT_VERB_CONSTANT) VERB_COUNT
};

#define FAULT_FAILURES_MAX 32
#define FAULT_OUTAGES_MAX 16
#define FAULT_CERTAIN (UINT64_C(1) << 32)

struct verb_failure {
	enum fault_verb verb;
	uint64_t call; /* counted from 1; 0 for every call */
	int error;
};

struct outage {
	uint64_t from;
	uint64_t to;
};

/* Times are in nanoseconds, chances out of FAULT_CERTAIN. Zero means no such fault. */
struct fault_spec {
	struct verb_failure failures[FAULT_FAILURES_MAX];
	unsigned failure_count;
	struct outage outages[FAULT_OUTAGES_MAX];
	unsigned outage_count;
	uint64_t failing_request; /* counted from 1 */
	uint64_t rnr_chance;
	uint64_t drop_chance;
	uint64_t delay;
	uint64_t bits_per_second;
	uint64_t disconnect_after;
};

/* text is specifications joined by commas. Returns 0, or -EINVAL after logging the cause. */
int fault_spec_parse(const char *text, struct fault_spec *spec);
const char *fault_verb_name(enum fault_verb verb);

#endif
