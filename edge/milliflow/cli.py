"""The `milliflow` command.

A subcommand is a dataclass of its arguments with a `run` method, registered in the
`milliflow.commands` entry-point group. Its module imports nothing heavy at the top, so that help
is quick and works without the extras.
"""

import gc
import inspect
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import EntryPoints, entry_points, version

import tyro

from milliflow.errors import InputError, MilliflowError

_MODULES_OF_EXTRA = {
    "train": "joblib matplotlib onnx onnxscript pybvh safetensors scipy sklearn torch tqdm",
    "lidar": "pyarrow pypcd4 scipy trimesh",
    "calibrate": "ai_edge_litert matplotlib PIL pyrealsense2 scipy tomli_w",
    "ros": "rosbags",
}
_EXTRA_OF_COMMAND = {
    "subtle": "lidar",
    "capture": "calibrate",
    "calibrate": "calibrate",
    "label": "calibrate",
}
_OUT_OF_MEMORY = re.compile(
    r"out of memory|bad_alloc|(can't|cannot|failed to|unable to) allocate|allocation failed"
    r"|failed to map segment|can't start new thread",
    re.IGNORECASE,
)
"""How ONNX Runtime, PyTorch, LLVM, the dynamic loader and `threading` report it."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    for package in ("", "_training", "_calibration", "_deploy"):
        logging.getLogger(f"milliflow{package}").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a letter in a zone's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(argv)
    except MilliflowError as error:
        return _fail(str(error), error.exit_code)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extras = [name for name, held in _MODULES_OF_EXTRA.items() if module in held.split()]
        if not extras:
            raise
        extra = own if (own := _EXTRA_OF_COMMAND.get(argv[0])) in extras else extras[0]
        return _fail(
            f'this needs the {extra} extra. In your clone, run: pip install ".[{extra}]"', 2
        )
    except BrokenPipeError:  # The reader has had enough.
        return 0
    except OSError as error:
        if error.filename is None:
            return _fail(str(error), 1)
        return _fail(f"{error.filename}: {error.strerror}", 2)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise
        detail = str(error).strip().partition("\n")[0][:200]
        cause = f"out of memory ({detail})" if detail else "out of memory"
        return _fail(f"{cause}. Close other programs, or give this one a smaller input", 1)
    finally:
        _flush_or_discard_output()


def _flush_or_discard_output() -> None:
    """Python flushes both streams as it exits, and changes the exit status if that fails."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        except OSError:
            pass


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Importing and compiling make many lasting objects, which Python would scan again and again.

    That takes a sixth of the time to a first result. A full collection also stops every thread
    for up to a quarter of a second on a desktop, so a serial port's buffer may overflow.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(max(young, 20_000), middle, 4 * old)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


@_rare_garbage_collection()
def _dispatch(argv: list[str]) -> int:
    commands = entry_points(group="milliflow.commands")
    if argv[:1] == ["--version"]:
        print("milliflow", version("milliflow"))
        return 0
    if not argv or argv[0] in ("-h", "--help"):
        print(_overview(commands), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    name, *rest = argv
    if name not in commands.names:
        raise InputError(f"no command {name!r}. Choose from {', '.join(sorted(commands.names))}")
    command = tyro.cli(
        commands[name].load(),
        args=rest,
        prog=f"milliflow {name}",
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    return int(command.run() or 0)


def _overview(commands: EntryPoints) -> str:
    lines = ["usage: milliflow COMMAND [--help]", ""]
    for name in sorted(commands.names):
        summary = (inspect.getdoc(commands[name].load()) or "").partition("\n")[0]
        lines.append(f"  {name:10}{summary}")
    return "\n".join(lines)


def _fail(message: str, exit_code: int) -> int:
    with suppress(BrokenPipeError):
        print(f"milliflow: {message}", file=sys.stderr)
    return exit_code
