#!/bin/bash
# DAPL's test programs. Several exit with 0 when they fail, so their output decides.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter_for_each_path "$@"

# dat_verdict REGEX
dat_verdict() {
	both_print "$1"
	neither_prints 'FAILED|Error|ERR'
}

client_has_paused() {
	[[ $(process_state "$(job_pid client)") == T ]]
}

# run_until connect|disconnect PROGRAM OPTION...: see dat_pause.c.
run_until() {
	start server "$SERVER" stdbuf -oL "${@:2}" -s
	wait_asleep server
	PAUSE_BEFORE=$1 LD_PRELOAD=$PROGRAMS/libclients_dat_pause.so \
		start client "$CLIENT" "${@:2}" -h "$ADDRESS"
	wait_until "the client to be about to $1" job_reaches client client_has_paused
}

run_to_the_end() {
	kill -s CONT "$(job_pid client)"
	finish client
	finish server
}

meet_in_order() {
	run_until connect "$@"
	wait_asleep server
	run_to_the_end
}

run_dtest() {
	carries 80000000 meet_in_order dtest "$@"
	dat_verdict 'Test Complete\. PASSED'
}

run_dtest_with_data_check() {
	carries 1000000 meet_in_order dtest -P proverb -W -D -B 10 -b 200000
	dat_verdict 'Test Complete\. PASSED'
}

run_dtestx() {
	carries 256 meet_in_order dtestx -P "$1"
	dat_verdict 'immed/atomic test PASSED'
}

# It only connects, and moves no data.
run_dtestcm() {
	run_until disconnect dtestcm -P "$1" -c 10 -w
	wait_output server 'ALL 10 CONNECTED'
	run_to_the_end
	dat_verdict 'Test Complete\.'
}

# The ucm provider's addresses are a QP number and a LID, which the server prints.
serve_dtestsrq() {
	local target
	start server "$SERVER" stdbuf -oL dtestsrq -P "$1" -s
	wait_output server 'server ready'
	target=$(sed -n 's/.*(QPN)=\(.*\), port(LID)=/-q \1 -l /p' "$(job_log server)")
	# shellcheck disable=SC2086
	run "$CLIENT" dtestsrq -P "$1" ${target:--h $ADDRESS}
	finish server
}

run_dtestsrq() {
	carries 12000 serve_dtestsrq "$1"
	dat_verdict 'SRQ Test Complete\.'
}

# serve_dapltest PROVIDER TEST ARGUMENT...
serve_dapltest() {
	start server "$SERVER" stdbuf -oL dapltest -T S -D "$1"
	wait_output server 'Service Point Ready'
	run "$CLIENT" dapltest -T "$2" -s "$ADDRESS" -D "$1" -i 20 "${@:3}"
}

run_dapltest() {
	carries 80000 serve_dapltest "$@"
	expect_output client 'Total Time'
	neither_prints 'rror|fail|FAIL|ERR'
}

transactions() {
	run_dapltest "$1" T -V client SR 256 server RW 4096 server SR 256 client SR 256 \
		server RR 4096 server SR 256
}

two_hosts infiniband
# dtest's messages are 4 MiB, and without -B it writes a thousand each way.
LIMIT=$((4 * LIMIT)) on_path local run_dtest
[[ ${MATRIX:-} != full ]] || LIMIT=$((4 * LIMIT)) on_every_path run_dtest -P proverb
on_every_path run_dtest -P proverb -B 20
on_every_path run_dtest_with_data_check
on_every_path run_dtestx proverb
on_every_path transactions proverb
on_path local under_check transactions proverb
for provider in proverb-{cma,ucm} ofa-v2-{mlx4_0-1,ib0,mcm-1}; do
	on_some_path run_dtest -P "$provider" -B 20
done
for provider in proverb-{cma,ucm}; do
	on_some_path run_dtestx "$provider"
done
for provider in proverb{,-cma,-ucm}; do
	on_some_path run_dtestcm "$provider"
	on_some_path run_dtestsrq "$provider"
done
# dapltest can name a server only by its IP address, which ucm does not take.
on_some_path transactions proverb-cma
for provider in proverb{,-cma}; do
	on_some_path run_dapltest "$provider" P RW 65536
	on_some_path run_dapltest "$provider" P RR 65536
done
