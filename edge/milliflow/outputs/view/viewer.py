"""The output behind `run --view`.

The page is served by a process of its own, at a low priority, so that it takes neither the frame
loop's interpreter lock nor its standard output.
"""

import logging
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from milliflow.errors import MilliflowError
from milliflow.outputs.jsonl import encode_line
from milliflow.outputs.status import SessionStatus
from milliflow.outputs.view.messages import EditTarget, Message, Setup
from milliflow.outputs.view.relay import Relay, Sender
from milliflow.outputs.view.spool import Spool, SpoolFullError

logger = logging.getLogger(__name__)

# Unlike -m, this imports nothing from the current folder. The child ignores Ctrl-C, and ends when
# its standard input does. A session of its own would also spare it Ctrl-C, but Linux would then
# ignore its niceness.
_START = (
    "import sys; del sys.path[0]; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from milliflow.outputs.view.page import main; main()"
)


class Viewer(Relay):
    """Append it to the session's outputs. It may outlive the session, to go on showing a file.

    A live sensor's messages go through a pipe, and the page may skip some. A file's are all
    written to a private temporary file, which the page plays at its own pace.
    """

    def __init__(self, session: SessionStatus, source: str, edit: EditTarget | None = None) -> None:
        super().__init__(session, with_input=edit is not None)
        config = session.feed.config
        self._spool: Spool | None = None
        self._sender: Sender | None = None
        with ExitStack() as stack:
            path = None
            if not session.feed.live:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="milliflow-"))
                path = Path(folder) / "spool"
                self._spool = Spool(path.open("xb"), config.view.spool_mb)
                stack.callback(self._spool.close)
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            stack.callback(self._end_process)
            silence_s = config.sensor.silence_s
            setup = Setup(source=source, config=config, silence_s=silence_s, spool=path, edit=edit)
            with suppress(OSError):
                self._write(setup.encode())
            assert self.process.stdout is not None
            self.url = self.process.stdout.readline().decode().strip()
            if not self.url:
                raise MilliflowError("the viewer could not start. Its own error is above")
            if session.feed.live:
                self._sender = stack.enter_context(closing(Sender(self._write, _warn_of_loss)))
            self._stack = stack.pop_all()
        logger.info("The view is at %s", self.url)

    def finish(self, cut_short: str | None = None) -> None:
        """Say that no more of a file will come and, if that is not its end, why."""
        if self._spool is not None:
            self._spool = None
            with suppress(OSError):
                self._write(encode_line({"end": cut_short}))

    def close(self) -> None:
        self._stack.close()

    def _send(self, message: Message) -> None:
        if self._sender is not None:
            self._sender.send(message)
        elif self._spool is not None:
            try:
                self._spool.append(message.encode())
            except SpoolFullError as error:
                logger.warning("The view has only the first part of the file. %s", error)
                self.finish(str(error))

    def _write(self, line: bytes) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def _end_process(self) -> None:
        self.process.kill()  # It saves atomically, so this cannot damage the settings.
        with suppress(OSError), self.process:
            pass


def _warn_of_loss() -> None:
    logger.warning("The viewer has stopped. Sensing goes on")
