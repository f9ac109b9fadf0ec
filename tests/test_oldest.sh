#!/usr/bin/env bash
# Test the runtime and training on the oldest version that pyproject.toml allows of each dependency.
# PyPI's PyTorch brings CUDA with it, so this downloads several gigabytes.
# Usage: test_oldest.sh UV [PYTEST_ARGUMENT...]
set -euo pipefail
uv=${1:?usage: test_oldest.sh UV}
cd "$(dirname "$0")/.."

environment=$PWD/.tools/oldest
"$uv" venv --quiet --clear "$environment"
"$uv" pip compile --quiet --python "$environment" --resolution lowest-direct pyproject.toml \
    --extra train --extra ros --output-file "$environment/pins.txt" >/dev/null
"$uv" pip install --quiet --python "$environment" --constraint "$environment/pins.txt" \
    --editable '.[train,ros]' hypothesis jinja2 pandas playwright pytest pytest-timeout tomli-w
[ $# -gt 1 ] || set -- "$uv" tests/edge tests/reference tests/stored tests/training/{train,export} \
    --ignore tests/edge/engines/test_nvidia.py --ignore-glob '*/*view*'
"$environment/bin/python" -m pytest "${@:2}"
