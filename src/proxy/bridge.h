/* bridge.h: the proxy on one host: it copies between two ports, or from one port to itself. */
#ifndef PROXY_BRIDGE_H
#define PROXY_BRIDGE_H

#include "proxy/port.h"

struct proxy_bridge {
	struct proxy_port *ports[2]; /* may be the same */
	uint32_t segment_size;
};

/* Moves what can move. Returns whether anything did, or -ECONNRESET once one program has gone and
 * the other has been given its last bytes. */
int proxy_bridge_poll(struct proxy_bridge *bridge);
/* Asks the programs to ring. Returns false if there is work already. */
bool proxy_bridge_rest(struct proxy_bridge *bridge);
/* Tells the programs that they need not ring. */
void proxy_bridge_wake(struct proxy_bridge *bridge);

#endif
