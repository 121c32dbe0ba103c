#!/usr/bin/env bash
# Puts conda-forge's aarch64 build of the Python $2 into the folder $1, and what the tests import
# into $1/site. It needs micromamba, and no privileges.
set -euo pipefail
root=$1 python=$2
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')

rm -rf "$root"
CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --no-pyc --prefix "$root" \
    --channel conda-forge --platform linux-aarch64 "python=$version" "python_abi=*=*_cp${version/./}"
"$python" -m pip install --quiet --target "$root/site" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numpy scipy safetensors tqdm pytest hypothesis threadpoolctl
