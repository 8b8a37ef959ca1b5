# shellcheck shell=bash
# common.sh: runs the scenes of the program named by $1, whose far end is on another host.

# shellcheck source=tests/lib/hosts.sh
source "$(dirname "$0")/../lib/hosts.sh"
hosts_enter "$@"

SCENES=$1
hosts_up 2
path_up direct

# scene NAME: both ends are in one process.
scene() {
	run "$CLIENT" "$SCENES" "$1"
	expect_output client 'PASSED +\] 1 test'
}

# scene_apart NAME: the far end is a child on the other host.
scene_apart() {
	FAR_DIR=$(host_dir "$SERVER") FAR_NETNS=/proc/$(host_pid "$SERVER")/ns/net scene "$1"
}

# says NAME REGEX...: the scene prints each of these.
says() {
	local line
	scene_apart "$1"
	for line in "${@:2}"; do
		expect_output client "^proverb: $line"
	done
}

says_nothing() {
	scene_apart "$1"
	reject_output client '^proverb: '
}

# stock PORT COMMAND...: runs a stock server and its client.
stock() {
	start server "$SERVER" "${@:2}"
	wait_port server "$1"
	run "$CLIENT" "${@:2}" "$ADDRESS"
	finish server
}
