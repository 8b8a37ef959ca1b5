/* failure.h: why something could not be done, for a reply or a log line. */
#ifndef DAEMON_FAILURE_H
#define DAEMON_FAILURE_H

#include "base/util.h"

#define FAILURE_TEXT_MAX 400u

struct failure {
	int error;		     /* an errno */
	char text[FAILURE_TEXT_MAX]; /* the cause and the remedy */
};

/* These return -error. */
int failure_set(struct failure *failure, int error, const char *format, ...) PRINTF_LIKE(3, 4);
/* The daemon itself lacks something to do `action`, as in "make a link". */
int failure_of_resource(struct failure *failure, int error, const char *action);

#endif
