#!/bin/bash
# run.sh PROGRAM PATTERN PATHS [DAEMON OPTION...]: runs the fault tests whose names match, on each
# of the paths, which are joined by commas. With AFTER_RESTART, the tests kill the server's daemon,
# and that program must then reach the client's host through a new one that "proverb run" starts.

# shellcheck source=tests/lib/hosts.sh
source "$(dirname "$0")/../lib/hosts.sh"
hosts_enter "$@"

program=$1 pattern=$2 paths=$3
shift 3
# Memory must run out with an error, and what is freed must leave the process.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}allocator_may_return_null=1:quarantine_size_mb=1

hosts_up 2
# Some tests count on what a link can hold, and recent kernels let a socket take 32 MiB.
for host in 1 2; do
	on "$host" sh -c 'echo 4096 131072 6291456 >/proc/sys/net/ipv4/tcp_rmem'
done
status=0
for path in ${paths//,/ }; do
	echo "On the $path path:"
	path_up "$path" "$@"
	describe_place SERVER "$SERVER"
	describe_place CLIENT "$CLIENT"
	on "$CLIENT" "$PROVERB" run -- "$program" "$pattern" || status=1
	if [[ ${AFTER_RESTART:-} ]]; then
		describe_place FAR "$CLIENT"
		daemon_down "$SERVER" KILL
		on "$SERVER" "$PROVERB" run --listen "$ADDRESS" --key-file "$KEY" --mode "$SERVER_MODE" \
			-- "$AFTER_RESTART" 'sends_of_every_length_arrive'
		on "$SERVER" "$PROVERB" stop
	fi
done
path_down
exit $status
