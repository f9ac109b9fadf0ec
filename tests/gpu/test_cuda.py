"""The CUDA layer against the real driver, through each library that is installed."""

import numpy as np
import pytest

from milliflow.engines.cuda import current
from milliflow.engines.cuda.bindings import BindingsGpu
from milliflow.engines.cuda.pycuda import PycudaGpu

COUNT = 1000


@pytest.fixture(params=[("cuda.bindings.driver", BindingsGpu), ("pycuda.driver", PycudaGpu)])
def gpu(request):
    module, kind = request.param
    gpu = kind(pytest.importorskip(module))
    with current(gpu):
        yield gpu
        gpu.release()


def test_memory_is_uploaded_copied_zeroed_and_downloaded(gpu):
    source, target = gpu.pinned(COUNT), gpu.pinned(COUNT)
    first, second = gpu.allocate(source.nbytes), gpu.allocate(source.nbytes)
    source[:] = np.arange(1, COUNT + 1)
    gpu.upload(first, source)
    gpu.copy(second, first, source.nbytes)
    gpu.zero(second, 10 * source.itemsize)
    gpu.download(target, second)
    gpu.synchronize()
    np.testing.assert_array_equal(target, np.r_[np.zeros(10), source[10:]])


def test_a_captured_graph_runs_only_at_launch_and_reads_new_inputs(gpu):
    source, target = gpu.pinned(COUNT), gpu.pinned(COUNT)
    address = gpu.allocate(source.nbytes)
    source[:], target[:] = 1, 0
    gpu.begin_capture()
    gpu.upload(address, source)
    gpu.download(target, address)
    gpu.end_capture()
    gpu.synchronize()
    assert not target.any()
    for value in (2, 3):
        source[:] = value
        gpu.launch()
        gpu.synchronize()
        assert (target == value).all()
