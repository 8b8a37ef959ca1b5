# shellcheck shell=bash
# cases.sh: stock programs on two daemons that share a NIC, whatever that NIC is. Its user sets NIC
# to the device's name, and defines:
#
#	with_nic HOST COMMAND...   executes the command on the host, where it can open the device
#	nic_bytes                  prints how much the device has carried, by the kernel's count

# shellcheck source=tests/clients/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../clients/common.sh"

SHARING_PORT=4792

sharing_dir() {
	echo "$WORK/host$1-sharing"
}

sharing_log() {
	echo "$(sharing_dir "$1")/daemon.log"
}

# sharing_exec HOST [OPTION...]: becomes a daemon on the NIC.
sharing_exec() {
	make_key
	mkdir -p "$(sharing_dir "$1")"
	with_nic "$1" "$PROVERB" daemon --dir "$(sharing_dir "$1")" --listen "$(host_address "$1")" \
		--port "$SHARING_PORT" --key-file "$KEY" --log-level info --fabric verbs --nic "$NIC" "${@:2}"
}

sharing_listens() {
	! process_ended "$(daemon_pid "$1-sharing")" || fail "the sharing daemon of host$1 ended"
	[[ -S $(sharing_dir "$1")/socket ]]
}

# sharing_up HOST [OPTION...]: replaces the host's daemon on the NIC.
sharing_up() {
	sharing_down "$1"
	rm -rf "$(sharing_dir "$1")"
	mkdir "$(sharing_dir "$1")"
	make_key
	sharing_exec "$@" </dev/null >"$(sharing_log "$1")" 2>&1 &
	echo $! >"$(sharing_dir "$1")/daemon.pid"
	wait_until "the sharing daemon of host$1" sharing_listens "$1"
}

sharing_down() {
	[[ ! -e $(sharing_dir "$1")/daemon.pid ]] || daemon_down "$1-sharing"
}

# Programs ask for no path: the fabric alone must send them through the proxy.
share_nic() {
	sharing_up 1 "$@"
	sharing_up 2 "$@"
	path_choose direct
}

# Replaces the harness's own, so that programs use the sharing daemons.
start() {
	spawn "$1" "$2" "$PROVERB" run --dir "$(sharing_dir "$2")" --autostart no -- "${@:3}"
}

# Adds up what TCP has delivered to the sockets that ss lists.
received_bytes() {
	awk -v RS='[ \n]' -F: '$1 == "bytes_received" { sum += $2 } END { printf "%.0f\n", sum }'
}

# crosses_nic BYTES COMMAND...
crosses_nic() {
	local before moved
	before=$(nic_bytes)
	"${@:2}"
	moved=$(($(nic_bytes) - before))
	((moved >= $1)) || fail "$NIC carried $moved bytes, not $1"
}

# pingpong TRANSPORT SIZE COUNT [OPTION...]
pingpong() {
	PORT=18515 meet_alike "ibv_$1_pingpong" -c -s "$2" -n "$3" "${@:4}"
	both_print "^$3 iters in"
	neither_prints invalid
}

# perftest PROGRAM SIZE COUNT [OPTION...]
perftest() {
	local size=(-s "$2")
	[[ $1 != *atomic* ]] || size=()
	PORT=18515 meet_alike "$1" -F "${size[@]}" -n "$3" "${@:4}"
	# On a busy machine it cannot calibrate its clock, and prints "inf" for the figures.
	expect_output client "^ *$2 +$3 "
}

# Connects through the connection manager, and compares what a read and a write have moved.
rping_checked() {
	meet rping -s -a "$ADDRESS" -V -S "$2" -C "$3" -- rping -c -a "$ADDRESS" -V -S "$2" -C "$3"
	neither_prints 'mismatch|failed'
}

# over_nic FUNCTION WHAT SIZE COUNT [OPTION...]: one case.
over_nic() {
	check "$NIC${NOTE:+, $NOTE}: $*" crosses_nic $(($3 * $4)) "$@"
}

no_connection_was_lost() {
	local logs
	logs=$(cat "$(sharing_log 1)" "$(sharing_log 2)")
	! grep 'NIC connection.*ended' <<<"$logs" || fail "a connection was lost"
}

stock_clients() {
	share_nic
	over_nic pingpong rc 4096 200
	over_nic pingpong rc 3000000 3 -e
	over_nic pingpong ud 1024 100
	over_nic perftest ib_write_bw 1048576 16
	over_nic perftest ib_read_bw 1048576 16
	over_nic perftest ib_atomic_lat 8 100
	over_nic rping_checked rping 65000 20
	check "$NIC: one connection served them all" no_connection_was_lost
}

short_send_queue() {
	local NOTE="a send queue of 4"
	share_nic --nic-queue-depth 4 --segment-size 16384
	over_nic perftest ib_write_bw 262144 "$1" -b
	over_nic pingpong srq 100000 32 -q 8
	check "$NIC, $NOTE: the connection held" no_connection_was_lost
}

# refuses_to_start REGEX [OPTION...]
refuses_to_start() {
	local status=0
	(sharing_exec 1 "${@:2}") >"$(job_log daemon)" 2>&1 || status=$?
	((status != 0)) || fail "the daemon started"
	expect_output daemon "$1"
	(($(wc -l <"$(job_log daemon)") == 1)) || fail "the daemon printed more than one line"
}

bad_settings() {
	sharing_down 1
	check "a missing device" refuses_to_start "absent0.*ENODEV.*$NIC" --nic absent0
	check "encryption" refuses_to_start encrypt --encrypt yes
}

# program_is_refused REGEX: a request stalls, and a connection through the connection manager
# fails. Each time the program prints the reason.
program_is_refused() {
	start server "$SERVER" ibv_rc_pingpong -e
	wait_port server 18515
	PROVERB_STALL_TIMEOUT_MS=0 start client "$CLIENT" ibv_rc_pingpong -e "$ADDRESS"
	wait_output client "$1"
	stop client
	stop server

	start client "$CLIENT" rping -c -a "$ADDRESS"
	finish client any
	((JOB_STATUS != 0)) || fail "rping connected"
	expect_output client "$1"
}
