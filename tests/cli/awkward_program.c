/* Opens the device from a program that is a poor parent for a daemon: it has threads, a SIGCHLD
 * handler, fork handlers, blocked and ignored signals, an open pipe and a single CPU. It prints the
 * device's name, and fails if it noticed the daemon's start.
 *
 * Usage: awkward_program [hold]     With hold it keeps the device until its input ends. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 4

static volatile sig_atomic_t disturbed;

static void on_child(int number)
{
	(void)number;
	disturbed = 1;
}

static void on_fork(void)
{
	disturbed = 1;
}

static void require(int condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "awkward_program: %s\n", what);
	_exit(EXIT_FAILURE);
}

static void *open_device(void *unused)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

	(void)unused;
	if (devices)
		ibv_free_device_list(devices);
	return context;
}

static void become_awkward(void)
{
	cpu_set_t one_cpu;
	sigset_t blocked;

	CPU_ZERO(&one_cpu);
	CPU_SET(sched_getcpu(), &one_cpu);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	signal(SIGCHLD, on_child);
	signal(SIGUSR1, SIG_IGN);
	require(!sched_setaffinity(0, sizeof(one_cpu), &one_cpu) &&
			!sigprocmask(SIG_BLOCK, &blocked, NULL) &&
			!pthread_atfork(on_fork, NULL, NULL),
		"cannot set itself up");
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	void *contexts[THREADS];
	int ends[2];
	char byte;

	become_awkward();
	require(!pipe2(ends, O_NONBLOCK), "cannot make a pipe");
	for (int i = 0; i < THREADS; i++)
		require(!pthread_create(&threads[i], NULL, open_device, NULL),
			"cannot start a thread");
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], &contexts[i]);
		require(contexts[i] != NULL, "cannot open the device");
	}
	close(ends[1]);
	require(read(ends[0], &byte, 1) == 0, "another process holds its pipe");
	require(!disturbed, "a signal or fork handler ran");
	require(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD, "it has a child");
	puts(ibv_get_device_name(((struct ibv_context *)contexts[0])->device));
	fflush(stdout);
	while (argc > 1 && !strcmp(argv[1], "hold") && getchar() != EOF)
		continue;
	for (int i = 0; i < THREADS; i++)
		ibv_close_device(contexts[i]);
	return 0;
}
