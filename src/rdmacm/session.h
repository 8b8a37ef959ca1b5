/* session.h: the process's session with its daemon. A thread of the library reads from it, so
 * events reach their channels while the program is busy elsewhere. All calls need the lock. */
#ifndef RDMACM_SESSION_H
#define RDMACM_SESSION_H

#include "wire/cm.h"

/* Dials unless there is a session, releasing the lock meanwhile. Returns 0 or -errno. */
int session_open(void);
/* After how long the `fault` setting ends each connection, or 0. Known once there is a session. */
uint32_t session_connection_lifetime_ms(void);
/* Sends a request that has no reply, in order and without waiting. Returns 0 or -errno. */
int session_post(const struct cm_message *request);
/* Waits for the reply without the lock; reply may be NULL if it has no body. Returns its status as
 * -errno, -EFAULT if the session broke, or -ETIMEDOUT. */
int session_call(const struct cm_message *request, unsigned timeout_ms, struct cm_message *reply);
/* Whether a call that promises that id an event has had no reply yet. */
bool session_awaits(uint64_t handle);
/* In a forked child: lets go of the parent's session. */
void session_forget(void);

#endif
