#!/bin/bash
# The counters are right.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"
hosts_up 2

# traffic MESSAGES BYTES: the same both ways, as a JSON object.
traffic() {
	echo "{messages_sent: $1, bytes_sent: $2, messages_received: $1, bytes_received: $2}"
}

# expect_totals HOST PATH PROGRAMS: only that path has carried their 50 messages.
expect_totals() {
	on "$1" "$PROVERB" stats --json | holds ".programs == [] and .programs_ended == $3" \
		".totals.paths.$2 == $(traffic $((50 * $3)) $((50000 * $3)))" \
		".totals | contains($(traffic $((50 * $3)) $((50000 * $3))))"
}

totals_by_path_outlive_the_programs() {
	local row
	for row in 'local local' 'direct direct direct' 'proxy proxy proxy' 'mixed proxy direct'; do
		# shellcheck disable=SC2086
		set -- $row
		path_up "$1"
		pingpong 50
		finish client
		finish server
		expect_totals 1 "$2" $(($# == 3 ? 1 : 2))
		[[ ! ${3:-} ]] || expect_totals 2 "$3" 1
	done
}

a_program_counts_once_however_it_ends() {
	path_up local
	run 1 "$SUBJECT" exchange
	subject closer exchange close
	stats --json | holds '.totals.bytes_sent == 600 and .programs == []'
	subject asked exchange
	subject killed exchange
	stats --json | holds '.totals.bytes_sent == 1200'
	stop killed
	stop asked USR1
	stats --json | holds '.totals.bytes_sent == 1200 and .programs_ended == 4'
}

qps_show_their_queues_and_traffic() {
	path_up local
	subject one exchange unpolled
	wait_until "the completions" is_true '.programs[0].qps[0].send_queue.completions == 2'
	stats --json | holds \
		".programs[0] | contains({pid: $(job_pid one), uid: 0, answering: true, qp_count: 4})" \
		'.programs[0].name == "stats_subject"' \
		'.programs[0].qps | all(contains({type: "RC", state: "RTS", path: "local", link: 0}))' \
		'.programs[0].qps | all(.peer_host == "10.77.0.1" and .waiting_for == null)' \
		'.programs[0].qps | .[0].peer_qpn == .[1].qpn and .[1].peer_qpn == .[0].qpn' \
		'.programs[0].qps[0] | contains({messages_sent: 3, bytes_sent: 300, bytes_received: 0})' \
		'.programs[0].qps[1] | contains({messages_received: 3, bytes_received: 300})' \
		'.programs[0].qps[1].receive_queue == {size: 16, used: 2, shared: false, completions: 2}' \
		'.programs[0].qps[2].send_queue == {size: 16, used: 1, outstanding: 0, completions: 2}' \
		".programs[0].links[0] | contains($(traffic 4 400) + {peer_pid: $(job_pid one)})"
	stats --json --brief | holds '.programs[0] | .qp_count == 4 and (has("qps") or has("links") | not)'
}

troubles_are_counted_by_cause_and_outlive_their_qps() {
	path_up local
	subject starved starve
	subject unready unready
	subject wrong bad-key
	subject lossy drop
	subject tidy bad-key destroy
	wait_until "the stall" is_true '.totals.stalls.refused == 1 and .totals.drops == 1'
	stats --json | holds \
		'.programs[0].qps[0] | .waiting_for == "receive" and .rnrs > 0 and .stalled_ms == 0' \
		'.programs[1].qps[0] | .waiting_for == "refused" and .stalled_ms >= 1000' \
		'.programs[1].qps[0] | .send_queue.outstanding == 1' \
		'.programs[1].qps[1] | contains({state: "RESET", peer_host: null, path: null})' \
		'.programs[2].qps[0] | .state == "ERR" and .errors == 1 and .peer_qpn != null' \
		'.programs[3].qps[0] | .type == "UD" and .drops == 1' \
		'.programs[4] | .qps == [] and .totals.errors > 0' \
		'.programs[4].totals.errors == .programs[2].totals.errors' \
		'.totals.errors == ([.programs[].totals.errors] | add)' \
		'.totals.stalls == {room: 0, answer: 0, route: 0, refused: 1}'
}

# The receiver is stopped, so the sender uses up its credit and fills its ring.
a_full_proxy_shows_its_credit_and_pool() {
	path_up proxy --buffer-pool-mb 2
	export PROVERB_STALL_TIMEOUT_MS=0
	start sink 2 ib_write_bw -F -s 1048576 --run_infinitely
	wait_port sink 18515
	start source 1 ib_write_bw -F -s 1048576 -u 0 --run_infinitely host2
	wait_until "traffic" is_true '.totals.paths.proxy.bytes_sent > 4194304'
	on 2 "$PROVERB" stats --json | holds '.pool.size_bytes == 2097152 and .pool.peak_bytes > 0' \
		'.programs[0].links[0].proxy | .buffer_bytes > .pool_bytes'
	kill -STOP "$(job_pid sink)"
	wait_until "the stall" is_true '.totals.stalls.room == 1'
	stats --json | holds '.programs[0].qps[0] | .waiting_for == "room" and .path == "proxy"' \
		'.programs[0] | .qps[0].link == .links[0].id' \
		'.programs[0].links[0] | .blocked and .peer_host == "10.77.0.2" and .peer_pid == null' \
		'.programs[0].links[0].proxy | .credit_bytes < 1024 and .waits > 0' \
		'.hosts[0] | contains({address: "10.77.0.2", state: "up", fabric: "tcp", link_count: 1})' \
		'.hosts[0].bytes_sent >= .programs[0].links[0].proxy.bytes_sent'
}

ten_thousand_qps_are_each_listed_once() {
	path_up local
	subject many many
	# Two at once.
	stats >table &
	stats --json | grep '"qpn"' >listed
	wait $!
	same "$(wc -l <listed) $(sort -u listed | wc -l) $(grep -c RESET table)" "10000 10000 10000"
}

on_fresh_hosts totals_by_path_outlive_the_programs a_program_counts_once_however_it_ends \
	qps_show_their_queues_and_traffic troubles_are_counted_by_cause_and_outlive_their_qps \
	a_full_proxy_shows_its_credit_and_pool ten_thousand_qps_are_each_listed_once
