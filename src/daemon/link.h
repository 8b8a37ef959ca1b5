/* link.h: the daemon's record of one end of a link. A session has at most one for each other
 * process.
 */
#ifndef DAEMON_LINK_H
#define DAEMON_LINK_H

#include "daemon/session.h"

struct link {
	uint64_t id;
	struct session *session;
	struct address peer_host;
	uint64_t peer_session;
	struct link *twin; /* the other end, if the two programs share the rings */
};

struct link *link_find(const struct session *session, const struct address *host,
		       uint64_t peer_session);
/* Links two sessions of this host, or one to itself. Returns the first one's end, or NULL. */
struct link *link_open_local(struct session *session, struct session *other,
			     struct failure *failure);
/* The program has finished with it. */
void link_close(struct link *link);
void links_close(struct session *session);

#endif
