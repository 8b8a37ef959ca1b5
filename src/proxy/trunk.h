/* trunk.h: all proxied links between two hosts, as channels on one stream.
 *
 * A channel sends only against credit, which stands for room in the destination program's own ring.
 * So whatever arrives can move on at once, and one stalled program never delays another. Channels
 * take turns, a segment each. Time is in nanoseconds, from any origin. */
#ifndef PROXY_TRUNK_H
#define PROXY_TRUNK_H

#include "base/table.h"
#include "proxy/io.h"
#include "proxy/port.h"
#include "proxy/segment.h"

#define TRUNK_BATCH_BYTES (260 * KIB)
#define TRUNK_BATCH_PIECES 64
#define TRUNK_STAGE_BYTES (16 * KIB)

enum recall_state {
	RECALL_NONE,
	RECALL_DUE,
	RECALL_SENT,
};

struct proxy_channel {
	struct proxy_port port;
	struct proxy_trunk *trunk; /* NULL once it has left */
	uint64_t id;
	struct list node; /* on the trunk's list while awake */
	uint64_t last_busy;
	bool started; /* the other end is known to exist */
	bool return_due;
	enum recall_state recall;
	uint32_t credit;   /* what we may send */
	uint32_t promised; /* what the other end may */
};

struct proxy_trunk_counters {
	uint64_t bytes_out;
	uint64_t bytes_in;
	uint64_t writes;
	uint64_t stalls; /* times that the stream took less than a batch */
};

/* One write's worth. Large pieces stay in the programs' rings, and leave a gap in `bytes`. */
struct trunk_batch {
	uint8_t *bytes;
	size_t len;
	size_t sent; /* less than len while the stream is full; then the gaps are filled in */
	struct iovec pieces[TRUNK_BATCH_PIECES];
	int piece_count;
};

/* The segment that is arriving. */
struct trunk_arrival {
	uint8_t header[SEGMENT_HEADER_LEN];
	size_t header_len;
	struct segment segment;
	struct proxy_channel *channel; /* NULL to discard it */
	uint32_t left;
	uint8_t *record; /* reserved in the channel's ring, or NULL */
	size_t room;
	size_t filled;
};

struct proxy_trunk {
	struct proxy_io io;
	uint32_t segment_size;
	uint64_t now;
	struct table channels;
	struct list awake;
	struct trunk_batch batch;
	struct trunk_arrival arrival;
	uint8_t *stage;
	struct proxy_trunk_counters counters;
};

/* Returns 0 or -ENOMEM. */
int proxy_trunk_init(struct proxy_trunk *trunk, const struct proxy_io *io, uint32_t segment_size);
/* Finishes every channel. */
void proxy_trunk_fini(struct proxy_trunk *trunk);
/* Moves what can move. Returns whether anything did; or the stream's -errno, or -EPROTO if the
 * other host broke the rules, after which only proxy_trunk_fini may follow. */
int proxy_trunk_poll(struct proxy_trunk *trunk, uint64_t now);
/* Asks the programs to ring. Returns false if there is work already. Otherwise, poll next after a
 * channel is woken, or when the stream can be read or, if the trunk is blocked, written. */
bool proxy_trunk_rest(struct proxy_trunk *trunk);

static inline bool proxy_trunk_blocked(const struct proxy_trunk *trunk)
{
	return trunk->batch.sent < trunk->batch.len;
}

/* channel->port is initialised. Both ends use the same id. The end that joins first is not
 * `started`, and stays silent until it hears from the other. Returns 0, -EEXIST or -ENOMEM. */
int proxy_channel_join(struct proxy_channel *channel, struct proxy_trunk *trunk, uint64_t id,
		       bool started);
/* Leaves at once, with no word to the other end and no callback. Not from inside a callback. */
void proxy_channel_leave(struct proxy_channel *channel);
/* The program has rung, or its port has hung up or broken. */
void proxy_channel_wake(struct proxy_channel *channel);

#endif
