/* thread.h: progress while the program is busy elsewhere, asleep or spinning on memory. The thread
 * has all signals blocked, and sleeps when there is nothing to do. Call these without the lock. */
#ifndef CLIENT_THREAD_H
#define CLIENT_THREAD_H

#include "client/client.h"

/* Returns 0 or -errno. */
int thread_start(struct client *client);
void thread_stop(struct client *client);

#endif
