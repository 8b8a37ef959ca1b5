/* pipe.h: a simulated TCP connection: bounded, and cut into pieces at random. */
#ifndef SIM_PIPE_H
#define SIM_PIPE_H

#include "proxy/io.h"

#include <stdbool.h>
#include <stdint.h>

struct pipe_end {
	struct pipe_end *other;
	uint8_t *bytes; /* what this end has yet to read */
	size_t start;
	size_t len;
	size_t capacity;
	bool closed; /* nothing more will come */
};

void pipe_open(struct pipe_end ends[2]);
void pipe_free(struct pipe_end ends[2]);
/* The other end can still read what was written. */
void pipe_close(struct pipe_end *end);
/* Each end loses some or all of what it has not read. */
void pipe_reset(struct pipe_end ends[2]);

size_t pipe_room(const struct pipe_end *end);
/* len is at most pipe_room. */
void pipe_put(struct pipe_end *end, const struct iovec *iov, int count, size_t len);
/* As proxy_io's read; context is the end. */
ssize_t pipe_read(void *context, const struct iovec *iov, int count);
struct proxy_io pipe_io(struct pipe_end *end);

#endif
