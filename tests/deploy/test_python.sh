#!/usr/bin/env bash
# Run the runtime's and the device tools' tests on a device's Python, with its pins and no torch.
# Usage: test_python.sh VERSION DEVICE. It uses pythonVERSION, or else fetches it with micromamba.
set -euo pipefail
version=${1:?usage: test_python.sh VERSION DEVICE} device=${2:?}
cd "$(dirname "$0")/../.."

environment=$PWD/.tools/python$version
if [ ! -x "$environment/bin/python" ]; then
    "python$version" -m venv "$environment" 2>/dev/null ||
        micromamba create --quiet --yes --prefix "$environment" -c conda-forge "python=$version" pip
fi
"$environment/bin/python" -m pip install --quiet --requirement "deploy/locks/$device.txt" \
    --editable '.[ros,lidar]' hypothesis jinja2 matplotlib onnx playwright pytest pytest-timeout tomli-w
tests/edge/engines/install_nvidia.sh "$environment/bin/python"
"$environment/bin/python" -c 'import numpy, sys; print(sys.version, "NumPy", numpy.__version__)'
# The viewer's slow tests in a browser are left out.
"$environment/bin/python" -m pytest tests/edge tests/deploy --ignore tests/deploy/system \
    --ignore-glob '*/test_view*' "${@:3}"
