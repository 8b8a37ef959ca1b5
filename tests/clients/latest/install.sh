#!/bin/bash
# Installs conda-forge's newest rdma-core, UCX and libfabric in the folder given as the argument.
set -euo pipefail

folder=$(realpath -m "${1:?usage: install.sh FOLDER}")
if ! command -v micromamba >/dev/null; then
	echo "install.sh: micromamba is missing; install it to test the latest releases" >&2
	exit 1
fi
[[ -d $folder/conda-meta ]] && action=update || action=create
micromamba "$action" --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
	rdma-core ucx libfabric
