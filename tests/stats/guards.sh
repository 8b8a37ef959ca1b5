#!/bin/bash
# A program that is stopped or wrong spoils nothing for the others, and a guest sees only its own.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"
hosts_up 2

misreporter() {
	start "$1" 1 "$MISREPORTER" "$1"
	wait_output "$1" resting
}

a_silent_program_is_asked_once_and_delays_nothing() {
	path_up local
	subject stopped exchange
	subject healthy exchange
	stats >/dev/null
	misreporter mute
	kill -STOP "$(job_pid stopped)"
	# The daemon serves others while it waits, even if the command that asked has gone.
	spawn impatient 1 "$PROVERB" stats
	wait_output mute asked
	run 1 "$SUBJECT" exchange
	stop impatient
	stats --json | holds '[.programs[].answering] == [false, true, false]' \
		'.programs[0] | .totals.bytes_sent == 300 and .qp_count == 2 and .qps == []' \
		'.programs[1].qps | length == 2'

	local asked
	asked=$(grep -c asked "$(job_log mute)")
	has "$(stats)" 'stats_subject +not answering'
	same "$(grep -c asked "$(job_log mute)")" "$asked"
	kill -CONT "$(job_pid stopped)"
	wait_until "its answer" is_true '.programs[0] | .answering and (.qps | length) == 2'
}

a_program_may_end_while_it_is_asked() {
	path_up local
	misreporter mute
	spawn asker 1 "$PROVERB" stats --json
	wait_output mute asked
	stop mute
	finish asker
	holds '.programs | all(.answering | not)' <"$(job_log asker)"
	stats --json | holds '.programs == [] and .programs_ended == 1'
}

a_malformed_report_ends_only_its_session() {
	local fault faults=(cut host daemon foreign twice type)
	path_up local
	subject healthy exchange
	for fault in "${faults[@]}"; do
		misreporter "$fault"
	done
	stats --json | holds '[.programs[].name] == ["stats_subject"] and .hosts == []' \
		'.programs[0].qps | length == 2'
	for fault in "${faults[@]}"; do
		finish "$fault"
	done
	has "$(<"$WORK/host1/daemon.log")" 'stats_misreporter .*sent a malformed message'
}

a_report_cannot_change_who_it_is_from_or_turn_totals_back() {
	path_up local
	misreporter identity
	stats >/dev/null
	stats --json | holds '.totals.bytes_sent == 1000' \
		".programs[0] | contains({pid: $(job_pid identity), uid: 0, qp_count: 1})" \
		'.programs[0] | .name == "stats_misreporter" and (.qps | length) == 1' \
		'.programs[0].links[0] | .path == "local" and .proxy == null'
	misreporter huge
	stats --json | holds '.totals.bytes_sent | . > 1000 and . < 1e15' \
		'.programs[1].qps[0].bytes_sent > 9e18'
}

a_guest_sees_only_its_own_programs() {
	local nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups) dir=$PWD/dir
	copy_installation "$PWD/copy"
	cp "$SUBJECT" copy/subject
	export PROVERB=$PWD/copy/bin/proverb PROVERB_DIR=$dir
	spawn daemon 1 "$PROVERB" daemon --group "$(id -gn 65534)" --listen "$(host_address 1)" \
		--key-file "$KEY" --peers host2
	wait_until "the daemon" test -S "$dir/socket"
	subject owner exchange exchange
	on 1 "${nobody[@]}" "$PROVERB" run copy/subject exchange
	spawn guest 1 "${nobody[@]}" "$PROVERB" run copy/subject exchange rest
	wait_output guest resting
	stats --json | holds '.scope == "host" and [.programs[].uid] == [0, 65534]' \
		'.totals.bytes_sent == 1200 and (.hosts | length) == 1'
	on 1 "${nobody[@]}" "$PROVERB" stats --json | holds \
		".scope == \"user\" and [.programs[].pid] == [$(job_pid guest)]" \
		'.totals.bytes_sent == 600 and .programs_ended == 1 and .hosts == [] and .pool == null'
	has "$(on 1 "${nobody[@]}" "$PROVERB" stats)" 'Your programs: 1 running, 1 ended'
	on 1 "${nobody[@]}" "$PROVERB" doctor
}

on_fresh_hosts a_silent_program_is_asked_once_and_delays_nothing \
	a_program_may_end_while_it_is_asked a_malformed_report_ends_only_its_session \
	a_report_cannot_change_who_it_is_from_or_turn_totals_back
if has_second_user a_guest_sees_only_its_own_programs; then
	make_key
	on_fresh_hosts a_guest_sees_only_its_own_programs
fi
