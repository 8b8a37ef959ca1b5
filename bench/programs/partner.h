/* partner.h: the TCP connection over which two measuring programs, of one build, agree.
 * Every call ends the program with a message if it fails. */
#ifndef BENCH_PARTNER_H
#define BENCH_PARTNER_H

#include <stdbool.h>
#include <stddef.h>

struct partner {
	int socket;
	bool is_client; /* whether this side is */
};

/* place is "server" or "client", an IPv4 address and a port: three arguments of the program. */
struct partner partner_meet(char *const place[3]);
#define PARTNER_USAGE "server|client ADDRESS PORT"

/* Sends len bytes and receives as many. */
void partner_swap(const struct partner *partner, const void *ours, void *theirs, size_t len);
/* Returns once both sides have called it. */
void partner_sync(const struct partner *partner);

#endif
