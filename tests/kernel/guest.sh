# shellcheck shell=bash
# guest.sh: two hosts inside rdma-vm, which share its one device. The kernel's software devices work
# in the first network namespace alone, so the hosts are two loopback addresses.
#
# Source it with BUILD set.

PROVERB=$BUILD/bin/proverb
LIMIT=90
# shellcheck source=tests/nic/cases.sh
source "$(dirname "${BASH_SOURCE[0]}")/../nic/cases.sh"

[[ $HOSTNAME == rdma-vm ]] || fail "run this through tests/kernel/run or tests/kernel/bench"
HOSTS_ENTERED=yes hosts_enter "$@"
NIC=$(ls /sys/class/infiniband)
NIC_ADDRESS=10.99.0.1

host_address() {
	echo "127.0.0.$(($1 + 1))"
}

host_exec() {
	exec "${@:2}"
}

with_nic() {
	host_exec "$@"
}

# Soft-RoCE counts packets, of at most 1024 bytes here. SoftiWARP counts nothing itself, but its
# TCP sockets do, and only they use the device's address.
nic_bytes() {
	local counters=/sys/class/infiniband/$NIC/ports/1/hw_counters
	if [[ -d $counters ]]; then
		echo $(($(<"$counters/rcvd_pkts") * 1024))
	else
		ss -Htin src "$NIC_ADDRESS" | received_bytes
	fi
}
