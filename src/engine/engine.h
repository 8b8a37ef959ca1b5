/* engine.h: the transport of one process: QP state machines, keys and bounds.
 *
 * It makes no system call and reads no clock. Work requests, frames and time go in; frames and
 * completions come out. Its owner serialises every call into this folder, and follows each with
 * engine_transmit. */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/table.h"
#include "engine/limits.h"
#include "engine/newer.h"
#include "engine/observer.h"
#include "wire/control.h"
#include "wire/link.h"

#include <infiniband/verbs.h>

struct cq;
struct engine;
struct peer;

/* What the engine needs from its owner. None of these calls back into it. */
struct engine_host {
	/* Finds the link to the process that has dest_qpn on host. Returns 0 and sets *peer, or
	 * -EINPROGRESS and answers through engine_routed, or fails as that would. */
	int (*route)(struct engine *engine, uint32_t qpn, const struct address *host,
		     uint32_t dest_qpn, struct peer **peer);
	/* Returns false if there is no room for now. */
	bool (*send_to_group)(struct engine *engine, const uint8_t gid[GID_LEN],
			      const struct frame *frame, const struct iovec *iov, int count);
	void (*cq_event)(struct engine *engine, struct cq *cq);
	void (*async_event)(struct engine *engine, struct ibv_context *context,
			    const struct ibv_async_event *event);
	/* For checked regions: these return false, rather than fault, on a hole. */
	bool (*copy_checked)(void *to, const void *from, size_t len);
	bool (*writable)(void *word);
	/* Read only for CQs that ask for timestamps. */
	uint64_t (*timestamp)(struct engine *engine);
	uint32_t (*random)(struct engine *engine);
	void (*report)(struct engine *engine, enum log_level level, const char *text);
};

struct traffic {
	uint64_t messages_sent;
	uint64_t bytes_sent;
	uint64_t messages_received;
	uint64_t bytes_received;
};

enum stall_cause {
	STALL_ROOM,   /* the link has no buffer or credit */
	STALL_ANSWER, /* everything is sent */
	STALL_ROUTE,  /* there is no link */
	STALL_REFUSED,
	STALL_CAUSE_COUNT,
};

struct qp_counters {
	struct traffic traffic;
	uint64_t rnrs;
	uint64_t retries;
	uint64_t drops;
	uint64_t errors;
	uint64_t stalls[STALL_CAUSE_COUNT];
};

#define ENGINE_TEXT_MAX 256

struct engine {
	const struct engine_host *host;
	struct address self;
	enum link_layer link_layer;
	uint64_t stall_timeout; /* 0 for never */
	enum log_level log_level;
	const struct engine_observer *observer; /* may be NULL */

	/* Set by the owner while it promises engine_tick every millisecond or so. Only then are
	 * acknowledgements held back. */
	bool ticking;
	/* When engine_tick is next needed. Any call may lower it; 0 means at once. */
	uint64_t next_tick;

	struct table qps;	 /* by number */
	struct table keys;	 /* struct grant, by the upper 24 bits of its key */
	struct table srqs;	 /* XRC only, by number */
	struct table routes;	 /* of datagrams */
	struct list attachments; /* to multicast groups */
	struct list peers;
	struct list sending_peers; /* with something to send and, as far as we know, room */
	struct list paused_peers;  /* with a datagram that waits for a receive */
	struct list watched_qps;   /* with requests outstanding, now or a moment ago */
	struct list waiting_qps;   /* backing off */
	struct list held_acks;	   /* waiting for the reply of a ping-pong */
	struct list lazy_acks;	   /* that no completion waits for */
	bool cq_overrun;	   /* QPs of an overrun CQ have yet to be failed */
	bool routes_advanced;	   /* a route or a link has come since the last watch */
	/* A bind or an invalidation should not be left for later, since arrivals would overtake it.
	 * The owner clears this. */
	bool local_request_posted;

	uint64_t now; /* of the last tick */
	uint64_t last_watch;
	uint64_t last_ack_sweep;
	uint32_t ack_sweeps;
	uint32_t last_srq_number;
	uint32_t attachment_count;
	uint8_t *bounce; /* for gathering from checked regions */

	struct traffic retired[PATH_COUNT]; /* of links that have gone */
	struct qp_counters retired_qps;
	uint32_t qkey_violations;
	/* Why the last key check or route failed. */
	char fault[ENGINE_TEXT_MAX];
	char route_fault[ENGINE_TEXT_MAX];
};

/* The owner then sets the five fields that follow host. */
void engine_init(struct engine *engine, const struct engine_host *host);
/* Every peer and object must have gone. */
void engine_finish(struct engine *engine);

void engine_transmit_pending(struct engine *engine, bool long_turns, bool more_soon);

/* Whether engine_transmit has more to do: one call does a bounded amount. */
static inline bool engine_busy(const struct engine *engine)
{
	return !list_empty(&engine->sending_peers) || engine->cq_overrun;
}

/* Sends what can be sent. more_soon lets links wait for the next call before they flush. */
static inline void engine_transmit(struct engine *engine, bool more_soon)
{
	if (engine_busy(engine))
		engine_transmit_pending(engine, true, more_soon);
}

/* The same, but leaves out the long turns, so that it returns quickly. */
static inline void engine_transmit_short(struct engine *engine, bool more_soon)
{
	if (engine_busy(engine))
		engine_transmit_pending(engine, false, more_soon);
}

/* Call with the links drained. Runs what is due and sets next_tick. */
void engine_tick(struct engine *engine, uint64_t now);

/* The program is idle, so no reply is coming for the held acknowledgements to ride on. */
void engine_release_held_acks(struct engine *engine);
/* Sends every acknowledgement that is owed: before sleeping, closing or exiting. */
void engine_release_all_acks(struct engine *engine);

/* The answer to host->route: peer, or an errno and its cause. ENXIO means that the QP has gone, and
 * ENETDOWN that our own port is down. */
void engine_routed(struct engine *engine, uint32_t qpn, const struct control_route *route,
		   struct peer *peer, int error, const char *cause);
/* No route that has been asked for will be answered. */
void engine_abandon_routes(struct engine *engine, int error, const char *cause);

/* Totals for each path, of links past and present. */
void engine_traffic(const struct engine *engine, struct traffic totals[PATH_COUNT]);

#endif
