#include "daemon/daemon.h"

#include "base/random.h"
#include "daemon/lifetime.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int report(int err, const char *action)
{
	struct failure failure;

	failure_of_resource(&failure, -err, action);
	log_error("%s", failure.text);
	return err;
}

static void on_signal(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	(void)events;
	if (read(watch->fd, &info, sizeof(info)) > 0)
		container_of(watch, struct daemon, signals)->stopping = true;
}

static int watch_signals(struct daemon *daemon)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	(void)signal(SIGPIPE, SIG_IGN);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	daemon->signals = (struct watch){ .fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
					  .ready = on_signal };
	return daemon->signals.fd < 0 ? -errno
				      : loop_watch(&daemon->loop, &daemon->signals, EPOLLIN);
}

/* Each program and each proxied link takes a descriptor. */
static void allow_most_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	(void)setrlimit(RLIMIT_NOFILE, &limit);
}

static int prepare(struct daemon *daemon)
{
	int err = watch_signals(daemon);

	if (!err)
		err = random_fill(&daemon->next_session, sizeof(daemon->next_session));
	if (!err)
		err = random_fill(&daemon->next_qpn, sizeof(daemon->next_qpn));
	if (err)
		return report(err, "start");
	/* The ids never wrap, and none is 0. */
	daemon->next_session = daemon->next_session >> 1 | 1;
	list_init(&daemon->refused);
	list_init(&daemon->memberships);
	daemon->self = address_from_ipv4(INADDR_LOOPBACK);
	memcpy(daemon->interface, "lo", sizeof("lo"));
	daemon->ifindex = if_nametoindex(daemon->interface);
	return 0;
}

static int serve(struct daemon *daemon)
{
	int err = door_open(daemon);

	if (err)
		return err;
	lifetime_open(daemon);
	log_info("serving %s as host %s", daemon->settings->dir,
		 address_format(&daemon->self).text);
	if (daemon->options->ready)
		daemon->options->ready(daemon->options->context);
	while (!daemon->stopping)
		loop_turn(&daemon->loop, NEVER);
	sessions_close(daemon);
	lifetime_close(daemon);
	accounts_free(daemon);
	return 0;
}

int daemon_run(const struct settings *settings, const struct daemon_options *options)
{
	struct daemon daemon = { .settings = settings, .options = options, .stopper = -1 };

	allow_most_descriptors();

	int err = loop_open(&daemon.loop);

	if (err)
		return report(err, "start");
	err = door_lock(&daemon);
	if (err)
		goto close_loop;
	err = prepare(&daemon);
	if (!err)
		err = serve(&daemon);
	loop_drop(&daemon.loop, &daemon.signals);
	door_unlock(&daemon);
	if (daemon.stopper >= 0)
		close(daemon.stopper);
close_loop:
	loop_close(&daemon.loop);
	return err;
}
