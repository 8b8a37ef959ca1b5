#!/bin/bash
# The newest releases, which install.sh put in the folder named by LATEST, work with this build.
if [[ ! ${LATEST:-} ]]; then
	echo "skipped: LATEST is not set; 'make test-latest' installs the releases and sets it"
	exit 77
fi
# shellcheck source=../common.sh
source "$(dirname "$0")/../common.sh"
# shellcheck source=../stacks.sh
source "$(dirname "$0")/../stacks.sh"
hosts_enter "$@"

# conda-forge's libfabric has no programs, so the system's fi_pingpong loads it.
with_latest_libraries() {
	export LD_LIBRARY_PATH=$LATEST/lib
	[[ $(ldd "$(command -v fi_pingpong)") == *"$LATEST/lib/libfabric"* ]] || fail "old libfabric"
	"$@"
}

on_some_path_with_latest() {
	on_some_path with_latest_libraries "$@"
}

# The one-sided tests end with a fence. UCX 1.22's default kind reads with a key that is valid on no
# device but mlx5, and fails on Soft-RoCE too: see docs/compatibility.md.
on_some_path_with_usable_fence() {
	if [[ $2 == ucp_* ]]; then
		UCX_FENCE_MODE=weak on_some_path "$@"
	else
		on_some_path "$@"
	fi
}

rping_checks_data() {
	local options=(-a "$ADDRESS" -C 100 -S 4096 -V)
	carries 400000 meet rping -s "${options[@]}" -- rping -c "${options[@]}"
}

recent_verbs_match_their_headers() {
	"$CC" -Wall -Werror -I "$LATEST/include" -o "$WORK/recent" "$TESTS/clients/latest/recent_verbs.c" \
		"$LATEST/lib/libibverbs.so" -Wl,-rpath-link,"$LATEST/lib" -lcmocka
	run 1 "$WORK/recent"
	expect_output client 'PASSED +\] [1-9]'
}

# shellcheck disable=SC2034
HOSTS_KEEP=("$LATEST")
PATH=$LATEST/bin:$PATH
two_hosts infiniband
on_path local has_symbols_of "$LATEST/lib"
on_path local vendors_load "$LATEST/lib"
on_path local devinfo
on_path local recent_verbs_match_their_headers
for transport in rc uc ud srq; do
	on_some_path pingpong "$transport" -c
done
on_some_path rping_checks_data
ucx_tests on_some_path_with_usable_fence
fabric_tests on_some_path_with_latest
