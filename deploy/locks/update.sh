#!/usr/bin/env bash
# Pin what each package target holds. Pins that still fit stay; pass --upgrade to move them.
# Usage: update.sh UV [--upgrade]
set -euo pipefail
uv=$(realpath "${1:?usage: update.sh UV [--upgrade]}")
cd "$(dirname "$0")/../.."
upgrade=("${@:2}")

# lock TARGET PYTHON PLATFORM [REQUIREMENT...]
lock() {
    local target=$1 python=$2 platform=$3
    shift 3
    # Only ONNX Runtime's model-editing tools import the packages that are left out.
    printf '%s\n' "$@" | "$uv" pip compile --quiet pyproject.toml - "${upgrade[@]}" \
        --python-version "$python" --python-platform "$platform" --only-binary :all: \
        --no-emit-package sympy --no-emit-package mpmath \
        --no-emit-package coloredlogs --no-emit-package humanfriendly \
        --no-annotate --custom-compile-command 'make lock' \
        --output-file "deploy/locks/$target.txt" >/dev/null
}

# JetPack 6 builds its own Python modules against NumPy 1. cuda-bindings follows CUDA's major.
lock jetpack6 3.10 aarch64-manylinux_2_35 'numpy==1.26.*' 'cuda-bindings==12.*'
lock jetpack7 3.12 aarch64-manylinux_2_39 'cuda-bindings==13.*'
lock amd64 3.10 x86_64-manylinux_2_35
