#include "pair.h"

#include "base/util.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define PIECE_MAX (300 * KIB)
/* Prime, so that no ring's size hides a byte in the wrong place. */
#define PATTERN_LEN 1000003u
#define PATIENCE (30 * SECOND)
#define REST (50 * MILLISECOND)

static const uint8_t *pattern(unsigned writer, uint64_t position)
{
	static uint8_t bytes[PATTERN_LEN + PIECE_MAX];
	static bool made;

	if (!made) {
		for (uint32_t i = 0; i < sizeof(bytes); i++) {
			uint64_t place = i % PATTERN_LEN;

			bytes[i] = (uint8_t)((place * place * 0x9e3779b97f4a7c15u) >> 56);
		}
		made = true;
	}
	return bytes + (position + (uint64_t)writer * 4321) % PATTERN_LEN;
}

/* Three parts of at most limit bytes in all, any but the last of which may be empty. */
static size_t scatter(struct end *end, void *buffer, size_t limit, struct iovec iov[3])
{
	size_t most = end->piece ? end->piece : PIECE_MAX;
	size_t len = min_size(1 + (size_t)rand_r(&end->seed) % most, limit);
	size_t first = (size_t)rand_r(&end->seed) % len;
	size_t second = (size_t)rand_r(&end->seed) % (len - first);

	iov[0] = (struct iovec){ buffer, first };
	iov[1] = (struct iovec){ (uint8_t *)buffer + first, second };
	iov[2] = (struct iovec){ (uint8_t *)buffer + first + second, len - first - second };
	return len;
}

static size_t count_result(struct end *end, ssize_t result, size_t offered)
{
	assert_int_not_equal(result, 0);
	if (result < 0 && result != -EAGAIN)
		end->error = (int)result;
	assert_true(result < 0 || (size_t)result <= offered);
	return result > 0 ? (size_t)result : 0;
}

static void take_turn(struct end *end, unsigned index)
{
	static uint8_t buffer[PIECE_MAX];
	struct stream *stream = end->stream;
	struct iovec iov[3];

	if (end->written < end->to_write) {
		size_t len = scatter(end, buffer, end->to_write - end->written, iov);

		memcpy(buffer, pattern(index, end->written), len);
		end->written += count_result(end, stream->ops->write(stream, iov, 3), len);
		memset(buffer, 0, len); /* the stream may keep no pointer */
	}
	if (!end->deaf) {
		size_t room = scatter(end, buffer, PIECE_MAX, iov);
		size_t len = count_result(end, stream->ops->read(stream, iov, 3), room);

		if (memcmp(buffer, pattern(!index, end->read), len) != 0)
			fail_msg("wrong bytes after %llu", (unsigned long long)end->read);
		end->read += len;
	}
}

/* Gives a turn to each end that is awake. Returns false if both slept until `until`. */
static bool step(struct pair *pair, uint64_t until)
{
	struct pollfd fds[2] = { { .fd = -1 }, { .fd = -1 } };
	uint64_t deadlines[2] = { NEVER, NEVER };
	bool ran = false;

	for (unsigned i = 0; i < 2; i++) {
		struct end *end = &pair->ends[i];

		if (!end->stream || end->error || end->deaf)
			continue;

		uint32_t events = end->stream->ops->prepare_wait(
			end->stream, end->written < end->to_write, &deadlines[i]);

		/* epoll's bits for input and output are poll's. */
		fds[i] = (struct pollfd){ .fd = end->stream->fd, .events = (short)events };
		if (!events)
			deadlines[i] = 0;
	}
	until = min_u64(until, min_u64(deadlines[0], deadlines[1]));
	assert_true(poll(fds, 2, clock_poll_timeout(clock_now(), until)) >= 0 || errno == EINTR);
	for (unsigned i = 0; i < 2; i++) {
		if (fds[i].revents || deadlines[i] <= clock_now()) {
			take_turn(&pair->ends[i], i);
			ran = true;
		}
	}
	return ran;
}

static void step_within(struct pair *pair, uint64_t deadline)
{
	const struct end *ends = pair->ends;

	step(pair, deadline);
	if (clock_now() >= deadline)
		fail_msg("stalled: %llu of %llu bytes read one way, %llu of %llu the other",
			 (unsigned long long)ends[1].read, (unsigned long long)ends[0].to_write,
			 (unsigned long long)ends[0].read, (unsigned long long)ends[1].to_write);
}

void pair_run(struct pair *pair)
{
	const struct end *ends = pair->ends;
	uint64_t deadline = clock_now() + PATIENCE;

	while (!ends[0].error && !ends[1].error &&
	       (ends[0].read < ends[1].to_write || ends[1].read < ends[0].to_write))
		step_within(pair, deadline);
}

void pair_exchange(struct pair *pair, uint64_t from_first, uint64_t from_second)
{
	pair->ends[0].to_write += from_first;
	pair->ends[1].to_write += from_second;
	pair_run(pair);
	for (unsigned i = 0; i < 2; i++) {
		assert_int_equal(pair->ends[i].error, 0);
		assert_int_equal(pair->ends[i].read, pair->ends[!i].to_write);
	}
}

int pair_run_until_error(struct pair *pair, unsigned index)
{
	uint64_t deadline = clock_now() + PATIENCE;

	while (!pair->ends[index].error)
		step_within(pair, deadline);
	return pair->ends[index].error;
}

void pair_settle(struct pair *pair)
{
	uint64_t deadline = clock_now() + PATIENCE;

	while (step(pair, clock_now() + REST))
		if (clock_now() >= deadline)
			fail_msg("the stream never lets its daemon sleep");
}

void pair_close_end(struct pair *pair, unsigned index)
{
	struct stream *stream = pair->ends[index].stream;

	pair->ends[index].stream = NULL;
	if (stream)
		stream->ops->close(stream);
}

void pair_close(struct pair *pair)
{
	pair_close_end(pair, 0);
	pair_close_end(pair, 1);
	*pair = (struct pair){ 0 };
}
