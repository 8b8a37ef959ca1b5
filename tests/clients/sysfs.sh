#!/bin/bash
# The device's files agree with the API, and every way of reading them works.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"

CLASS=/sys/class/infiniband
NODE=/dev/infiniband/uverbs-proverb

# The value that ibv_devinfo gave for a field.
field() {
	awk -F '\t+' -v name="$1:" '$2 == name { print $3; exit }' "$WORK/jobs/api"
}

# holds FILE TEXT
holds() {
	run 1 cat "$CLASS/proverb0/$1"
	[[ $2 && $(<"$(job_log client)") == "$2" ]] || fail "$1 does not hold '$2'"
}

# prints REGEX COMMAND...
prints() {
	run 1 "${@:2}"
	expect_output client "$1"
	reject_output client 'No such file'
}

files_agree_with_api() {
	local name index gid
	run 1 ibv_devinfo -v
	cp "$(job_log client)" "$WORK/jobs/api"
	for name in node_guid sys_image_guid fw_ver; do
		holds "$name" "$(field "$name")"
	done
	[[ $(field state)$(field phys_state) == 'PORT_ACTIVE (4)LINK_UP (5)' ]] || fail "the port is down"
	holds ports/1/state '4: ACTIVE'
	holds ports/1/phys_state '5: LinkUp'
	holds ports/1/link_layer "$(field link_layer)"
	holds ports/1/lid "$(printf 0x%x "$(field port_lid)")"
	holds ports/1/sm_lid "$(printf 0x%x "$(field sm_lid)")"
	prints "^$(awk "BEGIN { print $(field active_width | cut -dX -f1) * \
		$(field active_speed | cut -d' ' -f1) }") Gb/sec" cat "$CLASS/proverb0/ports/1/rate"
	for index in 0 1 2 3; do
		gid=$(field "GID[  $index]")
		holds "ports/1/gids/$index" "$(/usr/bin/python3 -c "import ipaddress
print(':'.join(ipaddress.ip_address('${gid%,*}').packed.hex(' ', 2).split()))")"
		[[ $gid != *,* ]] || holds "ports/1/gid_attrs/types/$index" "${gid#*, }"
	done
	prints '^eth0$' ls "$CLASS/proverb0/device/net/"
}

tools_see_the_files() {
	prints '^proverb0$' ls "$CLASS"
	prints 'node_guid' ls -l "$CLASS/proverb0/"
	prints 'gids/3$' find "$CLASS/proverb0" -type f
	prints ACTIVE sh -c "cat $CLASS/*/ports/1/state"
	prints ACTIVE bash -c "cd -P $CLASS/proverb0/ports && cat 1/state"
	prints ACTIVE awk 1 "$CLASS/proverb0/ports/1/state"
	prints True /usr/bin/python3 -c "import os; print(os.path.isdir('$CLASS/proverb0/device'))"
	run 1 test -c "$NODE" -a -r "$NODE" -a -w "$NODE"
}

other_paths_are_left_alone() {
	run 1 sh -c "test ! -e $CLASS/proverb01 -a ! -e ${CLASS}proverb0 -a ! -e $CLASS/proverb0/absent"
	prints '^640$' sh -c 'umask 027; : >/tmp/new; stat -c %a /tmp/new'
}

files_follow_the_device_name() {
	export PROVERB_DEVICE_NAME=rxe0
	prints '^rxe0$' ls "$CLASS"
	reject_output client proverb0
	prints ACTIVE cat "$CLASS/rxe0/ports/1/state"
}

two_hosts infiniband
on_path local files_agree_with_api
on_path local tools_see_the_files
on_path local other_paths_are_left_alone
on_path local files_follow_the_device_name
two_hosts ethernet
on_path local files_agree_with_api
on_path local holds ports/1/gid_attrs/ndevs/0 eth0
