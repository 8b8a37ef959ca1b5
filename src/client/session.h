/* session.h: the control channel to the daemon. Its loss ends no link: only calls that need the
 * daemon fail, with ENOTCONN. */
#ifndef CLIENT_SESSION_H
#define CLIENT_SESSION_H

#include "client/client.h"

#define DAEMON_GONE "the daemon has gone; restart the program to reach a new one"

/* Returns 0, or -errno after logging the cause. */
int session_open(struct client *client);
void session_close(struct client *client);
/* In a forked child. */
void session_abandon(struct client *client);

/* Sends a message, now or when there is room. Returns 0, -ENOTCONN or -ENOMEM. */
int session_notify(struct client *client, const struct control_message *message);
/* Sends it now or returns -EAGAIN. */
int session_try_send(struct client *client, const struct control_message *message);
/* Sends a request and waits, with the lock dropped, for the reply, which replaces it, less its
 * data. Returns the daemon's status as -errno, or -EFAULT if the exchange broke. */
int session_call(struct client *client, struct control_message *message);

/* The poll events that session_serve waits for. */
short session_events(const struct client *client);
/* Sends what is queued and handles what has arrived. */
void session_serve(struct client *client);

#endif
