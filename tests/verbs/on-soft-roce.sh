#!/bin/bash
# on-soft-roce.sh BUILD: runs the verbs tests on the machine's first device, which is Soft-RoCE, but
# for those that it is known not to pass. This shows that what they expect is right.
set -euo pipefail

export VERBS_SKIP=${0%/*}/soft-roce.txt
status=0
for program in "${1:?usage: $0 BUILD}"/tests/verbs/verbs_*_test; do
	"$program" || status=1
done
exit $status
