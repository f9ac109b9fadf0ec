"""Numba compilation, with a disk cache wherever one can be written, and in the background."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.dispatcher import OmittedArg

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Given = ParamSpec("_Given")
_Returned = TypeVar("_Returned")

_COMPILE_EVENT = "numba:compile"  # Numba sends it only for a kernel that is not in the cache.


class _ThreadState(threading.local):
    compiler: "BackgroundCompiler | None" = None
    interpreting = False


class _NotCachedError(Exception):
    """Stops Numba from compiling on a thread that must not wait."""


_thread = _ThreadState()


def kernel(*, fastmath: bool = False) -> Callable[[_Function], _Function]:
    """Compile a function in nopython mode.

    `fastmath` breaks tests for NaN and infinity. It also makes the rounding depend on what else the
    compiling process had compiled, so a kernel that training must repeat exactly cannot use it.

    A kernel that `Pipeline.step` calls must give the same values as plain Python, since it may run
    that way. So it widens a float32 with `np.float64` before arithmetic with any other type.
    """

    def compile_(function: _Function) -> _Function:
        options: dict[str, Any] = {"fastmath": fastmath, "nogil": True, "error_model": "numpy"}
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Numba refuses to cache for a user who has no writable folder.
            dispatcher = numba.njit(**options)(function)
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        # A dispatcher calls this for types that it has no code for, and then calls the result.
        dispatcher._compile_for_args = functools.partial(
            _resolve, dispatcher, dispatcher._compile_for_args
        )
        return cast(_Function, dispatcher)

    return compile_


class BackgroundCompiler(event.Listener):
    """Runs kernels as plain Python while a thread compiles them, so that a stream need not wait."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "milliflow-compiler")
        self._jobs: dict[tuple[Any, ...], Future[Any]] = {}
        event.register(_COMPILE_EVENT, self)

    def call(
        self, function: Callable[_Given, _Returned], *args: _Given.args, **kwargs: _Given.kwargs
    ) -> _Returned:
        """Only the kernels that are reached through this are compiled in the background."""
        _thread.compiler = self
        try:
            return function(*args, **kwargs)
        finally:
            _thread.compiler = None

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs) and not next(reversed(self._jobs.values())).done()

    def pause(self, longest_s: float) -> None:
        """Wait while there is compiling to do. It crawls if this thread always wants the GIL."""
        if self.is_busy:
            wait([next(reversed(self._jobs.values()))], longest_s)

    def finish(self) -> None:
        """Wait for every kernel that has been asked for, so that the next start has them."""
        for job in self._jobs.values():
            job.result()

    def close(self) -> None:
        """Wait only for the kernel in hand, since a thread inside LLVM cannot be stopped."""
        self._pool.shutdown(cancel_futures=True)
        event.unregister(_COMPILE_EVENT, self)

    def code_for(self, dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
        """The compiled kernel if it is ready or cached, and else the same in Python."""
        types = tuple(
            numba.types.Omitted(one.value)
            if type(one) is OmittedArg
            else dispatcher.typeof_pyval(one)
            for one in arguments
        )
        if not self._jobs:  # After that, Numba's lock may be held for seconds.
            with suppress(_NotCachedError):
                return dispatcher.compile(types)
        if (dispatcher, types) not in self._jobs:
            self._jobs[dispatcher, types] = self._pool.submit(dispatcher.compile, types)
        job = self._jobs[dispatcher, types]
        return job.result() if job.done() else functools.partial(_interpret, dispatcher.py_func)

    def on_start(self, event: Any) -> None:
        if _thread.compiler is self:
            raise _NotCachedError

    def on_end(self, event: Any) -> None:
        pass


def _resolve(
    dispatcher: Any, compile_now: Callable[..., Any], *arguments: Any, **named: Any
) -> Any:
    if _thread.interpreting:  # It is compiled along with its caller.
        return functools.partial(_call, dispatcher.py_func)
    if _thread.compiler is None:
        return compile_now(*arguments, **named)
    return _thread.compiler.code_for(dispatcher, arguments)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Numba passes an `OmittedArg` in place of each default."""
    return function(*(one.value if type(one) is OmittedArg else one for one in arguments))


def _interpret(function: Callable[..., Any], *arguments: Any) -> Any:
    _thread.interpreting = True
    try:
        with np.errstate(all="ignore"):
            return _call(function, *arguments)
    finally:
        _thread.interpreting = False
