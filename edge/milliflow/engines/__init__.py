"""Inference engines behind one protocol. A runtime is imported only when it is chosen.

    from milliflow.bundle import Bundle
    from milliflow.engines import open_engine
    from milliflow.engines.golden import check_golden

    bundle = Bundle.open("ti")
    engine = open_engine(bundle, "auto", "fp32", batch=1)
    print(engine.name, engine.uses_cuda_graph, check_golden(engine, bundle, "fp32"))
    for array in engine.inputs.values():
        array[:] = 0  # Fill the inputs in place.
    outputs = engine.run()  # Arrays by name, valid until the next run.
    engine.close()

`Engine` lists the other methods. `milliflow.engines.tensor_rt.is_cached(bundle)` says whether a
start can skip TensorRT's build.
"""

from milliflow.bundle import Bundle, graph_name
from milliflow.config import EngineName, Precision
from milliflow.engines.deferred import DeferredEngine
from milliflow.engines.engine import Engine
from milliflow.engines.switching import SwitchingEngine
from milliflow.jetson import detect_jetson

__all__ = ["Engine", "open_block_engine", "open_engine"]


def open_engine(
    bundle: Bundle,
    name: EngineName = "auto",
    precision: Precision = "fp32",
    batch: int = 1,
    *,
    cuda_graph: bool = True,
    defer: bool = False,
) -> Engine:
    """Load one of a bundle's graphs.

    `auto` is TensorRT on a Jetson and ONNX Runtime elsewhere. An engine that does not work is an
    error: the other one never takes its place. ONNX Runtime also loads the bundle's small
    graphs and, with `defer`, waits for their first use. TensorRT does neither, since each engine
    takes minutes to build.
    """
    if name == "tensorrt" or (name == "auto" and detect_jetson()):
        from milliflow.engines.tensor_rt import open_tensorrt

        return open_tensorrt(bundle, precision, batch, cuda_graph=cuda_graph)

    from milliflow.engines.onnx_runtime import OnnxRuntimeEngine

    small = bundle.small_graphs(batch).values() if precision == "fp32" else ()
    graphs = [*small, bundle.graph(precision, batch)]
    # Deferred graphs are read now, since the bundle may be replaced while the pipeline runs.
    contents = [graph.read_bytes() if defer else None for graph in graphs]

    def load() -> Engine:
        engines = list(map(OnnxRuntimeEngine, graphs, contents))
        return SwitchingEngine(engines) if small else engines[0]

    return DeferredEngine(load) if defer else load()


def open_block_engine(bundle: Bundle, name: str) -> Engine | None:
    """For several frames at once, if the bundle has that graph and `name` is the CPU's engine."""
    batch = bundle.role.block_size
    if name != "onnxruntime" or graph_name("fp32", batch) not in bundle.manifest.sha256:
        return None
    return open_engine(bundle, "onnxruntime", "fp32", batch, defer=True)
