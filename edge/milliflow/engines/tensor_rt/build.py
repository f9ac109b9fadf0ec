"""Compiling an ONNX graph into a plan, TensorRT's serialised engine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from milliflow.engines.tensor_rt.library import messages_of


@dataclass(frozen=True)
class BuildOptions:
    """Every choice that shapes a plan. They are part of its cache key."""

    network_flags: tuple[str, ...] = ("STRONGLY_TYPED",)
    """Precision is what the ONNX file says, which is the only way from TensorRT 11 on."""
    cleared_flags: tuple[str, ...] = ("TF32",)
    """TF32 is on by default, and rounds the factors of a float32 product to 10 bits."""
    workspace_bytes: int = 256 << 20
    """The default is all of the GPU's memory, which on a Jetson is the system's."""
    aux_streams: int = 0
    """Side streams take memory and synchronisation, and gain nothing on a small network."""


OPTIONS = BuildOptions()


def build_plan(trt: Any, graph: Path) -> bytes:
    """Compile `graph` with the module `trt`, for the GPU whose context is current."""
    messages = messages_of(trt)
    messages.forget()
    builder = trt.Builder(messages.logger)
    # By name, since the bits moved between TensorRT 10 and 11.
    flags = (getattr(trt.NetworkDefinitionCreationFlag, name) for name in OPTIONS.network_flags)
    network = builder.create_network(sum(1 << int(flag) for flag in flags))
    parser = trt.OnnxParser(network, messages.logger)
    model = graph.read_bytes()
    if not parser.parse(model):
        reasons = (str(parser.get_error(index)) for index in range(min(parser.num_errors, 5)))
        raise messages.failure(f"read {graph}", *reasons)
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, OPTIONS.workspace_bytes)
    config.max_aux_streams = OPTIONS.aux_streams
    for name in OPTIONS.cleared_flags:
        config.clear_flag(getattr(trt.BuilderFlag, name))
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise messages.failure(f"compile {graph}")
    return bytes(plan)
