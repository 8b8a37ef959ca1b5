/* flow.h: one direction of a connection, as the model sees it. */
#ifndef SIM_FLOW_H
#define SIM_FLOW_H

#include "sim.h"

#define FLOW_REQUESTS_MAX 256
#define FLOW_DEPTH 16
#define FLOW_SGES 3
#define ARENA_LEN (6 * MIB)

struct modelled {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	const uint8_t *source;
	uint8_t *landing;
	uint64_t counter_before; /* of an atomic */
	bool signaled;
	bool bad_key;
	bool verified;
};

struct flow {
	struct qp *qp; /* the requester's, or NULL */
	struct process *process;
	struct flow *reverse;
	bool *doomed; /* errors are to be expected on this connection */
	bool failed;  /* and one has come */
	uint64_t *counter;
	uint64_t counter_model;
	struct modelled requests[FLOW_REQUESTS_MAX];
	uint32_t posted;
	uint32_t completed;
	/* These two index requests too, skipping those that take no receive. */
	uint32_t receives_posted;
	uint32_t received;
	uint32_t receives_outstanding;
};

/* Every process registers the one arena. */
uint8_t *arena_reset(void);
void arena_check(void);

/* Forgets the requests of an earlier connection, whose bytes may never change again. */
void flow_restart(struct flow *flow);
/* Both QPs have been reset or destroyed. */
void flow_seal(struct flow *flow);
void flow_post_request(struct flow *flow, bool may_be_bad);
/* These two act at the other end. The first returns whether a receive was due and has been posted.
 */
bool flow_post_receive(struct flow *flow);
void flow_received(struct flow *flow, const struct ibv_wc *wc);
void flow_completed(struct flow *flow, const struct ibv_wc *wc);
/* Makes sure that a completion will tell of every request. Returns whether all have completed. */
bool flow_wind_down(struct flow *flow);
/* A message's first byte lands only after all earlier messages, and its bytes in order. */
void flow_check_order(const struct flow *flow);

#define RECEIVE_ID (UINT64_C(1) << 32)

#endif
