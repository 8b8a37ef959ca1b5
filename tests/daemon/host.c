#include "harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

static struct host hosts[8];
static size_t host_count;

void check_contains(const char *text, const char *part, const char *file, int line)
{
	if (strstr(text, part))
		return;
	print_error("\"%s\" lacks \"%s\"\n", text, part);
	_fail(file, line);
}

void write_file(const char *path, const char *text, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	assert_int_equal(fchmod(fd, mode), 0);
	close(fd);
}

static const char *read_file(const char *path)
{
	static char text[16384];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = read(fd, text, sizeof(text) - 1);

	assert_true(len >= 0);
	text[len] = '\0';
	close(fd);
	return text;
}

const char *host_log(const struct host *host)
{
	char path[300];

	snprintf(path, sizeof(path), "%s/output", host->dir);
	return read_file(path);
}

static void become_daemon(const struct host *host, char *flags)
{
	char *argv[32] = { getenv("PROVERB"), "daemon", "--dir", (char *)host->dir };
	char path[300];
	size_t count = 4;

	while ((argv[count] = strsep(&flags, " ")))
		count += *argv[count] != '\0';
	snprintf(path, sizeof(path), "%s/output", host->dir);
	dup2(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), STDERR_FILENO);
	if (argv[0])
		execv(argv[0], argv);
	_exit(127);
}

static struct host *spawn(unsigned number, const char *flags)
{
	assert_true(host_count < ARRAY_LEN(hosts));

	struct host *host = &hosts[host_count++];
	char line[1024];

	/* The name is too long for a socket's address, as a user's may be. */
	snprintf(host->dir, sizeof(host->dir), "host%0120u", number);
	(void)mkdir(host->dir, 0755);
	host->address = address_from_ipv4(INADDR_LOOPBACK - 1 + number);
	if (number == 1)
		snprintf(line, sizeof(line), "%s", flags);
	else
		snprintf(line, sizeof(line), "--listen 127.0.0.%u --key-file key %s", number,
			 flags);
	host->pid = fork();
	if (!host->pid)
		become_daemon(host, line);
	return host;
}

static int try_connect(const struct host *host)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int folder = open(host->dir, O_PATH | O_CLOEXEC);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/socket", folder);

	int err = connect(fd, (struct sockaddr *)&address, sizeof(address));

	close(folder);
	if (err)
		close(fd);
	return err ? -1 : fd;
}

int host_connect(const struct host *host)
{
	int fd = try_connect(host);

	assert_true(fd >= 0);
	return fd;
}

struct host *host_start(unsigned number, const char *flags)
{
	struct host *host = spawn(number, flags);
	struct program probe = { .socket = -1 };

	eventually((probe.socket = try_connect(host)) >= 0);
	/* Once it has closed this session, its count of descriptors is steady. */
	shutdown(probe.socket, SHUT_WR);
	program_await_end(&probe);
	close(probe.socket);
	return host;
}

static int reap(struct host *host)
{
	int status = -1;

	eventually(waitpid(host->pid, &status, WNOHANG) == host->pid);
	host->pid = 0;
	return status;
}

const char *host_refusal(const char *flags)
{
	struct host *host = spawn(1, flags);
	int status = reap(host);
	const char *log = host_log(host);

	host_count--;
	assert_true(WIFEXITED(status) && WEXITSTATUS(status));
	assert_ptr_equal(strchr(log, '\n'), log + strlen(log) - 1);
	return log;
}

void host_kill(struct host *host)
{
	kill(host->pid, SIGKILL);
	(void)reap(host);
}

int hosts_end(void **state)
{
	int result = 0;

	(void)state;
	for (; host_count; host_count--) {
		struct host *host = &hosts[host_count - 1];

		if (host->pid && (kill(host->pid, SIGTERM) || reap(host))) {
			print_error("a daemon failed:\n%s", host_log(host));
			result = -1;
		}
	}
	programs_end();
	return result;
}

unsigned host_descriptors(const struct host *host)
{
	char path[64];
	unsigned count = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", host->pid);

	DIR *folder = opendir(path);

	assert_non_null(folder);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	if (folder)
		closedir(folder);
	return count;
}

unsigned long host_status(const struct host *host, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", host->pid);

	const char *line = strstr(read_file(path), name);

	assert_non_null(line);
	return line ? strtoul(line + strlen(name) + 1, NULL, 10) : 0;
}

rlim_t host_limit(const struct host *host, int resource, rlim_t limit)
{
	struct rlimit old;

	assert_int_equal(prlimit(host->pid, resource, NULL, &old), 0);
	assert_int_equal(
		prlimit(host->pid, resource, &(struct rlimit){ limit, old.rlim_max }, NULL), 0);
	return old.rlim_cur;
}
