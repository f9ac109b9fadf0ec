"""Reading results back from the `.jsonl` and `.mcap` files that `run` and the service write."""

import itertools
import json
import logging
import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.outputs.report.snapshots import PersonSnapshot, Snapshot
from milliflow.recording import cdr, replay, topics
from milliflow.recording.series import read_info, rest_of_run
from milliflow.results import Result
from milliflow.room.zones import Zones

logger = logging.getLogger(__name__)

MAX_LINE_BYTES = 1 << 22

_RESULT_LINE = re.compile(rb'"state" *: *"(empty|still|active|fault)"')
_EMPTY_LIST = re.compile(rb'"(?:points|people)" *: *\[ *\]')
_NO_POINTS = "the results hold no point at all, so the region may have dropped every one"
_MESSAGES_BEFORE_A_RESULT = 5000  # Far more than the frames that the first result waits for.
_DISAGREEMENT = 0.01  # Stored positions are rounded, and a file may begin in a zone's margin.


def holds_results(path: Path) -> bool:
    """Whether `path` is a file of results, or a recording that has them beside its frames."""
    if not path.is_file():
        return False
    if read_info(path) is not None:
        return any(_result_messages(path, _MESSAGES_BEFORE_A_RESULT))
    with path.open("rb") as file:
        start = file.read(1 << 20)
    return not start.startswith(b"\x89MCAP") and bool(_RESULT_LINE.search(start))


class StoredResults:
    """The results of some files, in the order given. A recording goes on in its numbered files."""

    def __init__(self, paths: Sequence[Path]) -> None:
        later = {path: rest_of_run(path) for path in map(Path.resolve, paths)}
        followers = set(itertools.chain(*later.values()))
        self.files = [
            file for path in later if path not in followers for file in (path, *later[path])
        ]
        self.unreadable = 0
        """Lines or messages that were skipped because they are not results."""
        self._total_bytes = sum(file.stat().st_size for file in self.files)
        self._done_bytes = 0

    @property
    def share_read(self) -> float | None:
        """From 0 to 1. None until it is known, which for a recording is after its first file."""
        return min(self._done_bytes / self._total_bytes, 1) if self._done_bytes else None

    def __iter__(self) -> Iterator[Snapshot]:
        # Releases whose results have no `blind` give no other sign of a wrong region.
        blind = all(map(_has_no_points, self.files))
        for path in self.files:
            recording, before = read_info(path) is not None, self.unreadable
            texts = _result_messages(path) if recording else self._lines(path)
            for number, text in enumerate(texts, 1):
                try:
                    if text.strip():
                        result = Snapshot.model_validate_json(text)
                        if blind and not result.blind:
                            result = result.model_copy(update={"blind": _NO_POINTS})
                        yield result
                except ValidationError as error:
                    _refuse_newer(path, error)
                    if self.unreadable == before:
                        unit = "result" if recording else "line"
                        logger.warning("%s: %s %d is not a whole result", path, unit, number)
                    self.unreadable += 1
            self._done_bytes += path.stat().st_size * recording

    def _lines(self, path: Path) -> Iterator[bytes]:
        with path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                self._done_bytes += len(line)
                yield line.removeprefix(b"\xef\xbb\xbf")


def with_zones(
    results: Iterable[Snapshot], config: Config, *, same_mount: bool
) -> Iterator[Snapshot]:
    """Decide the zones again from people's positions, and keep any others that the results name.

    Results do not say what mount they had. Unless `same_mount` is given, their own zones are the
    only evidence that their positions are in the axes of `config`.
    """
    zones = config.room.zones
    locate = Zones(zones).containing
    counts: Counter[tuple[str, bool, bool]] = Counter()
    """By a zone's name, whether the results list a person in it, and whether `config` does."""
    inside: dict[int, tuple[str, ...]] = {}

    def relocated(person: PersonSnapshot) -> PersonSnapshot:
        counts.update((name, name in person.zones, name in inside[person.id]) for name in zones)
        names = inside[person.id] + tuple(name for name in person.zones if name not in zones)
        return person if names == person.zones else person.model_copy(update={"zones": names})

    for result in results:
        inside = {
            person.id: locate(*person.position[:2], inside.get(person.id, person.zones))
            for person in result.people
        }
        people = tuple(relocated(person) for person in result.people)
        yield result if people == result.people else result.model_copy(update={"people": people})
    used = [name for name in zones if counts[name, True, True] or counts[name, True, False]]
    agreed = [counts[name, True, True] for name in used]
    differed = sum(counts[name, True, False] + counts[name, False, True] for name in used)
    has_mount = (config.mount.room_from_sensor[:2] != Mount().room_from_sensor[:2]).any()
    confirmed = differed < _DISAGREEMENT * sum(agreed)
    if counts and not same_mount and (0 in agreed or (has_mount and not confirmed)):
        raise InputError(
            "these results may have been made with another [mount], and their positions would "
            "then not fit these zones. Report the recording that they came from or, if the mount "
            "has not changed, add --same-mount"
        )


def _has_no_points(path: Path) -> bool:
    """Whether a file's results keep their points, and yet have none."""
    if read_info(path) is None:
        with path.open("rb") as file:
            lines = filter(_RESULT_LINE.search, iter(lambda: file.readline(MAX_LINE_BYTES), b""))
            return all(len(_EMPTY_LIST.findall(line)) == 2 for line in lines)
    with suppress(struct.error, ValueError, InputError):
        clouds = _messages(path, topics.RESULT_POINTS)
        return not any(len(cdr.read_cloud(cloud)[0]) for cloud in clouds)
    return False


def _messages(path: Path, topic: str, limit: int | None = None) -> Iterator[bytes]:
    for message in itertools.islice(replay.read_messages(path), limit):
        if not isinstance(message, replay.Damage) and message[0] == topic:
            yield message[1]


def _result_messages(path: Path, limit: int | None = None) -> Iterator[bytes]:
    """The JSON of each result among a recording's first `limit` messages."""
    for message in _messages(path, topics.RESULT_STATE, limit):
        try:
            yield cdr.read_string(message)
        except (struct.error, ValueError):
            yield message  # Not JSON, so it is counted as unreadable.


def _refuse_newer(path: Path, error: ValidationError) -> None:
    for problem in error.errors():
        if (problem["loc"], problem["type"]) == (("schema",), "less_than_equal"):
            raise InputError(
                f"{path} has results of schema {json.dumps(problem['input'])}, but this milliflow "
                f"reads up to {Result.schema}. Upgrade milliflow"
            )
