/* Runs scenes, and gives their players a way to talk. */
#include "scene.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SCENE_LIMIT_S 120u

const char *server_address;
const char *client_address;
struct rdma_event_channel *channel;
static const char *role = "runner";
static int partner = -1;

void fail_at(const char *file, int line, const char *what, long long got, long long wanted)
{
	fprintf(stderr, "%s:%d: in the %s, %s is %lld and not %lld (errno: %s)\n", file, line, role,
		what, got, wanted, strerror(errno));
	_exit(EXIT_FAILURE);
}

bool readable_within(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

void tell(uint32_t number)
{
	expect_equal(send(partner, &number, sizeof(number), MSG_NOSIGNAL), sizeof(number));
}

uint32_t hear(void)
{
	uint32_t number;

	expect_equal(recv(partner, &number, sizeof(number), 0), sizeof(number));
	return number;
}

void rendezvous(void)
{
	tell(0);
	expect_equal(hear(), 0);
}

void cue(const char *name)
{
	const char *path = getenv("CUES");
	int cues = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	char newline;

	expect(cues >= 0);
	printf("cue %s\n", name);
	expect_equal(read(cues, &newline, 1), 1);
	close(cues);
}

static void move_to_far_host(void)
{
	const char *dir = getenv("FAR_DIR");
	const char *network = getenv("FAR_NETNS");

	if (!dir || !network)
		return;

	int namespace = open(network, O_RDONLY | O_CLOEXEC);

	expect_ok(setns(namespace, CLONE_NEWNET));
	close(namespace);
	expect_ok(setenv("PROVERB_DIR", dir, 1));
}

static pid_t cast(void (*part)(void), bool is_server, const int *sockets)
{
	pid_t pid = fork();

	expect(pid >= 0);
	if (pid)
		return pid;
	role = is_server ? "server" : "client";
	partner = sockets[is_server];
	close(sockets[!is_server]);
	alarm(SCENE_LIMIT_S);
	if (is_server)
		move_to_far_host();
	channel = rdma_create_event_channel();
	expect(channel);
	if (part)
		part();
	/* Leaving ends connections, which the other player may still be looking at. */
	rendezvous();
	exit(EXIT_SUCCESS);
}

static bool succeeds(pid_t pid)
{
	int status;

	expect_equal(waitpid(pid, &status, 0), pid);
	if (WIFSIGNALED(status))
		fprintf(stderr, "a player died of signal %d\n", WTERMSIG(status));
	return status == 0;
}

static bool play(const struct scene *scene)
{
	int sockets[2];

	expect_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));

	pid_t server = cast(scene->server, true, sockets);
	pid_t client = cast(scene->client, false, sockets);

	close(sockets[0]);
	close(sockets[1]);

	bool held = succeeds(client);

	if (!held)
		kill(server, SIGKILL);
	held = succeeds(server) && held;
	printf("%s %s\n", held ? "ok  " : "FAIL", scene->name);
	return held;
}

int main(int argc, char **argv)
{
	const struct scene *lists[] = { address_scenes,
					channel_scenes,
					connection_scenes,
					datagram_scenes,
					endpoint_scenes,
					cued_scenes,
					NULL };
	const char *pattern = argc > 3 ? argv[3] : "*";
	unsigned played = 0;
	unsigned failed = 0;

	if (argc < 3) {
		fprintf(stderr, "usage: %s SERVER_ADDRESS CLIENT_ADDRESS [PATTERN]\n", argv[0]);
		return 2;
	}
	server_address = argv[1];
	client_address = argv[2];
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct scene **list = lists; *list; list++) {
		for (const struct scene *scene = *list; scene->name; scene++) {
			if (*list == cued_scenes ? strcmp(pattern, scene->name) != 0
						 : fnmatch(pattern, scene->name, FNM_EXTMATCH) != 0)
				continue;
			played++;
			failed += !play(scene);
		}
	}
	printf("%u scenes, %u failed\n", played, failed);
	return failed || !played;
}
