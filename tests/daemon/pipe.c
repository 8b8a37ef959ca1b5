#include "harness.h"

#include <poll.h>
#include <sys/socket.h>

#define CHUNK_MAX (96 * KIB)

static bool is_shared(const struct pipe *pipe)
{
	return pipe->link.kind == LINK_SHM;
}

void pipe_open(struct pipe *pipe, const struct control_packet *link_up)
{
	*pipe = (struct pipe){ .link = link_up->message.link };
	assert_int_equal(link_up->fd_count, is_shared(pipe) ? 2 : 1);
	pipe->fd = link_up->fds[link_up->fd_count - 1];
	if (!is_shared(pipe))
		return;
	pipe->memory = link_up->fds[0];
	assert_int_equal(shm_end_open(&pipe->end, pipe->memory, pipe->fd, pipe->link.side), 0);
}

void pipe_close(struct pipe *pipe)
{
	if (!pipe->link.id)
		return;
	if (is_shared(pipe))
		shm_end_close(&pipe->end);
	close(is_shared(pipe) ? pipe->memory : pipe->fd);
	pipe->link.id = 0;
}

size_t pipe_write(struct pipe *pipe, const void *bytes, size_t len)
{
	if (!is_shared(pipe)) {
		ssize_t sent = send(pipe->fd, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL);

		assert_true(sent > 0 || errno == EAGAIN);
		return sent > 0 ? (size_t)sent : 0;
	}

	size_t room;
	uint8_t *record = ring_reserve(&pipe->end.out, len, &room);

	len = min_size(len, room);
	if (len) {
		memcpy(record, bytes, len);
		ring_commit(&pipe->end.out, len);
		shm_end_signal(&pipe->end, true, false);
	}
	return len;
}

static size_t read_ring(struct pipe *pipe, void *bytes, size_t size)
{
	if (!pipe->record_left) {
		/* The hang-up is looked at first, since records before it must still be read. */
		bool alive = shm_end_answer(&pipe->end);
		ssize_t len = ring_peek(&pipe->end.in, &pipe->record);

		assert_true(len >= 0);
		pipe->ended = !alive && !len;
		pipe->record_left = (size_t)len;
	}
	size = min_size(size, pipe->record_left);
	if (!size)
		return 0;
	memcpy(bytes, pipe->record, size);
	pipe->record += size;
	pipe->record_left -= size;
	if (!pipe->record_left) {
		ring_advance(&pipe->end.in);
		ring_release(&pipe->end.in, pipe->end.in.position);
		shm_end_signal(&pipe->end, false, true);
	}
	return size;
}

size_t pipe_read(struct pipe *pipe, void *bytes, size_t size)
{
	if (is_shared(pipe))
		return read_ring(pipe, bytes, size);

	ssize_t got = recv(pipe->fd, bytes, size, MSG_DONTWAIT);

	pipe->ended = !got || (got < 0 && errno != EAGAIN);
	return got > 0 ? (size_t)got : 0;
}

void pipe_read_all(struct pipe *pipe, void *bytes, size_t len)
{
	size_t got = 0;

	eventually((got += pipe_read(pipe, (uint8_t *)bytes + got, len - got)) == len);
}

/* The period is prime, so no mistake by a ring's or a segment's length can hide in it. */
static const uint8_t *pattern_at(uint64_t position)
{
	enum {
		PERIOD = 65521
	};
	static uint8_t pattern[PERIOD + CHUNK_MAX];

	if (!pattern[1]) {
		for (uint32_t i = 0; i < sizeof(pattern); i++)
			pattern[i] = (uint8_t)((i % PERIOD) * 2654435761u >> 24);
	}
	return pattern + position % PERIOD;
}

bool pipe_fill(struct pipe *pipe, uint64_t total)
{
	static const size_t sizes[] = { 56, 1, 3000, 56, 56, CHUNK_MAX, 700, 20000 };
	static unsigned turn;
	uint64_t before = pipe->written;
	size_t len = 1;

	while (len && pipe->written < total) {
		len = min_u64(sizes[turn++ % ARRAY_LEN(sizes)], total - pipe->written);
		len = pipe_write(pipe, pattern_at(pipe->written), len);
		pipe->written += len;
	}
	return pipe->written != before;
}

static bool drain(struct pipe *pipe)
{
	static uint8_t bytes[CHUNK_MAX];
	size_t len = pipe_read(pipe, bytes, sizeof(bytes));

	assert_int_equal(memcmp(bytes, pattern_at(pipe->read), len), 0);
	pipe->read += len;
	return len;
}

void pipe_transfer(struct pipe *from, struct pipe *to, uint64_t len)
{
	uint64_t total = from->written + len;
	bool asked = false;

	while (to->read < total) {
		bool writing = from->written < total;
		struct pollfd waits[2] = { { to->fd, POLLIN, 0 },
					   { writing ? from->fd : -1,
					     is_shared(from) ? POLLIN : POLLOUT, 0 } };

		if (is_shared(from) && from != to)
			assert_true(shm_end_answer(&from->end) || !writing);

		bool moved = drain(to);

		assert_false(to->ended);
		if (pipe_fill(from, total) || moved) {
			asked = false;
		} else if (asked) {
			assert_true(poll(waits, 2, (int)(PATIENCE / MILLISECOND)) > 0);
			asked = false;
		} else {
			if (is_shared(from))
				shm_end_request_wake(&from->end, false, writing);
			if (is_shared(to))
				shm_end_request_wake(&to->end, true, writing && from == to);
			asked = true;
		}
	}
}

void pipe_drain_to_end(struct pipe *pipe)
{
	while (!pipe->ended)
		eventually(drain(pipe) || pipe->ended);
}
