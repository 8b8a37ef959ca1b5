#include "flow.h"

#include "network.h"

#include <inttypes.h>
#include <stdalign.h>

/* The arena starts with bytes to send, none of them 0 or POISON. Landings follow. */
#define SOURCE_LEN (256 * KIB)
#define LONGEST (200 * KIB)
#define POISON 0xff
#define COUNTERS_MAX 256

static alignas(CACHE_LINE) uint8_t arena[ARENA_LEN];
static size_t arena_used;
static size_t counters_used;
#define LANDINGS_START (SOURCE_LEN + COUNTERS_MAX * sizeof(uint64_t))

uint8_t *arena_reset(void)
{
	if (!arena_used) {
		for (uint32_t i = 0; i < SOURCE_LEN; i++)
			arena[i] = (uint8_t)(1 + (i * 2654435761u >> 16) % (POISON - 1));
		arena_used = LANDINGS_START;
	}
	memset(arena + SOURCE_LEN, 0, arena_used - SOURCE_LEN);
	arena_used = LANDINGS_START;
	counters_used = 0;
	return arena;
}

static bool is_all(const uint8_t *bytes, size_t len, uint8_t value)
{
	return !len || (bytes[0] == value && !memcmp(bytes, bytes + 1, len - 1));
}

void arena_check(void)
{
	REQUIRE(is_all(arena + LANDINGS_START, arena_used - LANDINGS_START, POISON),
		"memory has changed after its request had completed, or its QP had been reset");
}

/* A poisoned byte or more lies between landings. */
static uint8_t *arena_take(uint32_t length)
{
	size_t gap = 1 + sim_below(8);
	uint8_t *bytes = arena + arena_used;

	if (arena_used + gap + length > ARENA_LEN)
		return NULL;
	memset(bytes, POISON, gap);
	arena_used += gap + length;
	return bytes + gap;
}

