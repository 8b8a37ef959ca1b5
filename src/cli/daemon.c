#include "daemon/daemon.h"

#include "base/settings_table.h"
#include "cli/command.h"
#include "cli/installation.h"
#include "wire/dial.h"
#include "wire/dial_start.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	SWITCH_ON_DEMAND
};

#define OLD_LOG_MAX ((off_t)MIB)

struct startup {
	const struct settings *settings;
	bool on_demand;
	bool ready;
	int log;
};

static void close_inherited_descriptors(void)
{
#ifdef SYS_close_range
	if (!syscall(SYS_close_range, STDERR_FILENO + 1, UINT_MAX, 0))
		return;
#endif
	for (long fd = STDERR_FILENO + 1, end = sysconf(_SC_OPEN_MAX); fd < end && fd < 1 << 20;
	     fd++)
		close((int)fd);
}

/* Drops what came from the program that started us, all but the pipe on stderr. */
static int detach(void)
{
	cpu_set_t every_cpu;
	sigset_t none;
	int null = open("/dev/null", O_RDWR);

	if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    chdir("/")) {
		int err = errno;

		log_error("the daemon cannot open /dev/null and /: %s", strerror(err));
		return -err;
	}
	close_inherited_descriptors();
	umask(022);
	memset(&every_cpu, 0xff, sizeof(every_cpu));
	sched_setaffinity(0, sizeof(every_cpu), &every_cpu);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	return 0;
}

/* In a shell that `proverb env` set up, the preload would offer the daemon its own device as the
 * NIC. A preload for another folder is meant: that is a daemon on top of a lower device. */
static void shed_own_preload(const struct invocation *invocation)
{
	const struct settings *settings = &invocation->settings;
	const char *preload = getenv("LD_PRELOAD");
	const char *lower_dir = getenv("PROVERB_DIR");

	if (settings->fabric != FABRIC_VERBS || !preload || !strstr(preload, preload_names[0]) ||
	    !lower_dir || strcmp(lower_dir, settings->dir))
		return;
	unsetenv("LD_PRELOAD");
	execv(installation_command(), invocation->command_line);
}

/* Returns a descriptor or -errno. */
static int open_log(const struct startup *startup)
{
	const char *file = startup->settings->log_file;
	char own[PATH_MAX + sizeof(DAEMON_LOG_NAME)];
	int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
	struct stat status;

	if (file[0] != '/' && !startup->on_demand)
		return strcmp(file, "stdout") ? STDERR_FILENO : STDOUT_FILENO;
	if (file[0] != '/') {
		snprintf(own, sizeof(own), "%s/" DAEMON_LOG_NAME, startup->settings->dir);
		file = own;
		flags |= O_NOFOLLOW;
		if (!stat(file, &status) && status.st_size > OLD_LOG_MAX)
			flags |= O_TRUNC;
	}

	int fd = open(file, flags, 0600);
	int err = errno;

	if (fd < 0)
		log_error("the daemon cannot write %s: %s; choose another --dir or --log-file",
			  file, strerror(err));
	return fd < 0 ? -err : fd;
}

static void notify_systemd(void)
{
	static const char message[] = "READY=1";
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t len = path ? strlen(path) : 0;

	if (!len || len >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);
	if (path[0] == '@')
		address.sun_path[0] = '\0';

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	sendto(fd, message, strlen(message), MSG_DONTWAIT, (struct sockaddr *)&address,
	       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len));
	close(fd);
}

/* Until now, lines have gone to whoever started the daemon. */
static void became_ready(void *context)
{
	struct startup *startup = context;
	bool journal = startup->log <= STDERR_FILENO && getenv("JOURNAL_STREAM");

	startup->ready = true;
	if (startup->on_demand) {
		dial_send_verdict(0);
		dup2(startup->log, STDERR_FILENO);
	} else {
		notify_systemd();
	}
	log_configure(startup->settings->log_level, startup->log, !journal);
}

static int serve(struct startup *startup)
{
	const struct settings *settings = startup->settings;
	int err = dir_create(settings->dir, settings->group[0]);

	if (err)
		return err;
	startup->log = open_log(startup);
	if (startup->log < 0)
		return startup->log;

	char *text = settings_text(settings);
	struct daemon_options options = { .on_demand = startup->on_demand,
					  .settings_text = text,
					  .ready = became_ready,
					  .context = startup };

	if (!text) {
		log_error("the daemon is out of memory");
		return -ENOMEM;
	}
	signal(SIGPIPE, SIG_IGN);
	err = daemon_run(settings, &options);
	free(text);
	return err;
}

static int run_daemon(const struct invocation *invocation)
{
	struct startup startup = { .settings = &invocation->settings,
				   .on_demand = invocation->switches[SWITCH_ON_DEMAND] };

	shed_own_preload(invocation);

	int err = startup.on_demand ? detach() : 0;

	if (!err)
		err = serve(&startup);
	if (startup.on_demand && !startup.ready)
		dial_send_verdict(err);
	else if (err == -EALREADY)
		log_error(
			"a daemon is already running in %s; end it with `proverb stop`, or choose "
			"another --dir",
			startup.settings->dir);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command daemon_command = {
	.name = "daemon",
	.operands = "",
	.summary = "run the daemon in the foreground",
	.description =
		"Serves until `proverb stop`, SIGTERM or SIGINT. With no --listen it opens no\n"
		"network socket. `proverb run` starts a daemon by itself when it needs one.\n",
	.switches = { [SWITCH_ON_DEMAND] = { "on-demand", "as `run` starts it: exit when idle" } },
	.main_settings =
		(const char *const[]){ "listen", "port", "key_file", "encrypt", "fabric", "nic",
				       "group", "link_layer", "log_file", "dir", "config", NULL },
	.example = "proverb daemon --listen eth0 --key-file key",
	.run = run_daemon,
};
