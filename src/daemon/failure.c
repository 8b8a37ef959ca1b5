#include "daemon/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int failure_set(struct failure *failure, int error, const char *format, ...)
{
	va_list args;

	failure->error = error;
	va_start(args, format);
	(void)vsnprintf(failure->text, sizeof(failure->text), format, args);
	va_end(args);
	return -error;
}

int failure_of_resource(struct failure *failure, int error, const char *action)
{
	const char *remedy = "";

	if (error == EMFILE)
		remedy = "; start it with a higher ulimit -n";
	else if (error == ENOMEM)
		remedy = "; give it more memory";
	return failure_set(failure, error, "the daemon cannot %s: %s%s", action, strerror(error),
			   remedy);
}
