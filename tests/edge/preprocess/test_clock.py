import numpy as np
import pytest

from milliflow import Frame
from milliflow.errors import InputError
from milliflow.preprocess.clock import FrameClock
from milliflow.preprocess.stalls import correct_stalls


def place(times, numbers=None, rate_hz=None):
    clock = FrameClock(0.1, 0.3, rate_hz)
    numbers = [None] * len(times) if numbers is None else numbers
    return [clock.place(time_s, number) for time_s, number in zip(times, numbers, strict=True)]


def bursts(count, period_s, size):
    """Arrival times when the host reads `size` frames at once."""
    return [(n // size + 1) * size * period_s + (n % size) * 1e-3 for n in range(count)]


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize(
    ("rate_hz", "size"), [(30, 2), (30, 3), (30, 6), (20, 4), (10, 2), (10, 4)]
)
def test_bursts_are_neither_gaps_nor_a_faster_rate(rate_hz, size, numbered):
    timings = place(bursts(200, 1 / rate_hz, size), range(200) if numbered else None)
    assert [timing.period_s for timing in timings[40:]] == pytest.approx(
        [1 / rate_hz] * 160, rel=0.03
    )
    assert {timing.advance for timing in timings[20:]} == {1}
    assert sum(timing.restart for timing in timings) == 1


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("rate_hz", [4, 10, 30])
def test_jitter_is_not_a_gap(rate_hz, numbered):
    times = (np.arange(300) + np.random.default_rng(0).uniform(-0.25, 0.25, 300)) / rate_hz
    timings = place(times.tolist(), range(300) if numbered else None)
    assert {timing.advance for timing in timings[10:]} == {1}
    assert timings[-1].period_s == pytest.approx(1 / rate_hz, rel=0.02)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize(("jump", "restart"), [(2, False), (10, False), (12, True), (-15, True)])
def test_gaps_and_restarts(jump, restart, numbered):
    numbers = [*range(20), *range(19 + jump, 29 + jump)]
    timings = place([n / 10 for n in numbers], numbers if numbered else None)
    assert (timings[20].restart, timings[20].advance) == (restart, 1 if restart else jump)
    assert [timing.period_s for timing in timings[1:]] == pytest.approx([0.1] * 29)


def test_a_pause_that_the_numbers_hide_is_a_restart():
    timings = place([n / 10 + 30 * (n >= 20) for n in range(30)], range(30))
    assert [n for n, timing in enumerate(timings) if timing.restart] == [0, 20]
    assert timings[-1].period_s == pytest.approx(0.1)


def test_every_second_frame_is_a_slower_stream():
    timings = place([n / 10 for n in range(0, 40, 2)], range(0, 40, 2))
    assert (timings[-1].advance, timings[-1].period_s) == (1, pytest.approx(0.2))


def test_without_time_the_models_period_is_assumed_and_time_never_runs_back():
    timings = place([None] * 6, [5, 6, 8, 1, 2, 3])
    assert all(timing.assumed for timing in timings)
    assert [timing.time_s for timing in timings] == pytest.approx([0.5, 0.6, 0.8, 0.9, 1.0, 1.1])


def test_a_given_rate_replaces_the_times():
    timings = place([7.0] * 20, range(20), rate_hz=20)
    assert (timings[-1].time_s, timings[-1].assumed) == (pytest.approx(0.95), False)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("period_s", [0.6, 1.0, 5.0])
def test_a_slow_stream_is_refused(period_s, numbered):
    with pytest.raises(InputError, match=r"every 0\.5 s"):
        place([n * period_s for n in range(20)], range(20) if numbered else None)


@pytest.mark.parametrize("numbered", [True, False])
def test_a_stream_that_slows_for_a_while_is_not_refused(numbered):
    times = np.cumsum([0.25] * 30 + [0.6] * 70 + [0.25] * 100).tolist()
    timings = place(times, range(200) if numbered else None)
    assert timings[-1].period_s == pytest.approx(0.25)


def test_times_that_never_advance_are_refused():
    with pytest.raises(InputError, match="--rate"):
        place([3.0] * 50, range(50))


def test_a_short_pause_that_the_numbers_hide_is_a_gap_and_leaves_the_period():
    timings = place([n / 10 + 0.8 * (n >= 20) for n in range(80)], range(80))
    assert [n for n, timing in enumerate(timings) if timing.advance > 1] == [20]
    assert [timing.period_s for timing in timings[1:]] == pytest.approx([0.1] * 79)


def test_numbers_that_do_not_count_frames():
    with pytest.raises(InputError, match="must count frames"):
        place([None] * 20, range(0, 2000, 100))
    assert sum(timing.restart for timing in place([n / 10 for n in range(20)], [0] * 20)) == 1


def test_an_unnumbered_stream_that_halves_its_rate_is_followed():
    last = place(np.cumsum([0.1] * 100 + [0.2] * 12).tolist())[-1]
    assert (last.advance, last.period_s) == (1, pytest.approx(0.2))


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("stall_s", [0.6, 1.2, 5])
def test_the_burst_after_a_stall_leaves_the_period(stall_s, numbered):
    end_s = 3 + stall_s
    times = [end_s + n * 1e-5 if 3 <= n / 10 < end_s else n / 10 for n in range(150)]
    numbers = range(150) if numbered else [None] * 150
    place(times, numbers)  # Times that were not repaired are not refused either.
    frames = (Frame(t, np.empty((0, 3)), number=n) for t, n in zip(times, numbers, strict=True))
    timings = place([frame.time_s for frame in correct_stalls(frames)], numbers)
    assert [timing.period_s for timing in timings[1:]] == pytest.approx([0.1] * 149, rel=0.01)


@pytest.mark.parametrize("step_s", [1.8e9, -3600, 0.4])
def test_a_step_of_the_wall_clock_moves_the_times_and_nothing_else(step_s):
    clock = FrameClock(0.1, 0.3, None)
    offsets = [step_s * (n >= 20) for n in range(40)]
    timings = [clock.place(n / 10 + offset, n, offset) for n, offset in enumerate(offsets)]
    assert timings[-1].time_s == pytest.approx(3.9 + step_s, abs=1e-6)
    assert [(t.advance, t.restart) for t in timings[1:]] == [(1, False)] * 39
    assert [t.period_s for t in timings[1:]] == pytest.approx([0.1] * 39, abs=1e-6)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("period_s", [0.4, 0.5])
def test_a_stream_of_two_frames_a_second_is_taken_without_pairs(period_s, numbered):
    timings = place([n * period_s for n in range(30)], range(30) if numbered else None)
    assert not any(timing.restart for timing in timings[1:])
    assert all(timing.too_slow and timing.advance == 1 for timing in timings[3:])


@pytest.mark.parametrize("after", [0, 1, 70_000])
def test_a_counter_that_wraps_or_jumps_while_times_go_on_evenly_is_no_break(after):
    numbers = [*range(226, 256), *range(after, after + 30)]
    timings = place([n / 18 for n in range(60)], numbers)
    assert {(timing.restart, timing.advance) for timing in timings[1:]} == {(False, 1)}
