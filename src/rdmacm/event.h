/* event.h: events as the program reads them. */
#ifndef RDMACM_EVENT_H
#define RDMACM_EVENT_H

#include "rdmacm/id.h"

/* The lengths of private data: what a program may send, and what it always receives. */
#define DATA_LEN_CONNECT 56u
#define DATA_LEN_ACCEPT 196u
#define DATA_LEN_REJECT 148u
#define DATA_LEN_DATAGRAM_CONNECT 180u
#define DATA_LEN_DATAGRAM_REPLY 136u

/* Ends an entry point that holds the lock and, unless err is set, has started something whose
 * outcome is an event. Releases the lock, waits for that event if the id is synchronous, and
 * returns 0, or -1 with errno set. */
int event_conclude(struct id *id, int err);

#endif
