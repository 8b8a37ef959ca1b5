/* door.h: the lock and the socket in the daemon's folder, through which programs come in. */
#ifndef DAEMON_DOOR_H
#define DAEMON_DOOR_H

#include "daemon/loop.h"

#include <sys/types.h>

struct daemon;

struct door {
	int folder;
	int lock;
	int spare; /* given up to tell a program that the daemon is out of descriptors */
	struct watch listener;
	struct timer resume;
	bool has_group;
	gid_t group;
};

/* These return 0 or -errno, as daemon_run does. door_unlock undoes both. */
int door_lock(struct daemon *daemon);
int door_open(struct daemon *daemon);
void door_unlock(struct daemon *daemon);
/* Turns programs away from now on, unless one has just connected: then it returns false. */
bool door_try_shut(struct daemon *daemon);

#endif
