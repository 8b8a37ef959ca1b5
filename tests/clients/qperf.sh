#!/bin/bash
# qperf's reliable tests. Those named ver_ check the results of atomics.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"

qperf_runs() {
	local test
	start server "$SERVER" qperf
	wait_port server 19765
	carries 2 run "$CLIENT" qperf "$ADDRESS" --time 1 "$@" quit
	finish server
	for test; do
		grep -A1 "^$test:" "$(job_log client)" | grep -Eq '= +[0-9.]*[1-9]' ||
			fail "$test gave no figure"
	done
	neither_prints 'fail|mismatch|error'
}

two_hosts infiniband
for test in rc_{bw,bi_bw,lat} rc_rdma_{read,write}_{bw,lat} rc_rdma_write_poll_lat \
	rc_{compare_swap,fetch_add}_mr ver_rc_{compare_swap,fetch_add}; do
	on_some_path qperf_runs "$test"
done
on_some_path under_check qperf_runs rc_bi_bw
