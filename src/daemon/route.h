/* route.h: finds or makes the link to the program that owns a QP. */
#ifndef DAEMON_ROUTE_H
#define DAEMON_ROUTE_H

#include "daemon/session.h"

/* Handles CONTROL_ROUTE and CONTROL_REACH. Returns 0. */
int route_request(struct session *session, const struct control_message *request);

#endif
