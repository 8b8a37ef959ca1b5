#!/bin/bash
# Each mistake gets one line that names the cause and the remedy, and none hangs.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"

a_missing_program() {
	refused 127 "cannot find the program 'no-such'; install it" proverb run no-such
	mkdir -m 0 closed
	PATH=$PWD/closed:$PATH refused 127 'cannot find the program' \
		setpriv --bounding-set -dac_override,-dac_read_search "$PROVERB" run no-such
	touch plain
	refused 126 "cannot run './plain': Permission denied; check" proverb run ./plain
	echo '#!/no/such/shell' >script
	chmod +x script
	refused 127 'interpreter is missing' proverb run ./script
	refused 125 'argument is missing; use .proverb run' proverb run --mode proxy
}

a_bad_flag() {
	refused 125 'no option --lisen; did you mean --listen' proverb run --lisen eth0 true
	refused 125 'no option --key_file; did you mean --key-file' proverb run --key_file=k true
	refused 125 'no option -x' proverb run -x true
	refused 125 "--mode cannot be 'fast'; give one of auto.direct.proxy" proverb run --mode fast true
	refused 125 'rnr=often' proverb run --fault rnr=often true
	refused 125 '--port needs a value' proverb run --port
	refused 125 '--listen needs a value' proverb run --listen --key-file key true
	refused 125 "PROVERB_PORT cannot be 'x'" env PROVERB_PORT=x "$PROVERB" run true
	refused 125 'cannot read the settings file .*/absent' proverb run --config absent true
	refused 2 '--on-demand takes no value' proverb daemon --on-demand=yes
	refused 2 "'now' is one argument too many" proverb stop now
	no_daemon || fail "a refused command started a daemon"
}

a_bad_command() {
	refused 2 "no command 'deamon'; did you mean 'daemon'" proverb deamon
	refused 2 "did you mean '--version'" proverb version
	refused 2 'proverb run ibv_devinfo' proverb ibv_devinfo
	refused 2 'a command must come before --listen' proverb --listen eth0 run true
}

a_setting_that_differs_from_the_daemons() {
	foreground_daemon --segment-size 64K
	refused 125 'runs with segment_size 65536, not 131072; end it with .proverb stop' \
		proverb run --segment-size 128K true
	refused 1 'runs with link_layer infiniband, not ethernet' proverb env --link-layer ethernet
	has "$(PROVERB_PORT=9 "$AWKWARD" 2>&1)" 'runs with port 4791, not 9'
	proverb run --segment-size 65536 --port 4791 --mode proxy true
	proverb stop
}

a_daemon_that_cannot_start() {
	proverb keygen key
	refused 125 'key.file' proverb run --listen 127.0.0.2 true
	refused 125 "$PWD/absent" proverb run --listen 127.0.0.2 --key-file absent true
	refused 125 '10\.77\.0\.99' proverb run --listen 10.77.0.99 --key-file key true
	refused 125 'no group named no-such' proverb run --log-level off --group no-such true
	refused 125 'cannot write /no/such/log' proverb run --log-file /no/such/log true
	chmod 644 key
	refused 125 'chmod' proverb run --listen 127.0.0.2 --key-file key true
	refused 1 'chmod' proverb daemon --listen 127.0.0.2 --key-file key
	has "$(PROVERB_GROUP=no-such "$AWKWARD" 2>&1)" '^proverb: there is no group named no-such'
}

a_port_that_is_taken() {
	proverb keygen key
	foreground_daemon --listen 127.0.0.2 --key-file key
	refused 125 '4791' proverb run --dir other --listen 127.0.0.2 --key-file key true
	proverb stop
}

a_folder_that_cannot_be_used() {
	touch file
	refused 125 'Not a directory; check --dir' proverb run --dir file/dir true
	mkdir locked
	mount -t tmpfs -o ro locked locked
	refused 125 'Read-only file system; choose another' proverb run --dir locked/dir true
	refused 125 'Read-only file system; choose another' proverb run --dir locked true
}

a_default_folder_that_others_could_change() {
	unset PROVERB_DIR
	on 1 mkdir -m 777 /tmp/proverb-0
	refused 125 '/tmp/proverb-0 is not a folder that you own' on 1 "$PROVERB" run true
	on 1 rmdir /tmp/proverb-0
	on 1 ln -s "$PWD" /tmp/proverb-0
	refused 1 '/tmp/proverb-0 is not a folder that you own' on 1 "$PROVERB" daemon
	on 1 rm /tmp/proverb-0
	if has_second_user "a folder that another user owns"; then
		on 1 install -d -m 700 -o 65534 /tmp/proverb-0
		refused 125 '/tmp/proverb-0 is not a folder that you own' on 1 "$PROVERB" run true
		on 1 rmdir /tmp/proverb-0
	fi
}

a_command_without_its_libraries() {
	mkdir bin
	cp "$PROVERB" bin
	refused 125 'libibverbs.so.1: No such file.*keep the folders' bin/proverb run true
}

a_daemon_that_does_not_answer() {
	foreground_daemon
	kill -s STOP $!
	refused 125 'does not answer' proverb run true
	kill -s CONT $!
	proverb stop
}

# send_fails HOST REGEX: a send from host1 fails. Beside the warnings of each second that it waited,
# there is one line, which gives that cause.
send_fails() {
	local status
	status=$(on 1 timeout "$LIMIT" "$PROVERB" run --listen "$NETWORK" --key-file key \
		--stall-timeout-ms "${STALL:-1500}" "$SEND_TO" "$1" 2>errors)
	proverb stop
	same "$status" "transport retry counter exceeded"
	same "$(grep -vc 'stalled for' errors)" 1
	has "$(grep -v 'stalled for' errors)" "^proverb: .*$2"
}

a_wrong_key() {
	proverb keygen key
	PROVERB_DIR='' daemon_up 2
	send_fails 2 '10.77.0.2 has a different key; copy'
	daemon_down 2
}

a_host_with_no_daemon() {
	proverb keygen key
	send_fails 2 '10.77.0.2 refused the connection on port 4791; start the daemon'
}

an_unreachable_host() {
	proverb keygen key
	STALL=3000 send_fails 3 'cannot reach 10.77.0.3 .*; check the address'
}

# With the preload, the daemon would wait for itself to open that device.
a_daemon_never_takes_its_own_device_for_the_nic() {
	proverb keygen key
	eval "$(proverb env)"
	proverb stop
	refused 1 proverb0 proverb daemon --listen 127.0.0.2 --key-file key --fabric verbs --nic proverb0
}

an_output_that_cannot_be_written() {
	has "$(proverb config 2>&1 >/dev/full || echo "status $?")" 'status 1'
}

hosts_up 2
cases a_missing_program a_bad_flag a_bad_command a_setting_that_differs_from_the_daemons \
	a_daemon_that_cannot_start a_port_that_is_taken a_folder_that_cannot_be_used \
	a_default_folder_that_others_could_change a_command_without_its_libraries \
	a_daemon_that_does_not_answer a_wrong_key a_host_with_no_daemon an_unreachable_host \
	a_daemon_never_takes_its_own_device_for_the_nic an_output_that_cannot_be_written
