import errno
import json
import threading
import tracemalloc
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import milliflow
from milliflow.config import Config
from milliflow.frames import Fault, Frame
from milliflow.recording import incidents, recorder, sealed, topics
from milliflow.recording.cdr import read_string
from milliflow.recording.incidents import IncidentRecorder
from milliflow.recording.replay import read_messages, read_run
from milliflow.results import Event, Result
from tests.edge.outputs.rooms import result

START_S = 1.7e9
SOURCE = SimpleNamespace(sensor="ti", settings={}, unbroken=True)


def opened(folder, **recording):
    origin = SimpleNamespace(config=Config(recording=recording), live=True, source=SOURCE)
    return closing(IncidentRecorder(folder / "incident.mcap", origin))


def play(output, seconds, events=(), *, points=5, step=(np.inf, 0.0), rate_hz=5):
    """`events` are (second raised, type, seconds that it is late, person).

    `step` is the second at which the wall clock steps, and by how much.
    """
    rng, fallen = np.random.default_rng(0), ()
    for number in range(seconds.start * rate_hz, seconds.stop * rate_hz):
        at_s = number / rate_hz
        offset_s = step[1] * (at_s >= step[0])
        time_s = START_S + at_s + offset_s
        output.write_frame(Frame(time_s, rng.random((points, 3)), None, None, number, offset_s))
        raised = tuple(
            Event(1, kind, START_S + at_s - late_s + step[1] * (at_s - late_s >= step[0]), person)
            for when_s, kind, late_s, person in events
            if when_s == at_s
        )
        fallen += tuple(event.person for event in raised if event.type != "entered")
        output.write_result(replace(result(), time_s=time_s, events=raised, fallen=fallen))


def spans(folder, rate_hz=5):
    """The first and the last second of each file's run. No frame between them may be missing."""
    found = []
    for path in sorted(folder.glob("*.mcap"), key=lambda path: (len(path.name), path.name)):
        numbers = [frame.number for frame in milliflow.read(path)]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        found.append((numbers[0] / rate_hz, numbers[-1] / rate_hz))
    return found


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([(50, "entered", 0, 1)], []),
        ([(56, "fall", 6, 1)], [(20, 80)]),
        ([(50, "long_lie", 0, 1)], [(20, 80)]),
        ([(56, "fall", 6, 1), (110, "long_lie", 0, 1)], [(20, 80)]),
        ([(56, "fall", 6, 1), (76, "fall", 6, 2)], [(20, 100)]),
        ([(56, "fall", 6, 1), (126, "fall", 6, 2)], [(20, 80), (90, 150)]),
        ([(16, "fall", 6, 1), (159, "fall", 6, 2)], [(0, 40), (123, 160)]),
    ],
    ids=["none", "fall", "lie", "fall then lie", "overlap", "apart", "at both ends"],
)
def test_half_a_minute_is_kept_on_each_side_of_the_incident_itself(tmp_path, events, expected):
    with opened(tmp_path) as output:
        play(output, range(160), events)
    found = spans(tmp_path)
    assert len(found) == len(expected) and output.failure is None
    for (first_s, last_s), (start_s, end_s) in zip(found, expected, strict=True):
        assert start_s - 1.5 <= first_s <= start_s and last_s == pytest.approx(end_s, abs=0.3)


@pytest.mark.parametrize("step", [(30, 3600), (53, 3600), (53, -3600), (70, -3600), (70, 3600)])
def test_a_step_of_the_clock_shortens_nothing(tmp_path, step):
    with opened(tmp_path) as output:
        play(output, range(100), [(56, "fall", 6, 1)], step=step)
    ((first_s, last_s),) = spans(tmp_path)
    assert 16 <= first_s <= 20 and 79.7 <= last_s <= 86.1


def test_the_recording_has_the_event_and_a_fault_that_followed(tmp_path):
    with opened(tmp_path) as output:
        play(output, range(10), [(8, "fall", 6, 1)])
        output.write_result(Result.fault(START_S + 11, "unplugged"))
    path = tmp_path / "incident.mcap"
    assert list(read_run(path))[-1] == Fault(START_S + 11, "unplugged")
    states = [data for topic, data in read_messages(path) if topic == topics.RESULT_STATE]
    events = [event for data in states for event in json.loads(read_string(data))["events"]]
    assert [(event["type"], event["time_s"]) for event in events] == [("fall", START_S + 2)]


def test_the_oldest_incidents_go_to_stay_within_the_quota(tmp_path):
    (tmp_path / "mine.mcap").write_bytes(bytes(200_000))
    for run in range(4):
        with opened(tmp_path, quota_mb=0.2) as output:
            play(output, range(70 * run, 70 * run + 62), [(70 * run + 36, "fall", 6, 1)], points=20)
    (tmp_path / "mine.mcap").unlink()
    assert 100_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    found = spans(tmp_path)
    assert found[0][0] > 70 and any(first_s == 210 and last_s > 269 for first_s, last_s in found)


def test_memory_is_bounded_whatever_the_frames_hold(tmp_path):
    with opened(tmp_path) as output:
        tracemalloc.start()
        play(output, range(40), points=50_000)  # 120 MB.
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < incidents.MAX_HISTORY_BYTES and not list(tmp_path.iterdir())


def test_a_full_disk_is_reported_and_the_next_incident_is_kept(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened(tmp_path) as output:
        with monkeypatch.context() as patch:
            patch.setattr(sealed.SealedFile, "_create", full)
            play(output, range(50), [(16, "fall", 6, 1)])
            output._wait_for_closer()
        assert "No space left" in output.failure and output.unwritten
        play(output, range(50, 120), [(86, "fall", 6, 2)])
    assert output.failure is None and len(spans(tmp_path)) == 1


def test_a_disk_that_hangs_holds_up_no_frame_and_loses_no_later_incident(tmp_path, monkeypatch):
    released, close = threading.Event(), recorder.Recorder.close
    monkeypatch.setattr(recorder.Recorder, "close", lambda self: released.wait(60) and close(self))
    with opened(tmp_path) as output:
        play(output, range(130), [(16, "fall", 6, 1), (96, "fall", 6, 2)])
        released.set()
    (_, first_end_s), (start_s, end_s) = spans(tmp_path)
    assert first_end_s >= 39.7 and start_s <= 60 and end_s >= 119.7
