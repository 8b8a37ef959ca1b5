#!/bin/bash
# --check reports what hardware lets pass, and nothing of a correct program.

# shellcheck source=tests/debug/common.sh
source "$(dirname "$0")/common.sh"

QP='qp 0x[0-9a-f]{6}'
LEFT='2 regions, 1 CQ, 1 protection domain$'

stock_is_clean() {
	stock "$@"
	reject_output server '^proverb: '
	reject_output client '^proverb: '
}

check off says_nothing buffer_changed
export PROVERB_CHECK=yes
check changed says buffer_changed \
	"$QP: check: the buffer of the write with wr_id 7 \(4096 bytes at 0x[0-9a-f]+\) was changed before"
check datagram says datagram_changed "$QP: check: the buffer of the send with wr_id 7 .* was changed"
check reused says_nothing buffer_reused_correctly
check deregistered says region_deregistered \
	"$QP: check: region 0x[0-9a-f]+ is deregistered while the send with wr_id 7"
check unmapped says region_unmapped "$QP: write with wr_id 7 failed: .* touches a page that is not mapped"
check small-cq says cq_too_small "check: cq 0x[0-9a-f]+ has 7 entries, too few for .* 8 receives"
check fitting-cq says_nothing cq_just_large_enough
check leftovers says objects_left "check: still alive when the device is closed: $LEFT" \
	"check: still alive at exit: $LEFT"
for kind in rc uc ud srq; do
	check "$kind-pingpong" stock_is_clean 18515 "ibv_${kind}_pingpong" -c -n 200 -s 1024
done
for test in write_lat send_lat read_lat; do
	check "ib_$test" stock_is_clean 18515 "ib_$test" -F -n 200
done
check ib_send_bw stock_is_clean 18515 ib_send_bw -F -n 200 -b
