#!/bin/bash
# A correct program draws no report from sanitizers, valgrind or gdb.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hosts_enter "$@"

# quiet_under COMMAND...
quiet_under() {
	carries 1000000 exchange "$@"
	neither_prints 'Sanitizer|^==[0-9]+==|SIG[A-Z]'
}

two_hosts infiniband
for sanitizer in address thread; do
	"$CC" -g -O1 -D_GNU_SOURCE -fsanitize=$sanitizer -o "$WORK/$sanitizer" "$TESTS/clients/exchange.c" -libverbs
done
on_every_path quiet_under "$WORK/address"
# Older runtimes fail at random on kernels that spread mappings widely, so -R turns that off.
on_every_path quiet_under setarch -R "$WORK/thread"
for path in local direct; do
	on_path "$path" quiet_under valgrind -q --error-exitcode=1 --leak-check=full \
		"$PROGRAMS/clients_exchange"
done
on_path local quiet_under gdb -q -nx -batch -return-child-result -ex run --args \
	"$PROGRAMS/clients_exchange"
