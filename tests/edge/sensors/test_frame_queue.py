import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.frames import Fault, Frame
from milliflow.recording.backlog import QueueReplay
from milliflow.sensors import frame_queue
from milliflow.sensors.frame_queue import FrameQueue
from milliflow.sensors.source import DropCounts


@pytest.fixture
def now(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def put(queue, count, now, period_s):
    for number in range(count):
        now[0] += period_s
        queue.put(Frame(None, [], number=number))


def drain(queue):
    return [getattr(item, "number", item) for item in iter(lambda: queue.get(0), None)]


def test_the_queue_is_longer_only_while_its_consumer_warms_up(now):
    losses = DropCounts()
    queue = FrameQueue(2, losses)
    for expected in (range(4, 20), range(18, 20)):
        put(queue, 20, now, 1)
        assert drain(queue) == list(expected)
        put(queue, 1, now, 1)
        drain(queue)
    assert losses.overflowed == 4 + 18


def test_a_burst_may_wait_for_a_moment_and_no_frame_pushes_out_a_fault(now):
    queue, fault = FrameQueue(2, DropCounts()), Fault(0, "gone")
    for _ in range(6):
        put(queue, 1, now, 1)
        drain(queue)
    put(queue, 12, now, 0)
    assert drain(queue) == list(range(12))
    queue.put(fault)
    put(queue, 12, now, 0)
    put(queue, 1, now, 2 * frame_queue.BURST_S)
    assert drain(queue) == [fault, 11, 0]


@given(st.lists(st.sampled_from(["frame"] * 8 + ["get", "get", "fault", "wait"]), min_size=40))
def test_replay_repeats_what_the_queue_did(actions):
    arrivals, processed, losses, now = [], [], DropCounts(), [0.0]
    queue = FrameQueue(1, losses, [lambda *arrival: arrivals.append(arrival)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: now[0])
        for index, action in enumerate(actions):
            if action == "wait":
                now[0] += 1
            elif action == "get":
                processed += filter(None, [queue.get(0)])
            else:
                queue.put(Frame(None, []) if action == "frame" else Fault(index, "gone"))
    processed += iter(lambda: queue.get(0), None)
    replay = QueueReplay()
    steps = [replay.arrive(*arrival) for arrival in arrivals]
    assert len(arrivals) == actions.count("frame") + actions.count("fault")
    assert [item for items, _ in steps for item in items] + replay.remaining() == processed
    assert sum(dropped for _, dropped in steps) == losses.overflowed
