# shellcheck shell=bash
# What the tests of stats, top and doctor share. They watch host1.

# shellcheck source=../cli/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cli/common.sh"

# A name with all that could break a line, a string, a label or a terminal, and as it is shown.
# shellcheck disable=SC2034
AWKWARD_NAME=$'a"b\\c\n\e[2J\t\xff\xc2\x9b\xe2\x80\xae%s{\xc3\xa9\xe6\xbc\xa2}\xe6' \
	AWKWARD_SHOWN='a"b\c??[2J????%s{é漢}?' AWKWARD_ASCII='a"b\c??[2J???????%s{?????}?'

# on_fresh_hosts FUNCTION...: runs each as a case, in a folder of its own, with no daemon before.
on_fresh_hosts() {
	local name
	for name; do
		mkdir "$WORK/$name"
		cd "$WORK/$name"
		check "$name" "$name"
		path_down
	done
}

stats() {
	on 1 timeout "$LIMIT" "$PROVERB" stats "$@"
}

# holds FILTER...: each of jq's filters is true of the JSON on stdin.
holds() {
	local report filter
	report=$(cat)
	# One run of jq decides, since it is slow to start; the rest only find the filter to blame.
	[[ $(jq -c "[$(printf '(%s),' "$@") true] | unique" <<<"$report") != '[true]' ]] || return 0
	for filter; do
		[[ $(jq "$filter" <<<"$report") == true ]] || break
	done
	fail "$filter is false of: ${report:0:6000}"
}

is_true() {
	stats --json | jq -e "$1" >/dev/null
}

# subject JOB STEP...: starts that program on host1, and waits until it has done the steps.
subject() {
	start "$1" 1 "$SUBJECT" "${@:2}" rest
	wait_output "$1" resting
}

# named_subject JOB NAME STEP...
named_subject() {
	ln -s "$SUBJECT" "$2"
	SUBJECT=$PWD/$2 subject "$1" "${@:3}"
}

# pingpong ITERATIONS: starts the jobs "server" and "client", with messages of 1000 bytes.
pingpong() {
	start server "$SERVER" ibv_rc_pingpong -e -s 1000 -n "$1"
	wait_port server 18515
	start client "$CLIENT" ibv_rc_pingpong -e -s 1000 -n "$1" "$ADDRESS"
}
