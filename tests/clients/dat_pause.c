/* Preloaded, this stops a DAT program until SIGCONT, before its first connect or disconnect:
 * whichever PAUSE_BEFORE names. DAPL's test programs race there on a busy machine, whatever the
 * device; docs/compatibility.md says how. */
#include "base/util.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef uint32_t connect_call(void *endpoint, void *address, uint64_t port, uint32_t timeout,
			      int data_len, void *data, int quality, int flags);
typedef uint32_t disconnect_call(void *endpoint, int flags);

EXPORT connect_call dat_ep_connect;
EXPORT disconnect_call dat_ep_disconnect;

static void pause_if_named(const char *call)
{
	static bool paused;
	const char *named = getenv("PAUSE_BEFORE");

	if (paused || !named || strcmp(named, call) != 0)
		return;
	paused = true;
	raise(SIGSTOP);
}

uint32_t dat_ep_connect(void *endpoint, void *address, uint64_t port, uint32_t timeout,
			int data_len, void *data, int quality, int flags)
{
	connect_call *next = (connect_call *)dlsym(RTLD_NEXT, "dat_ep_connect");

	pause_if_named("connect");
	return next(endpoint, address, port, timeout, data_len, data, quality, flags);
}

uint32_t dat_ep_disconnect(void *endpoint, int flags)
{
	disconnect_call *next = (disconnect_call *)dlsym(RTLD_NEXT, "dat_ep_disconnect");

	pause_if_named("disconnect");
	return next(endpoint, flags);
}
