"""The shipped models through TensorRT, beside their golden outputs and ONNX Runtime."""

from contextlib import closing
from itertools import islice, product

import numpy as np
import pytest

import milliflow
from milliflow.bundle import MANIFEST, SHIPPED, Bundle
from milliflow.engines import open_engine
from milliflow.engines.golden import TOLERANCE, check_golden
from milliflow.engines.tensor_rt import is_cached
from milliflow.streams import to_results

pytestmark = [pytest.mark.timeout(3600), pytest.mark.usefixtures("tensorrt")]


@pytest.mark.parametrize("name", sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}")))
def test_every_shipped_graph_passes_the_golden_check(name):
    bundle = Bundle.open(name, role=None)
    for precision, batch in product(bundle.role.precisions, bundle.role.batch_sizes):
        for cuda_graph in (True, False):
            engine = open_engine(bundle, "tensorrt", precision, batch, cuda_graph=cuda_graph)
            with closing(engine):
                assert engine.uses_cuda_graph == cuda_graph
                assert check_golden(engine, bundle, precision) <= TOLERANCE[precision]
            assert is_cached(bundle, precision, batch)


def test_a_real_recording_gives_the_results_of_onnx_runtime(data):
    path = data / "mars/synced_data/wooutlier/subject3/radar_data6.mat"
    frames = list(islice(milliflow.read(path), 300))

    def run(engine):
        with milliflow.Pipeline.load("ti", milliflow.Config(engine=engine)) as pipeline:
            assert pipeline.engine.name == engine
            return list(to_results(frames, pipeline))

    on_gpu, on_cpu = run("tensorrt"), run("onnxruntime")
    assert sum(len(result.people) for result in on_cpu) > 250
    for gpu, cpu in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_array_equal(gpu.person, cpu.person)
        np.testing.assert_allclose(gpu.flow, cpu.flow, atol=TOLERANCE["fp32"])
    activities = [
        [person.activity for result in results for person in result.people]
        for results in (on_gpu, on_cpu)
    ]
    assert np.mean(np.equal(*np.array(activities, object))) > 0.99
