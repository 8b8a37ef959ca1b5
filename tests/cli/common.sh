# shellcheck shell=bash
# What the tests of the command share. Each case gets a scratch folder as its working directory,
# with its own PROVERB_DIR.

# shellcheck source=../lib/hosts.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/hosts.sh"

# cases FUNCTION...
cases() {
	local name
	for name; do
		check "$name" in_own_folder "$name"
	done
}

in_own_folder() {
	mkdir "$WORK/$1"
	cd "$WORK/$1"
	export PROVERB_DIR=$PWD/dir
	"$1"
}

proverb() {
	timeout "$LIMIT" "$PROVERB" "$@"
}

# same ACTUAL EXPECTED
same() {
	[[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

# has TEXT REGEX
has() {
	grep -Eq -- "$2" <<<"$1" || fail "no /$2/ in: $1"
}

# prints_nothing COMMAND...: and succeeds, which `same "$(COMMAND)" ""` would not notice.
prints_nothing() {
	local output
	output=$("$@" 2>&1) || fail "$1 gave status $?: $output"
	same "$output" ""
}

# never_prints REGEX COMMAND...: it succeeds and prints something, but not that.
never_prints() {
	local output
	output=$("${@:2}") || fail "$2 gave status $?"
	has "$output" .
	! grep -E -- "$1" <<<"$output" || fail "$2 printed /$1/"
}

# refused STATUS REGEX COMMAND...: it gives that status, and one line on stderr and nothing else.
refused() {
	local status=0
	"${@:3}" >refused.out 2>refused.err || status=$?
	has "$(<refused.err)" "^proverb: .*$2"
	same "$(cat refused.out refused.err | wc -l) line, status $status" "1 line, status $1"
}

# The pids of the live daemons that were started for PROVERB_DIR.
started_daemons() {
	pgrep -f -- "daemon --on-demand --dir=$PROVERB_DIR( |\$)" || true
}

no_daemon() {
	[[ -z $(started_daemons) ]]
}

# foreground_daemon [OPTION...]: leaves its pid in $!.
foreground_daemon() {
	"$PROVERB" daemon "$@" &
	wait_until "the daemon" proverb run --autostart no true 2>/dev/null
}

# copy_installation FOLDER
copy_installation() {
	mkdir -p "$1"
	cp -RP "${PROVERB%/bin/*}"/{bin,lib} "$1"
}

# Another user can be had only as the real root.
as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# has_second_user WHAT: if not, says that WHAT is skipped, or with TESTS_MAY_SKIP=no fails.
has_second_user() {
	! as_nobody true 2>/dev/null || return 0
	[[ ${TESTS_MAY_SKIP:-} != no ]] || fail "$1 needs the real root, and TESTS_MAY_SKIP is no"
	echo "skipped $1: it needs the real root"
	return 1
}
