"""Inference engines behind one protocol. A runtime is imported only when it is chosen."""

from milliflow.bundle import Bundle
from milliflow.config import EngineName, Precision
from milliflow.engines.engine import Engine
from milliflow.engines.switching import SwitchingEngine
from milliflow.jetson import detect_jetson

__all__ = ["Engine", "open_engine"]


def open_engine(
    bundle: Bundle,
    name: EngineName = "auto",
    precision: Precision = "fp32",
    batch: int = 1,
    *,
    cuda_graph: bool = True,
) -> Engine:
    """Load one of a bundle's graphs.

    `auto` is TensorRT on a Jetson and ONNX Runtime elsewhere. An engine that does not work is an
    error: the other one never takes its place. ONNX Runtime also loads the bundle's small
    graphs. TensorRT does not, since each engine takes minutes to build.
    """
    if name == "tensorrt" or (name == "auto" and detect_jetson()):
        from milliflow.engines.tensor_rt import open_tensorrt

        return open_tensorrt(bundle, precision, batch, cuda_graph=cuda_graph)

    from milliflow.engines.onnx_runtime import OnnxRuntimeEngine

    engine = OnnxRuntimeEngine(bundle.graph(precision, batch))
    if precision == "fp32" and (small := bundle.small_graphs(batch)):
        return SwitchingEngine([*map(OnnxRuntimeEngine, small.values()), engine])
    return engine
