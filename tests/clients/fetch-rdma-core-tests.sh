#!/bin/bash
# fetch-rdma-core-tests.sh FOLDER: Debian ships rdma-core's own tests under /usr/share/doc, which
# slim images leave out. On such a machine, this unpacks them from the package into FOLDER.
set -euo pipefail

target=$(realpath -m "${1:?name the folder to make}")
installed=/usr/share/doc/rdma-core/tests
[[ ! -e $installed/run_tests.py && ! -d $target ]] || exit 0

scratch=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
if ! apt-get download "python3-pyverbs=$(dpkg-query -W -f '${Version}' python3-pyverbs)"; then
	echo "$0: cannot get rdma-core's tests; run 'apt-get update' and install python3-pyverbs" >&2
	exit 1
fi
dpkg-deb --fsys-tarfile ./*.deb | tar -x ".$installed"
mv ".$installed" "$target"
