#!/bin/bash
# libfabric's verbs provider, with data checked.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=stacks.sh
source "$(dirname "$0")/stacks.sh"
hosts_enter "$@"

two_hosts infiniband
fabric_tests on_every_path
on_some_path under_check fabric 'verbs;ofi_rxm' rdm 65536
two_hosts ethernet
on_some_path fabric 'verbs;ofi_rxm' rdm 65536
