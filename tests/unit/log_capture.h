/* log_capture.h: lets a test read what has been logged. Include it after cmocka.h. */
#ifndef UNIT_LOG_CAPTURE_H
#define UNIT_LOG_CAPTURE_H

#include "base/log.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int captured_fd = -1;

static inline void capture_log(void)
{
	if (captured_fd >= 0)
		close(captured_fd);
	captured_fd = memfd_create("log", 0);
	log_configure(LOG_LEVEL_WARN, captured_fd, false);
}

/* Everything since the last call. */
static inline const char *take_log(void)
{
	static char text[4096];
	ssize_t len = pread(captured_fd, text, sizeof(text) - 1, 0);

	text[len > 0 ? len : 0] = '\0';
	capture_log();
	return text;
}

static inline void assert_one_line_with(const char *part)
{
	const char *text = take_log();
	const char *end = strchr(text, '\n');

	if (!strstr(text, part) || !end || end[1])
		fail_msg("expected one line with \"%s\", not: %s", part, text);
}

#endif
