#!/bin/bash
# fio's rdma engine, which has no way to verify data.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter_for_each_path "$@"

# transfer VERB [OPTION...]: fio connects with no RNR retries, so its server needs a receive posted for
# each of the 64 blocks.
transfer() {
	local job=(fio --ioengine=rdma --port=8998 --bs=64k --size=4m "${@:2}")
	READY='waiting for connection' meet \
		stdbuf -oL "${job[@]}" --name=server --rw=read --iodepth=64 -- \
		"${job[@]}" --name=client --hostname="$ADDRESS" --verb="$1" --rw=write --iodepth=1
	both_print 'err= 0'
	expect_output client 'io=4096KiB'
}

two_hosts infiniband
for verb in write read send; do
	on_every_path carries $((4 << 20)) transfer "$verb" --thread
	# By default a forked child does the work. It leaves by _exit, so its counters are lost.
	on_some_path transfer "$verb"
done
