"""Tests for a machine with an NVIDIA GPU. `make test-gpu` runs them; otherwise they skip."""

import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from milliflow.engines import tensor_rt
from milliflow_deploy.probes import gpu_description

RTX = Path(__file__).parents[2] / ".tools/nvidia" / sys.implementation.cache_tag / "rtx"
RTX_CAPABILITIES = r"compute capability (8\.[069]|12\.\d+),"
"""Those on which TensorRT-RTX 1.7 loads the engines that it builds by default."""


@pytest.fixture(autouse=True)
def needs_gpu():
    """Once they are asked for, a missing GPU is a failure and not a skip."""
    if os.environ.get("MILLIFLOW_GPU") != "1":
        pytest.skip("needs an NVIDIA GPU: run `make test-gpu`")


@pytest.fixture
def tensorrt(needs_gpu, monkeypatch):
    """TensorRT if it is installed, or else the TensorRT-RTX that install_nvidia.sh fetches."""
    if find_spec("tensorrt") is None:
        if not re.search(RTX_CAPABILITIES, gpu := gpu_description()):
            pytest.skip(
                f"TensorRT is not installed, and TensorRT-RTX refuses this GPU ({gpu}). "
                "It needs compute capability 8.0, 8.6, 8.9 or 12"
            )
        monkeypatch.syspath_prepend(RTX)
        rtx = import_module("tensorrt_rtx_bindings")
        monkeypatch.setattr(tensor_rt, "import_tensorrt", lambda: rtx)
