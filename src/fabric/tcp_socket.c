#include "fabric/tcp_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define STUCK_RETRANSMITS 2
#define STUCK_SILENCE_MS 600

void tcp_socket_tune(int fd)
{
	int on = 1;

	(void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

bool tcp_socket_stuck(int fd)
{
	struct tcp_info info;
	socklen_t len = sizeof(info);

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len))
		return false;
	/* Probes count while data cannot leave at all; a live receiver answers each one. */
	return (info.tcpi_retransmits >= STUCK_RETRANSMITS ||
		info.tcpi_probes >= STUCK_RETRANSMITS) &&
	       info.tcpi_last_ack_recv >= STUCK_SILENCE_MS;
}
