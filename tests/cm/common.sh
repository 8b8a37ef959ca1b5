# shellcheck shell=bash
# common.sh: plays scenes (scene.h) on the hosts of hosts.sh.

# shellcheck source=tests/lib/hosts.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/hosts.sh"

# open_scenes PATTERN [SERVER_ADDRESS [CLIENT_ADDRESS]]: starts the job "scenes" on the chosen path.
open_scenes() {
	mkfifo "$WORK/jobs/cues"
	CUES=$WORK/jobs/cues FAR_DIR=$(host_dir "$SERVER") FAR_NETNS=/proc/$(host_pid "$SERVER")/ns/net \
		start scenes "$CLIENT" "$SCENES" "${2:-$ADDRESS}" "${3:-$(host_address "$CLIENT")}" "$1"
}

play() {
	open_scenes "$@"
	finish scenes
}

# at_cue NAME COMMAND...
at_cue() {
	wait_output scenes "^cue $1\$"
	"${@:2}"
	echo >"$WORK/jobs/cues"
}

# daemons_at FIRST SECOND [OPTION...]: gives hosts 1 and 2 those addresses, and daemons on them.
daemons_at() {
	local host addresses=("" "$1" "$2")
	path_down
	for host in 1 2; do
		if [[ ${addresses[host]} == *:* ]]; then
			on "$host" ip address replace "${addresses[host]}/64" dev eth0 nodad
		else
			on "$host" ip address replace "${addresses[host]}/16" dev eth0
		fi
		daemon_up "$host" --listen "${addresses[host]}" "${@:3}"
	done
}
