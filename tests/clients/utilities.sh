#!/bin/bash
# The programs of ibverbs-utils.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=stacks.sh
source "$(dirname "$0")/stacks.sh"
hosts_enter "$@"

two_hosts infiniband
on_every_path devinfo
for transport in rc uc ud srq; do
	on_every_path pingpong "$transport" -c
	on_every_path pingpong "$transport" -c -e
done
on_every_path pingpong rc -c -g 0
on_every_path pingpong xsrq
on_some_path pingpong xsrq -e
# The extended API, timestamps, and on-demand paging: explicit, implicit and prefetched.
for options in -N -t -o "-o -O" "-o -P"; do
	# shellcheck disable=SC2086
	on_some_path pingpong rc -c $options
done

two_hosts ethernet
on_path local devinfo
for transport in rc uc ud srq; do
	on_some_path pingpong "$transport" -c -g 1
done
