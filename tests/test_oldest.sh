#!/usr/bin/env bash
# Run the runtime's tests on the oldest version that pyproject.toml allows of each of its dependencies.
# Usage: test_oldest.sh UV [PYTEST_ARGUMENT...]
set -euo pipefail
uv=${1:?usage: test_oldest.sh UV}
cd "$(dirname "$0")/.."

environment=$PWD/.tools/oldest
"$uv" venv --quiet --clear "$environment"
"$uv" pip compile --quiet --python "$environment" --resolution lowest-direct pyproject.toml \
    --extra lidar --output-file "$environment/pins.txt" >/dev/null
"$uv" pip install --quiet --python "$environment" --constraint "$environment/pins.txt" \
    --editable '.[ros,lidar]' hypothesis jinja2 matplotlib onnx playwright pytest pytest-timeout tomli-w
[ $# -gt 1 ] || set -- "$uv" tests/edge tests/reference tests/stored/test_format_2.py \
    --ignore tests/edge/engines/test_nvidia.py --ignore-glob '*/*view*'
"$environment/bin/python" -m pytest "${@:2}"
