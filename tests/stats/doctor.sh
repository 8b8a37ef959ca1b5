#!/bin/bash
# doctor passes what works, and names the cause and the remedy of each fault.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"
hosts_up 2
make_key

# doctor STATUS VERDICTS ARGUMENT...: VERDICTS lists the checks that fail. The output is in $said.
doctor() {
	local status=0
	said=$(on 1 timeout "$LIMIT" "$PROVERB" doctor "${@:3}" 2>&1) || status=$?
	echo "$said" >>"$(job_log doctor)"
	same "$status: $(awk '$1 == "FAIL" { print $2 }' <<<"$said" | xargs)" "$1: $2"
}

it_moves_real_bytes_on_both_paths() {
	doctor 0 ''
	has "$said" '^All is well'
	on 1 "$PROVERB" stop
	path_up local
	doctor 0 '' host1
	has "$said" '^ok +reach +10.77.0.1 is this host'
	stats --json | holds '.programs_ended == 4 and .totals.errors == 0' \
		'.totals.paths | [.local, .proxy] | all(.bytes_received == 3 * 1048576)'
}

a_broken_installation_is_named() {
	copy_installation copy
	PROVERB=$PWD/copy/bin/proverb
	path_up local
	rm copy/lib/proverb/librdmacm.so.1
	doctor 1 libraries
	has "$said" 'cannot read .*/librdmacm.so.1: .*install again'
	has "$said" '^skip +transfer'
	echo damaged >copy/lib/proverb/librdmacm.so.1
	doctor 1 libraries
	has "$said" 'cannot load a library: .*/librdmacm.so.1'
	has "$said" 'install Proverb again'
}

a_missing_daemon_is_named() {
	doctor 1 daemon --autostart no host2
	has "$said" 'no daemon is running .*proverb daemon'
	install -m 644 "$KEY" open.key
	doctor 1 daemon --listen 10.77.0.1 --key-file open.key
	has "$said" 'open.key.*chmod'
}

a_failed_transfer_is_named() {
	path_up local --encrypt yes
	doctor 1 transfer --mode direct
	has "$said" 'mode direct is impossible .* use mode auto or proxy'
}

another_host_passes() {
	path_up direct
	doctor 0 '' host2
	same "$(awk '$1 == "ok" { print $2 }' <<<"$said" | xargs)" \
		'libraries daemon transfer proxy reach version key settings lid'
	has "$said" '0x0002 leads to 10.77.0.2'
	path_up direct --link-layer ethernet
	doctor 0 '' host2
	has "$said" '^skip +lid +Ethernet'
}

an_absent_host_is_named() {
	doctor 1 reach host2
	has "$said" 'not on the network; give both hosts --listen'
	on 1 "$PROVERB" stop
	daemon_up 1
	doctor 1 reach host2
	has "$said" 'refused the connection .* start the daemon there'
	has "$said" '^skip +key'
	doctor 1 reach 10.77.0.9
	has "$said" 'cannot reach 10.77.0.9 .*firewall'
	doctor 1 name ''
	has "$said" 'cannot find the host .* give its address'
}

another_key_is_named() {
	daemon_up 1
	KEY=$PWD/other.key daemon_up 2
	doctor 1 key host2
	has "$said" 'has a different key; copy one key file'
}

other_settings_are_named() {
	daemon_up 1
	daemon_up 2 --encrypt yes
	doctor 1 settings host2
	has "$said" 'encrypt (no|yes).*give both daemons the same'
}

# A stand-in that returns the caller's own greeting with the version 999.
another_version_is_named() {
	daemon_up 1
	spawn future 2 python3 -c 'if True:
		import socket
		listener = socket.create_server(("", 4791))
		while True:
			caller = listener.accept()[0]
			caller.send(caller.recv(1024)[:4] + bytes([231, 3, 3, 0]))'
	wait_port future 4791
	doctor 1 version host2
	has "$said" 'speaks protocol version 999 .* install the same release'
}

# Its LID is host2's.
a_host_beyond_the_subnet_fails_only_its_lid() {
	on 2 ip address add 10.77.128.2/32 dev eth0
	on 1 ip route add 10.77.128.2 dev eth0
	daemon_up 1
	daemon_up 2 --listen 10.77.128.2
	doctor 1 lid 10.77.128.2
	has "$said" '0x0002 does not lead .* use a GID'
}

on_fresh_hosts it_moves_real_bytes_on_both_paths a_broken_installation_is_named \
	a_missing_daemon_is_named a_failed_transfer_is_named another_host_passes \
	an_absent_host_is_named another_key_is_named other_settings_are_named \
	another_version_is_named a_host_beyond_the_subnet_fails_only_its_lid
