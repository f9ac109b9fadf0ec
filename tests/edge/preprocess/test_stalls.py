import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.config import Config
from milliflow.frames import Fault, Frame
from milliflow.preprocess.front_end import FrontEnd
from milliflow.preprocess.stalls import StallCorrector, correct_stalls
from tests import scenes


def stalled(times, start_s, stall_s):
    """When a host that stalls reads each frame."""
    end_s = start_s + stall_s
    return [end_s + i * 1e-5 if start_s <= t < end_s else t for i, t in enumerate(times)]


def corrected(times, numbers=None):
    numbers = numbers or [None] * len(times)
    frames = [Frame(t, [], number=n) for t, n in zip(times, numbers, strict=True)]
    return [frame.time_s for frame in correct_stalls(frames)]


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("rate_hz", [4, 10, 30])
@pytest.mark.parametrize("stall_s", [0.6, 1.25, 8])
def test_a_burst_gets_its_true_times(stall_s, rate_hz, numbered):
    times = (np.arange(20 * rate_hz) / rate_hz).tolist()
    numbers = list(range(len(times))) if numbered else None
    assert corrected(stalled(times, 5, stall_s), numbers) == pytest.approx(times, abs=0.01)


@pytest.mark.parametrize("start_s", [0, 0.15, 0.35])
def test_a_backlog_at_the_start_does_not_set_the_period(start_s):
    front_end, times = FrontEnd(Config(), 0.1, 0.3), stalled(np.arange(80) / 10, start_s, 1.5)
    frames = correct_stalls(Frame(time_s, [], number=n) for n, time_s in enumerate(times))
    merged = [one for frame in frames for one in front_end.add(frame)]
    assert len(merged) >= 77
    assert [one.step_s for one in merged] == pytest.approx([0.1] * len(merged), abs=0.01)


def test_frames_lost_in_a_stall_stay_a_gap():
    numbers = [*range(50), *range(58, 90)]
    times = [n / 10 for n in numbers]
    assert corrected(stalled(times, 5, 2), numbers) == pytest.approx(times, abs=0.01)
    assert corrected(stalled(times, 5, 2)) == pytest.approx(times, abs=0.01)


@pytest.mark.parametrize("pause_s", [0.5, 30])
def test_a_real_pause_is_left_alone(pause_s):
    jitter = np.random.default_rng(0).uniform(-0.02, 0.02, 60)
    times = [n / 10 + pause_s * (n >= 30) + jitter[n] for n in range(60)]
    assert corrected(times, list(range(60))) == times


def test_frames_on_time_are_not_delayed_and_a_fault_releases_a_late_one():
    corrector, late, fault = StallCorrector(), Frame(5.0, []), Fault(6.0, "gone")
    assert all(len(corrector.add(Frame(n / 10, []))) == 1 for n in range(10))
    assert (corrector.add(late), corrector.add(fault)) == ([], [late, fault])


@given(st.lists(st.sampled_from([0, 0.001, 0.1, 0.1, 0.1, 0.5, 2]), max_size=60))
def test_every_frame_comes_out_and_time_never_runs_back(intervals):
    times = corrected(np.cumsum(intervals).tolist())
    assert len(times) == len(intervals)
    assert (np.diff(times) > -1e-9).all()


def test_a_stalled_host_changes_no_result(tmp_path, cli):
    frames = scenes.stream(range(60))
    times = stalled([frame.time_s for frame in frames], 3, 1.2)
    late = [
        Frame(t, f.xyz, f.intensity, f.doppler, f.number)
        for t, f in zip(times, frames, strict=True)
    ]
    outputs = [cli("run", scenes.write_csv(tmp_path / "a.csv", s))[1] for s in (frames, late)]
    clean, mended = (list(map(json.loads, out.splitlines())) for out in outputs)
    assert [line["dt_s"] for line in mended] == pytest.approx([0.1] * 60, abs=1e-4)
    assert [any(line["flow"]) for line in mended] == [any(line["flow"]) for line in clean]
    assert [len(line["events"]) for line in mended] == [len(line["events"]) for line in clean]
