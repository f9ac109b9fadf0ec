"""Tests for a machine with an NVIDIA GPU. `make test-gpu` runs them; otherwise they skip."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from milliflow.engines import tensor_rt

RTX = Path(__file__).parents[2] / ".tools/nvidia" / sys.implementation.cache_tag / "rtx"


@pytest.fixture(autouse=True)
def needs_gpu():
    """Once they are asked for, a missing GPU is a failure and not a skip."""
    if os.environ.get("MILLIFLOW_GPU") != "1":
        pytest.skip("needs an NVIDIA GPU: run `make test-gpu`")


@pytest.fixture
def tensorrt(needs_gpu, monkeypatch):
    """TensorRT if it is installed, or else the TensorRT-RTX that install_nvidia.sh fetches."""
    if find_spec("tensorrt") is None:
        monkeypatch.syspath_prepend(RTX)
        rtx = import_module("tensorrt_rtx_bindings")
        monkeypatch.setattr(tensor_rt, "import_tensorrt", lambda: rtx)
