import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import tomli
from packaging.requirements import Requirement

from milliflow.bundle import MANIFEST, SHIPPED

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("device", ["jetpack6", "jetpack7", "amd64"])
def test_the_pins_satisfy_the_project(device):
    pins = dict(re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / f"deploy/locks/{device}.txt").read_text()))
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"]):
        assert needed.name in pins and pins[needed.name] in needed.specifier, "run `make lock`"
    assert device != "jetpack6" or pins["numpy"].startswith("1.26.")


@pytest.mark.parametrize("name", sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}")))
def test_no_shipped_graph_has_an_operator_that_a_jetson_may_refuse(name):
    graphs = [onnx.load(path).graph for path in (SHIPPED / name).glob("*.onnx")]
    used = {node.op_type for graph in graphs for node in graph.node}
    refused = {"TopK", "NonZero", "Unique", "GRU", "LSTM", "Loop", "If", "LayerNormalization"}
    assert used and not used & refused


def test_the_pycuda_script_puts_nvcc_on_the_path(tmp_path):
    def build():
        script = [ROOT / "deploy/debian/build-pycuda.sh", tmp_path / "wheels"]
        env = os.environ | {"CUDA_HOME": str(tmp_path), "PYTHON": str(tmp_path / "bin/python")}
        return subprocess.run(script, env=env, capture_output=True, text=True, check=False)

    assert "no cuda.h" in build().stderr
    for name, script in {"bin/nvcc": "", "include/cuda.h": "", "bin/python": "which nvcc"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)
    assert build().stdout.startswith(f"{tmp_path}/bin/nvcc\n")


def test_kernels_run_for_a_user_with_nowhere_to_cache_them(tmp_path):
    (tmp_path / "double.py").write_text(
        "from milliflow.jit import kernel\nprint(kernel()(lambda x: 2 * x)(21))"
    )
    blocked = tmp_path / "__pycache__"  # A file where a folder should be stops root too.
    blocked.touch()
    env = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert subprocess.check_output([sys.executable, tmp_path / "double.py"], env=env) == b"42\n"
