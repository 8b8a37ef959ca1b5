#include "cli/log_trap.h"

#include "base/log.h"
#include "cli/stats_text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PREFIX "proverb: "

int log_trap_set(void)
{
	int trap = memfd_create("log", MFD_CLOEXEC);

	if (trap < 0) {
		int err = errno;

		log_error("cannot make a file in memory: %s", strerror(err));
		return -err;
	}
	(void)fcntl(trap, F_SETFL, O_APPEND);
	log_configure(LOG_LEVEL_WARN, trap, false);
	return trap;
}

void log_trap_take(int trap, char *text, size_t size)
{
	ssize_t len = pread(trap, text, size - 1, 0);
	char *to = text;

	text[len > 0 && !ftruncate(trap, 0) ? len : 0] = '\0';
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (!strncmp(line, PREFIX, strlen(PREFIX)))
			line += strlen(PREFIX);
		text_make_plain(line);
		if (*line && to != text)
			*to++ = '\n';

		size_t line_len = strlen(line);

		memmove(to, line, line_len);
		to += line_len;
	}
	*to = '\0';
}
