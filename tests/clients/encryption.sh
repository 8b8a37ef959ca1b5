#!/bin/bash
# What the switch between two hosts sees of a program's data.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"

CAPTURE=$WORK/jobs/switch.pcap
# rping starts each buffer with this.
MARKER=rdma-ping-
PINGS=20
SIZE=4096

# Packets reach the file in order, so all that were sent before this word are there once it is.
capture_has_reached() {
	on "$CLIENT" bash -c "echo $1 >/dev/udp/$ADDRESS/9"
	grep -aqs "$1" "$CAPTURE"
}

# capture_pings [DAEMON OPTION...]
capture_pings() {
	local options=(-a "$ADDRESS" -C "$PINGS" -S "$SIZE" -V)
	path_up "$LINK_PATH" "$@"
	dumpcap -q -P -i switch -w - >"$CAPTURE" 2>"$(job_log dumpcap)" &
	echo $! >"$WORK/jobs/dumpcap.pid"
	wait_until "the capture to start" job_reaches dumpcap capture_has_reached first-word
	meet rping -s "${options[@]}" -- rping -c "${options[@]}"
	wait_until "the capture to catch up" job_reaches dumpcap capture_has_reached last-word
	stop dumpcap
	(($(wc -c <"$CAPTURE") > 2 * PINGS * SIZE)) || fail "the data did not cross the switch"
}

data_is_open() {
	capture_pings
	grep -aq "$MARKER" "$CAPTURE" || fail "the capture lacks the marker"
}

data_is_hidden_by_encrypt() {
	capture_pings --encrypt yes
	! grep -aq "$MARKER" "$CAPTURE" || fail "the marker crossed the switch in the clear"
}

hosts_up 2
# On the first, the programs would connect directly but for the setting.
for path in direct proxy; do
	on_path "$path" data_is_open
	on_path "$path" data_is_hidden_by_encrypt
done
