#!/bin/bash
# find-promtool.sh FILE: makes FILE the machine's promtool, or else Debian's. The package is only
# unpacked, since installing it would start a Prometheus server.
set -euo pipefail

target=${1:?name the file to make}
[[ ! -x $target ]] || exit 0
if installed=$(command -v promtool); then
	ln -sf "$installed" "$target"
	exit 0
fi

scratch=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# Newer releases have split it off.
if ! { apt-get download promtool 2>/dev/null || apt-get download prometheus; }; then
	echo "$0: cannot get promtool; run 'apt-get update', or put one in PATH" >&2
	exit 1
fi
dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
mv -f usr/bin/promtool "$target"