static bool is_atomic(const struct modelled *request)
{
	return request->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool pushes(const struct modelled *request)
{
	return request->opcode < IBV_WR_RDMA_READ;
}

static bool takes_receive(const struct modelled *request)
{
	return pushes(request) && request->opcode != IBV_WR_RDMA_WRITE;
}

void flow_restart(struct flow *flow)
{
	REQUIRE(counters_used < COUNTERS_MAX, "too many connections");
	flow->counter = (uint64_t *)(void *)(arena + SOURCE_LEN) + counters_used++;
	flow->counter_model = 0;
	flow->failed = false;
	flow->posted = 0;
	flow->completed = 0;
	flow->receives_posted = 0;
	flow->received = 0;
	flow->receives_outstanding = 0;
}

static void verify(struct modelled *request)
{
	const void *expected =
		is_atomic(request) ? (void *)&request->counter_before : request->source;

	REQUIRE(request->verified || !memcmp(request->landing, expected, request->length),
		"a request with opcode %d and %u bytes has completed with the wrong data",
		request->opcode, request->length);
	if (!request->verified)
		memset(request->landing, POISON, request->length);
	request->verified = true;
}

void flow_check_order(const struct flow *flow)
{
	bool gap = false;

	for (uint32_t i = flow->completed; i < flow->posted; i++) {
		const struct modelled *request = &flow->requests[i];

		if (!pushes(request) || !request->length || request->verified)
			continue;
		REQUIRE(!gap || !request->landing[0], "request %u has overtaken an earlier one", i);
		if (!request->landing[request->length - 1])
			gap = true;
		else
			REQUIRE(!memcmp(request->landing, request->source, request->length),
				"the last byte of request %u has landed before the rest", i);
	}
}

void flow_seal(struct flow *flow)
{
	flow_check_order(flow);
	REQUIRE(*flow->counter <= flow->counter_model, "an atomic has run twice");
	for (uint32_t i = 0; i < flow->posted; i++) {
		struct modelled *request = &flow->requests[i];

		REQUIRE(!request->bad_key || request->verified ||
				is_all(request->landing, request->length, 0),
			"a request with a bad key has landed");
		if (!request->verified)
			memset(request->landing, POISON, request->length);
		request->verified = true;
	}
}

static uint32_t random_length(void)
{
	static const uint32_t bounds[] = { 1, 16, 16, 300, 300, 300, 5000, 9000, 40000, LONGEST };

	return sim_below(bounds[sim_below(ARRAY_LEN(bounds))]);
}

static int scatter(const struct process *process, const uint8_t *bytes, uint32_t length,
		   struct ibv_sge sge[FLOW_SGES])
{
	int count = 1 + (int)sim_below(FLOW_SGES);

	for (int i = 0; i < count; i++) {
		uint32_t part = i == count - 1 ? length : sim_below(length + 1);

		sge[i] = (struct ibv_sge){ (uintptr_t)bytes, part, process->region.key };
		bytes += part;
		length -= part;
	}
	return count;
}

static void post(struct flow *flow, struct modelled *request)
{
	struct ibv_sge sge[FLOW_SGES];
	uint32_t rkey = flow->reverse->process->region.key ^ request->bad_key;
	struct ibv_send_wr wr = {
		.wr_id = flow->posted,
		.opcode = request->opcode,
		.imm_data = flow->posted,
		.sg_list = sge,
		.num_sge =
			scatter(flow->process, pushes(request) ? request->source : request->landing,
				request->length, sge),
		.send_flags = (request->signaled ? IBV_SEND_SIGNALED : 0) |
			      (sim_one_in(10) ? IBV_SEND_FENCE : 0) |
			      (request->length <= 32 && sim_one_in(2) ? IBV_SEND_INLINE : 0),
		.wr.rdma = { (uintptr_t)(pushes(request) ? request->landing : request->source),
			     rkey },
	};
	struct ibv_send_wr *bad;

	if (is_atomic(request)) {
		bool swaps = request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

		request->counter_before = flow->counter_model++;
		wr.wr.atomic.remote_addr = (uintptr_t)flow->counter;
		wr.wr.atomic.compare_add = swaps ? request->counter_before : 1;
		wr.wr.atomic.swap = flow->counter_model;
		wr.wr.atomic.rkey = rkey;
	}
	sim_trace("qp 0x%06x posts request %u: opcode %d, %u bytes%s", flow->qp->number,
		  flow->posted, request->opcode, request->length,
		  request->bad_key ? ", bad key" : "");
	flow->posted++;
	REQUIRE(!qp_post_send(flow->qp, &wr, &bad, false), "a post within max_send_wr has failed");
	/* In a run of posts, the library sends only the short turns, or nothing yet. */
	uint32_t haste = sim_below(4);

	if (haste > 1)
		engine_transmit(&flow->process->engine, false);
	else if (haste)
		engine_transmit_short(&flow->process->engine, false);
}

void flow_post_request(struct flow *flow, bool may_be_bad)
{
	struct modelled *request = &flow->requests[flow->posted];
	uint32_t outstanding = flow->posted - flow->completed;

	/* The last slot of each kind is left for flow_wind_down. */
	if (outstanding >= FLOW_DEPTH - 1 || flow->posted >= FLOW_REQUESTS_MAX - 1)
		return;
	*request = (struct modelled){ .opcode = sim_below(IBV_WR_ATOMIC_FETCH_AND_ADD + 1),
				      .length = random_length(),
				      .signaled = outstanding == FLOW_DEPTH - 2 || sim_one_in(2) };
	if (is_atomic(request))
		request->length = sizeof(uint64_t);
	request->source = arena + sim_below((uint32_t)SOURCE_LEN - request->length);
	request->landing = arena_take(request->length);
	if (!request->landing)
		return;
	request->bad_key = may_be_bad && request->length && request->opcode != IBV_WR_SEND &&
			   request->opcode != IBV_WR_SEND_WITH_IMM;
	post(flow, request);
}

bool flow_wind_down(struct flow *flow)
{
	if (flow->completed == flow->posted)
		return !flow->receives_outstanding || *flow->doomed;
	if (!flow->requests[flow->posted - 1].signaled) {
		struct modelled *last = &flow->requests[flow->posted];

		*last = (struct modelled){ .opcode = IBV_WR_RDMA_WRITE,
					   .source = arena,
					   .landing = arena,
					   .signaled = true };
		post(flow, last);
	}
	return false;
}

static uint32_t next_receiving(const struct flow *flow, uint32_t index)
{
	while (index < flow->posted && !takes_receive(&flow->requests[index]))
		index++;
	return index;
}

bool flow_post_receive(struct flow *flow)
{
	const struct flow *far = flow->reverse;
	uint32_t index = next_receiving(flow, flow->receives_posted);
	struct ibv_sge sge[FLOW_SGES];
	struct ibv_recv_wr *bad;

	if (index == flow->posted || flow->receives_outstanding == FLOW_DEPTH)
		return false;

	const struct modelled *request = &flow->requests[index];
	struct ibv_recv_wr wr = { .wr_id = RECEIVE_ID | index, .sg_list = sge };

	if (request->opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
		wr.num_sge = scatter(far->process, request->landing, request->length, sge);
	flow->receives_posted = index + 1;
	flow->receives_outstanding++;
	REQUIRE(!qp_post_recv(far->qp, &wr, &bad), "a receive within max_recv_wr has been refused");
	engine_transmit(&far->process->engine, false);
	return true;
}

/* Whether a request with a bad key, in either direction, may have failed the connection. */
static bool has_bad_key(const struct flow *flow)
{
	for (uint32_t i = 0; i < flow->posted; i++) {
		if (flow->requests[i].bad_key)
			return true;
	}
	return false;
}

static void require_doom(struct flow *flow, const struct ibv_wc *wc)
{
	*flow->doomed |= has_bad_key(flow) || has_bad_key(flow->reverse);
	REQUIRE(*flow->doomed, "qp 0x%06x has an error, status %d, with nothing to cause one",
		wc->qp_num, wc->status);
}

void flow_received(struct flow *flow, const struct ibv_wc *wc)
{
	uint32_t index = next_receiving(flow, flow->received);

	REQUIRE(flow->receives_outstanding && wc->wr_id == (RECEIVE_ID | index),
		"qp 0x%06x has completed receive %u, and %u was next", wc->qp_num,
		(uint32_t)wc->wr_id, index);
	flow->received = index + 1;
	flow->receives_outstanding--;
	if (wc->status) {
		require_doom(flow, wc);
		REQUIRE(wc->status == IBV_WC_WR_FLUSH_ERR || (wc->status == IBV_WC_LOC_ACCESS_ERR &&
							      flow->requests[index].bad_key),
			"a receive has status %d", wc->status);
		return;
	}

	struct modelled *request = &flow->requests[index];
	bool immediate = request->opcode != IBV_WR_SEND;

	REQUIRE(wc->byte_len == request->length &&
			!!(wc->wc_flags & IBV_WC_WITH_IMM) == immediate &&
			(!immediate || wc->imm_data == index),
		"receive %u has the wrong length or immediate data", index);
	flow_check_order(flow);
	verify(request);
}

static void check_failure(struct flow *flow, const struct modelled *request,
			  const struct ibv_wc *wc)
{
	bool first = !flow->failed;
	bool alone = !*flow->doomed && !has_bad_key(flow->reverse) && !network_has_lost_a_link();

	require_doom(flow, wc);
	flow->failed = true;
	sim_seen[SEEN_REJECTIONS] += wc->status == IBV_WC_REM_ACCESS_ERR;
	sim_seen[SEEN_DEADLINES] += wc->status == IBV_WC_RETRY_EXC_ERR;
	if (wc->status == IBV_WC_REM_ACCESS_ERR)
		REQUIRE(first && request->bad_key, "the wrong request has been rejected");
	else
		REQUIRE(!alone && (wc->status == IBV_WC_WR_FLUSH_ERR ||
				   (first && wc->status == IBV_WC_RETRY_EXC_ERR)),
			"request %" PRIu64 " of qp 0x%06x has status %d", wc->wr_id, wc->qp_num,
			wc->status);
}

void flow_completed(struct flow *flow, const struct ibv_wc *wc)
{
	REQUIRE(wc->wr_id >= flow->completed && wc->wr_id < flow->posted,
		"qp 0x%06x has completed request %" PRIu64 " twice or out of order", wc->qp_num,
		wc->wr_id);
	while (flow->completed <= wc->wr_id) {
		bool named = flow->completed == wc->wr_id;
		struct modelled *request = &flow->requests[flow->completed++];

		sim_seen[SEEN_COMPLETIONS]++;
		if (named && wc->status) {
			check_failure(flow, request, wc);
			continue;
		}
		REQUIRE(request->signaled == named && !request->bad_key && !flow->failed,
			"request %u of qp 0x%06x has succeeded, or lacks its completion",
			flow->completed - 1, wc->qp_num);
		verify(request);
	}
}
