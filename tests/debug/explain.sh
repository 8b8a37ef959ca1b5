#!/bin/bash
# Each failure is explained in one line, in the program's terms.

# shellcheck source=tests/debug/common.sh
source "$(dirname "$0")/common.sh"

QP='qp 0x[0-9a-f]{6}'

only_the_owner_learns_addresses() {
	says write_past_the_region \
		"$QP: write of 4096 bytes at 0x[0-9a-f]+ ends 1 byte past region 0x[0-9a-f]+ \(65536 bytes" \
		"$QP: write of 4096 bytes with wr_id 0 was rejected by $QP on [0-9.]+: the range is not inside the region$"
}

lines_are_rate_limited() {
	says all_unsignalled "$QP: send queue full: all 16 requests are unsignalled" "more lines of this kind"
	(($(grep -c unsignalled, "$(job_log client)") < 100)) || fail "1000 refusals gave too many lines"
}

the_level_turns_lines_off_and_up() {
	PROVERB_LOG_LEVEL=off says_nothing write_past_the_region
	PROVERB_LOG_LEVEL=info says healthy_probes "receive queue full: all 16 receives are posted"
}

check owner only_the_owner_learns_addresses
check local-key says wrong_local_key \
	"$QP: write with wr_id 0 failed: its buffer of 8 bytes at 0x[0-9a-f]+ uses key 0x[0-9a-f]+, which names no"
check short-receive says receive_too_short \
	"$QP: a send of 11 bytes .* does not fit the receive with wr_id 5, which has 10$" \
	"$QP: send of 11 bytes .* rejected .*: the posted receive is too short$"
check rnr says no_receive "$QP: send with wr_id 0 failed: $QP on [0-9.]+ had no receive posted, and rnr_retry is 1$"
check mask says missing_attribute "$QP: INIT to RTR lacks IBV_QP_MIN_RNR_TIMER$"
check batch says flawed_batches \
	"$QP: this type of QP does not take opcode 4$" \
	"$QP: a batch has more requests than max_send_wr, 16$" \
	"$QP: a request has 100 scatter entries, and max_send_sge is [0-9]+$" \
	"$QP: an inline request is longer than max_inline_data, [0-9]+$" \
	"$QP: the device has no TSO$"
check bind says zero_based_window "$QP: a type 1 window cannot be zero-based"
check limit lines_are_rate_limited
check healthy says_nothing healthy_probes
check level the_level_turns_lines_off_and_up
