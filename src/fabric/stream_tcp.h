/* stream_tcp.h: a stream that is a plain TCP connection. */
#ifndef FABRIC_STREAM_TCP_H
#define FABRIC_STREAM_TCP_H

#include "fabric/stream.h"

/* fd is a connected socket. Takes it on success; returns NULL when out of memory. */
struct stream *stream_tcp_open(int fd);

/* The operations, on any stream's socket. */
ssize_t stream_tcp_write(struct stream *stream, const struct iovec *iov, int count);
ssize_t stream_tcp_read(struct stream *stream, const struct iovec *iov, int count);
bool stream_tcp_stuck(struct stream *stream);

#endif
