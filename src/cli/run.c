#include "cli/command.h"
#include "cli/environment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* As env(1) has them. */
#define EXIT_CANNOT_INVOKE 126
#define EXIT_NOT_FOUND 127

static bool exists(const char *program)
{
	const char *folders = getenv("PATH");
	char path[PATH_MAX];

	if (strchr(program, '/'))
		return !access(program, F_OK) || errno != ENOENT;
	while (folders && *folders && *program) {
		int len = (int)strcspn(folders, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", len, folders, len ? "/" : "", program);
		if (!access(path, F_OK))
			return true;
		folders += len + (folders[len] == ':');
	}
	return false;
}

/* The errno alone misleads: it is EACCES if any folder of PATH is closed to the user, and ENOENT
 * for a script without its interpreter. */
static int explain_failure(const char *program, int err)
{
	if (!exists(program)) {
		log_error("cannot find the program '%s'; install it, or give its path", program);
		return EXIT_NOT_FOUND;
	}
	if (err == ENOENT) {
		log_error("cannot run '%s': its interpreter is missing; check its first line",
			  program);
		return EXIT_NOT_FOUND;
	}
	log_error("cannot run '%s': %s; check that it is an executable file", program,
		  strerror(err));
	return EXIT_CANNOT_INVOKE;
}

static int run(const struct invocation *invocation)
{
	const char *program = invocation->operands[0];

	if (environment_prepare(&invocation->settings, true))
		return EXIT_RUN_FAILED;
	execvp(program, invocation->operands);
	return explain_failure(program, errno);
}

const struct command run_command = {
	.name = "run",
	.operands = "[--] PROGRAM [ARGUMENTS]",
	.min_operands = 1,
	.max_operands = UINT_MAX,
	.runs_program = true,
	.summary = "run a program with the device",
	.description =
		"Runs PROGRAM with the device, and starts a daemon if none is there. PROGRAM\n"
		"keeps its pid, signals and exit status; run's own failures exit with 125.\n",
	.main_settings = (const char *const[]){ "listen", "key_file", "mode", "link_layer",
						"device_name", "mpi", "stall_timeout_ms", "check",
						"fault", "capture", "dir", "config", NULL },
	.example = "proverb run --listen 10.0.0.0/24 --key-file key ib_write_bw",
	.run = run,
};
