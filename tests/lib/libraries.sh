# shellcheck shell=bash
# libraries.sh: what must hold of our libraries, both as built and as installed.

# need_libc_alone FOLDER
need_libc_alone() {
	local needed
	needed=$(objdump -p "$1"/lib{ibverbs,rdmacm}.so.1 | awk '$1 ~ /NEEDED|R.*PATH/ { print $2 }')
	[[ $needed == *libc.so.6* ]] || fail "cannot read what the libraries in $1 need"
	! grep -Evx 'lib(c|dl|pthread|ibverbs|rdmacm)\.so(\.[0-9])?|ld-linux.*|[$]ORIGIN' <<<"$needed" ||
		fail "the libraries in $1 need more than libc"
}
