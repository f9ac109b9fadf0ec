import os
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

from milliflow.jit import BackgroundCompiler, kernel
from tests.reference.replay import FOLDER


def kernels():
    """They are new at each call, and have no source file to be cached beside."""
    names = {"kernel": kernel}
    source = (
        "@kernel()\ndef half(value, by=2):\n    return value / by\n"
        "@kernel()\ndef first_half(values, at=0):\n    return half(values[at])\n"
    )
    exec(source, names)
    return names["first_half"], names["half"]


def test_a_kernel_gives_results_while_it_is_compiled(monkeypatch):
    (outer, inner), release = kernels(), threading.Event()
    with closing(BackgroundCompiler()) as compiler:
        caller = threading.current_thread()
        monkeypatch.setattr(
            compiler, "on_end", lambda _: threading.current_thread() is caller or release.wait(200)
        )
        try:
            assert compiler.call(outer, np.array([3.0])) == 1.5
            compiler.pause(0.01)
            assert not outer.signatures
        finally:
            release.set()
        compiler.finish()
    assert (len(outer.signatures), len(inner.signatures), outer(np.array([5.0]))) == (1, 1, 2.5)


def test_a_kernel_that_cannot_be_compiled_raises():
    outer, _ = kernels()
    with closing(BackgroundCompiler()) as compiler, pytest.raises(Exception, match="nopython"):
        compiler.call(outer, np.array([3.0], object))
        compiler.finish()


def test_plain_python_gives_the_same_lines_as_compiled_kernels(cli):
    command = ["run", FOLDER / "two-people.mcap", "--engine=onnxruntime"]
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    plain = subprocess.check_output([sys.executable, "-m", "milliflow", *command], env=env)
    cli(*command)  # After this, every kernel is compiled.
    assert cli(*command)[1] == plain.decode()
