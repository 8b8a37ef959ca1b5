/* host.h: what the engine asks of the system: routes, events, checked copies, randomness, the log.
 */
#ifndef CLIENT_HOST_H
#define CLIENT_HOST_H

#include "client/client.h"

/* The session is open. */
void host_start_engine(struct client *client);

#endif
