/* Preloaded, this stops a DAT program just before it connects, until SIGCONT.
 *
 * The servers of dtest and dtestx give their client its cue first and listen afterwards, so on a
 * busy machine the client is often refused, whatever the device. */
#include "base/util.h"

#include <dlfcn.h>
#include <signal.h>

typedef uint32_t connect_call(void *endpoint, void *address, uint64_t port, uint32_t timeout,
			      int data_len, void *data, int quality, int flags);

EXPORT connect_call dat_ep_connect;

uint32_t dat_ep_connect(void *endpoint, void *address, uint64_t port, uint32_t timeout,
			int data_len, void *data, int quality, int flags)
{
	connect_call *next = (connect_call *)dlsym(RTLD_NEXT, "dat_ep_connect");

	raise(SIGSTOP);
	return next(endpoint, address, port, timeout, data_len, data, quality, flags);
}
