"""The part of CUDA that an engine needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from milliflow.arrays import Floats
from milliflow.errors import EngineError


class Gpu(Protocol):
    """One stream on the first GPU, with its memory and at most one graph.

    It uses the primary context, which is TensorRT's too, and like the CUDA runtime keeps that
    until the process ends. Call every method but `push` inside `current`. Copies and launches are
    only queued, until `synchronize`.
    """

    @property
    def description(self) -> str:
        """The GPU's name, its compute capability and the driver's CUDA version."""

    @property
    def stream(self) -> int:
        """The stream's handle."""

    def push(self) -> None:
        """Make the context current on this thread."""

    def pop(self) -> None:
        """Undo `push`."""

    def allocate(self, size_bytes: int) -> int:
        """The address of device memory that lasts until `release`."""

    def pinned(self, count: int) -> Floats:
        """Page-locked float32 memory that lasts as long as any view of it, even past `release`."""

    def upload(self, target: int, source: Floats) -> None: ...

    def download(self, target: Floats, source: int) -> None: ...

    def copy(self, target: int, source: int, size_bytes: int) -> None: ...

    def zero(self, target: int, size_bytes: int) -> None: ...

    def synchronize(self) -> None: ...

    def begin_capture(self) -> None:
        """Record the stream's work from here on, instead of doing it."""

    def end_capture(self) -> None:
        """Keep the recording as the graph. The stream works normally again even if this fails."""

    def launch(self) -> None:
        """Queue the graph."""

    def release(self) -> None:
        """Free the graph, the device memory and the stream, as far as the driver still can."""


@contextmanager
def current(gpu: Gpu) -> Iterator[None]:
    """Hold the context for a block, and report the block's failures as engine errors.

    No context stays pushed between blocks, so an engine may be opened on one thread and run on
    another, and pycuda has no reason to abort the process as it exits.
    """
    try:
        gpu.push()
        try:
            yield
        finally:
            gpu.pop()
    except EngineError:
        raise
    except Exception as error:  # The exceptions of pycuda and TensorRT share no narrower base.
        raise EngineError(f"the GPU failed: {error}") from error


def describe(name: str, capability: tuple[int, int], cuda_version: int) -> str:
    """The same text through either library, so that they share cached plans."""
    major, minor = capability
    cuda = f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"
    return f"{name}, compute capability {major}.{minor}, CUDA {cuda}"
