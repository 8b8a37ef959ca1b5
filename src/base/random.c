#include "base/random.h"

#include "base/cancel.h"

#include <errno.h>
#include <sys/random.h>

int random_fill(void *bytes, size_t len)
{
	DEFER_CANCELLATION;
	for (size_t done = 0; done < len;) {
		ssize_t got = getrandom((char *)bytes + done, len - done, 0);

		if (got < 0 && errno != EINTR)
			return -errno;
		if (got > 0)
			done += (size_t)got;
	}
	return 0;
}
