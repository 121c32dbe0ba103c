#!/usr/bin/env bash
# Tests the wheel in dist/ for one Python, in a new venv. Usage: wheel.sh PYTHON [PACKAGE...]
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

tag=$("$1" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
wheel=$(compgen -G "dist/fastnn-*-$tag-manylinux*.whl") || {
    echo "dist/ has no wheel for $tag; run make dist PYTHONS=$1." >&2
    exit 1
}
if (($(wc -c <"$wheel") >= 5000000)); then
    echo "$wheel is over 5 MB; see what it holds with python -m zipfile -l." >&2
    exit 1
fi
echo "Testing $wheel"

venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
"$1" -m venv "$venv"
install() { "$venv/bin/python" -m pip install --quiet --no-compile --only-binary :all: "$@"; }

install "pip>=25.1"
install "$wheel" --group examples
PATH="$venv/bin" python examples/digits.py # with no compiler in reach

install --group test "${@:2}"
"$venv/bin/python" -m pytest -q -rs -k "not other_instruction_sets" \
    tests/test_process.py tests/test_embedding.py tests/test_examples.py::test_digits
