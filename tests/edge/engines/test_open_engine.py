import importlib
import sys
from types import SimpleNamespace

import pytest

from milliflow.engines import open_engine
from milliflow.errors import EngineError
from milliflow.jetson import Jetson, detect_jetson


@pytest.fixture
def jetson(monkeypatch):
    monkeypatch.setattr("milliflow.engines.detect_jetson", lambda: Jetson("Orin", "36.4.3"))


def test_auto_is_onnx_runtime_away_from_a_jetson(device, bundle, monkeypatch):
    monkeypatch.setattr("milliflow.engines.detect_jetson", lambda: None)
    assert open_engine(bundle).name == "onnxruntime"


def test_auto_is_tensorrt_on_a_jetson_where_the_cpu_can_still_be_asked_for(jetson, device, bundle):
    assert open_engine(bundle).name == "tensorrt"
    assert open_engine(bundle, "onnxruntime").name == "onnxruntime"


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        ("import no_such_module", "python3-libnvinfer.*--system-site-packages"),
        ("raise ImportError('libnvdla_compiler.so: cannot open')", "nvidia-l4t-dla-compiler"),
        ("raise ImportError('libcudla.so.1: cannot open')", "libcudla-12-6"),
        ("raise OSError('libnvinfer.so.10: cannot open')", "libnvinfer.so.10.*nvidia-jetpack"),
        ("__version__ = '8.6.2'", "is 8.6.2, but milliflow needs 10.3 to 11.x. Install JetPack"),
        ("__version__ = '10.2.0'", "Install JetPack 6.1"),
        ("__version__ = '12.0.0'", "Upgrade milliflow"),
    ],
)
def test_broken_tensorrt_on_a_jetson_is_an_error_with_a_remedy(
    jetson, bundle, tmp_path, monkeypatch, source, remedy
):
    (tmp_path / "tensorrt.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "tensorrt", None)  # So that the import below is undone.
    del sys.modules["tensorrt"]
    importlib.invalidate_caches()
    with pytest.raises(EngineError, match=remedy):
        open_engine(bundle)


def test_having_no_cuda_library_says_what_to_install(jetson, bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="10.16.2"))
    for name in ("pycuda", "cuda.bindings.driver"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(EngineError, match="pip install 'cuda-bindings"):
        open_engine(bundle)


def test_importing_the_engines_imports_no_runtime(python):
    script = "import sys, milliflow.engines.tensor_rt; print(*sys.modules)"
    modules = set(python("-c", script).stdout.split())
    assert "milliflow.engines.tensor_rt" in modules
    assert not modules & {"onnxruntime", "milliflow.engines.onnx_runtime", "tensorrt", "pycuda"}


RELEASE = "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic, EABI: aarch64\n"
MODEL = "NVIDIA Jetson Orin Nano Developer Kit"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"etc/nv_tegra_release": RELEASE, "proc/device-tree/model": f"{MODEL}\0"},
            Jetson(MODEL, "36.4.3"),
        ),
        ({"etc/nv_tegra_release": RELEASE}, Jetson(None, "36.4.3")),
        ({"etc/nv_tegra_release": "a format to come"}, Jetson(None, None)),
        ({"proc/device-tree/model": f"{MODEL}\0"}, Jetson(MODEL, None)),
        (
            {
                "proc/device-tree/model": "Acme Carrier\0",
                "proc/device-tree/compatible": "acme,carrier\0nvidia,tegra234\0",
            },
            Jetson("Acme Carrier", None),
        ),
        ({"proc/device-tree/model": "Raspberry Pi 5 Model B Rev 1.0\0"}, None),
        ({}, None),
    ],
)
def test_a_jetson_is_recognised_from_its_files(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert detect_jetson(tmp_path) == expected
