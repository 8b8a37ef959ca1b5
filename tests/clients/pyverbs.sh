#!/bin/bash
# rdma-core's own tests, unmodified, on the link layer given as the argument.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"

PASSES_WANTED=125

# Those for a vendor's device or a GPU are left out.
unpack() {
	copy_rdma_core_tests "$WORK/tests"
	gunzip "$WORK"/tests/*.gz
	rm "$WORK"/tests/test_{mlx5,efa,cuda}*
}

passes() {
	local total skipped
	LIMIT=$((6 * LIMIT)) run 1 /usr/bin/python3 "$WORK/tests/run_tests.py" -v
	total=$(sed -n 's/^Ran \([0-9]*\) tests.*/\1/p' "$(job_log client)")
	skipped=$(sed -n 's/^OK (skipped=\([0-9]*\))$/\1/p' "$(job_log client)")
	echo "$((total - skipped)) of $total pass, and the rest skip"
	((total - skipped >= PASSES_WANTED)) || fail "fewer than $PASSES_WANTED pass"
}

LOG_LINES=400
unpack
two_hosts "$1"
on_path local passes
[[ ${MATRIX:-} != full ]] || on_path proxy passes
