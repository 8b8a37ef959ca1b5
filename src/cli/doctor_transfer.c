#include "cli/doctor_transfer.h"

#include "base/log.h"
#include "cli/doctor_ends.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRIAL_SECONDS 15u

/* In a child; meeting is its end of a pipe from the target to the initiator. */
typedef void part(const struct address *host, int meeting);

/* Returns the child, or -1 after logging. */
static pid_t start(const struct trial *trial, part *play, int meeting)
{
	fflush(stdout);

	pid_t child = fork();

	if (child < 0)
		log_error("cannot start a process: %s; check `ulimit -u`", strerror(errno));
	if (child)
		return child;

	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(TRIAL_SECONDS);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(trial->trap, STDERR_FILENO);
	if (trial->through_proxy)
		setenv("PROVERB_MODE", "proxy", 1);
	end_load(trial->folder);
	if (play)
		play(&trial->host, meeting);
	exit(EXIT_SUCCESS);
}

static bool succeeds(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, 0) != child)
		return false;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		log_error("it did not finish within %u s; check that the daemon is not stopped",
			  TRIAL_SECONDS);
	else if (WIFSIGNALED(status))
		log_error("a process was ended by a signal: %s; install Proverb again",
			  strsignal(WTERMSIG(status)));
	return WIFEXITED(status) && !WEXITSTATUS(status);
}

bool trial_load(const struct trial *trial)
{
	/* If it was ignored, there would be no status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	return succeeds(start(trial, NULL, -1));
}

bool trial_transfer(const struct trial *trial)
{
	int meeting[2];

	if (pipe2(meeting, O_CLOEXEC)) {
		log_error("cannot make a pipe: %s; check `ulimit -n`", strerror(errno));
		return false;
	}

	pid_t target = start(trial, end_be_target, meeting[1]);

	close(meeting[1]);

	bool initiated = target > 0 && succeeds(start(trial, end_be_initiator, meeting[0]));

	close(meeting[0]);
	if (initiated || target < 0)
		return succeeds(target);

	/* A target that failed first is the cause; one that still waits has nothing to add. */
	siginfo_t ended = { 0 };

	if (!waitid(P_PID, (id_t)target, &ended, WEXITED | WNOHANG | WNOWAIT) && ended.si_pid) {
		(void)succeeds(target);
	} else {
		kill(target, SIGKILL);
		waitpid(target, NULL, 0);
	}
	return false;
}
