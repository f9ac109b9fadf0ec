"""Writing to several outputs, so that one that fails does not stop the others."""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from milliflow.frames import Reading
from milliflow.outputs.output import Output
from milliflow.results import Result

logger = logging.getLogger(__name__)

_Item = TypeVar("_Item")


class FanOut(list[Output]):
    """An output that raises is ended. If there is no other, the error is raised."""

    def __init__(self, outputs: Iterable[Output]) -> None:
        super().__init__(outputs)
        self._ended: list[Output] = []

    def write_result(self, result: Result) -> None:
        for output in self:
            self._write(output, output.write_result, result)

    def write_reading(self, reading: Reading, listeners: Collection[object]) -> None:
        """`listeners` have had the reading from the source itself."""
        for output in self:
            if output.write_reading not in listeners:
                self._write(output, output.write_reading, reading)

    def _write(self, output: Output, write: Callable[[_Item], None], item: _Item) -> None:
        if output in self._ended:
            return
        try:
            write(item)
        except Exception as error:
            if all(other in self._ended for other in self if other is not output):
                raise
            self._ended.append(output)
            if isinstance(error, BrokenPipeError):
                logger.info("An output's reader has gone. The other outputs go on")
            else:
                output.failure = str(error) or repr(error)
                logger.error("An output has stopped: %s. The others go on", output.failure)
