import numpy as np
import pytest

from milliflow.errors import InputError
from milliflow.preprocess.clock import FrameClock


def place(times, numbers=None, rate_hz=None):
    cadence = FrameClock(0.1, 0.3, rate_hz)
    numbers = [None] * len(times) if numbers is None else numbers
    return [cadence.place(time_s, number) for time_s, number in zip(times, numbers, strict=True)]


def bursts(count, period_s, size):
    """Arrival times when the host reads `size` frames at once."""
    return [(n // size + 1) * size * period_s + (n % size) * 1e-3 for n in range(count)]


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize(
    ("rate_hz", "size"), [(30, 2), (30, 3), (30, 6), (20, 4), (10, 2), (10, 4)]
)
def test_bursts_are_neither_gaps_nor_a_faster_rate(rate_hz, size, numbered):
    beats = place(bursts(200, 1 / rate_hz, size), range(200) if numbered else None)
    assert [beat.period_s for beat in beats[40:]] == pytest.approx([1 / rate_hz] * 160, rel=0.03)
    assert {beat.advance for beat in beats[20:]} == {1}
    assert sum(beat.restart for beat in beats) == 1


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("rate_hz", [4, 10, 30])
def test_jitter_is_not_a_gap(rate_hz, numbered):
    times = (np.arange(300) + np.random.default_rng(0).uniform(-0.25, 0.25, 300)) / rate_hz
    beats = place(times.tolist(), range(300) if numbered else None)
    assert {beat.advance for beat in beats[10:]} == {1}
    assert beats[-1].period_s == pytest.approx(1 / rate_hz, rel=0.02)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize(("jump", "restart"), [(2, False), (10, False), (12, True), (-15, True)])
def test_gaps_and_restarts(jump, restart, numbered):
    numbers = [*range(20), *range(19 + jump, 29 + jump)]
    beats = place([n / 10 for n in numbers], numbers if numbered else None)
    assert (beats[20].restart, beats[20].advance) == (restart, 1 if restart else jump)
    assert [beat.period_s for beat in beats[1:]] == pytest.approx([0.1] * 29)


def test_a_pause_that_the_numbers_hide_is_a_restart():
    beats = place([n / 10 + 30 * (n >= 20) for n in range(30)], range(30))
    assert [n for n, beat in enumerate(beats) if beat.restart] == [0, 20]
    assert beats[-1].period_s == pytest.approx(0.1)


def test_every_second_frame_is_a_slower_stream():
    beats = place([n / 10 for n in range(0, 40, 2)], range(0, 40, 2))
    assert (beats[-1].advance, beats[-1].period_s) == (1, pytest.approx(0.2))


def test_without_time_the_models_period_is_assumed_and_time_never_runs_back():
    beats = place([None] * 6, [5, 6, 8, 1, 2, 3])
    assert all(beat.assumed for beat in beats)
    assert [beat.time_s for beat in beats] == pytest.approx([0.5, 0.6, 0.8, 0.9, 1.0, 1.1])


def test_a_given_rate_replaces_the_times():
    beats = place([7.0] * 20, range(20), rate_hz=20)
    assert (beats[-1].time_s, beats[-1].assumed) == (pytest.approx(0.95), False)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("period_s", [0.4, 1.0, 5.0])
def test_a_slow_stream_is_refused(period_s, numbered):
    with pytest.raises(InputError, match=r"every 0\.3 s"):
        place([n * period_s for n in range(20)], range(20) if numbered else None)


@pytest.mark.parametrize("numbered", [True, False])
def test_a_stream_that_slows_for_a_while_is_not_refused(numbered):
    times = np.cumsum([0.25] * 30 + [0.6] * 70 + [0.25] * 100).tolist()
    beats = place(times, range(200) if numbered else None)
    assert beats[-1].period_s == pytest.approx(0.25)


def test_times_that_never_advance_are_refused():
    with pytest.raises(InputError, match="--rate"):
        place([3.0] * 50, range(50))


def test_a_short_pause_that_the_numbers_hide_is_a_gap_and_leaves_the_period():
    beats = place([n / 10 + 0.8 * (n >= 20) for n in range(80)], range(80))
    assert [n for n, beat in enumerate(beats) if beat.advance > 1] == [20]
    assert [beat.period_s for beat in beats[1:]] == pytest.approx([0.1] * 79)


def test_numbers_that_do_not_count_frames():
    with pytest.raises(InputError, match="must count frames"):
        place([None] * 20, range(0, 2000, 100))
    assert sum(beat.restart for beat in place([n / 10 for n in range(20)], [0] * 20)) == 1


def test_an_unnumbered_stream_that_halves_its_rate_is_followed():
    last = place(np.cumsum([0.1] * 100 + [0.2] * 12).tolist())[-1]
    assert (last.advance, last.period_s) == (1, pytest.approx(0.2))
