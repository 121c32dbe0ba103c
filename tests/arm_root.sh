#!/usr/bin/env bash
# Unpacks Debian's arm64 Python into the folder $1, and what the tests import into $1/site, with
# the pip of the Python $2. It needs no privileges, and leaves the system's packages alone.
set -euo pipefail
root=$1 python=$2

rm -rf "$root"
mkdir -p "$root"/apt/{lists,archives}/partial
touch "$root/apt/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends \
    python3-minimal libpython3-dev libgomp1 libstdc++6
for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
[ -e "$root/lib" ] || ln -s usr/lib "$root/lib"

version=$(readlink "$root/usr/bin/python3")
"$python" -m pip install --quiet --target "$root/site" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --python-version "${version#python}" numpy scipy safetensors tqdm pytest hypothesis threadpoolctl
