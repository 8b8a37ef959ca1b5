/* dial.h: finds the daemon, starts one if allowed, and opens a session with it. Both libraries and
 * the command use it; any thread may call it. */
#ifndef WIRE_DIAL_H
#define WIRE_DIAL_H

#include "base/settings.h"
#include "wire/control.h"

/* Inside the daemon's folder. */
#define DAEMON_SOCKET_NAME "socket"
#define DAEMON_LOCK_NAME "lock"
#define DAEMON_LOG_NAME "log"

/* Returns the session's socket, close-on-exec, or -errno after logging one line with the cause and
 * the remedy. */
int dial_daemon(const struct settings *settings, enum session_role role,
		struct control_welcome *welcome);

#endif
