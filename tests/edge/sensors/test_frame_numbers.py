import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.frames import Frame
from milliflow.sensors.frame_numbers import NumberCheck
from milliflow.sensors.source import DropCounts


def checked(numbers):
    losses = DropCounts()
    check = NumberCheck(losses, hold_first=True)
    frames = [out for n in numbers for out in check.add(Frame(None, [], number=n))] + check.flush()
    return [frame.number for frame in frames], losses.damaged, losses.missing


@pytest.mark.parametrize("place", range(8))
def test_any_flipped_bit_is_mended(place):
    true = list(range(10_006, 10_014))
    for bit in range(6 if place in (0, 7) else 0, 32):
        numbers = [n ^ (1 << bit) * (i == place) for i, n in enumerate(true)]
        assert checked(numbers) == (true, 1, 0), bit


def test_a_wrong_number_beside_a_gap_costs_its_frame():
    assert checked([1, 2, 3, 9999, 7, 8]) == ([1, 2, 3, 7, 8], 1, 2)


@pytest.mark.parametrize(
    ("numbers", "missing"),
    [
        ([1, 2, 5, 6], 2),
        ([1, 3, 5, 7], 3),
        ([540, 541, 1, 2, 3], 0),
        ([542, 1, 2, 3], 0),
        ([1, 2, 5000, 5001], 0),
        ([7, 7, 7, 7], 0),
        ([4, 5, 6, 1], 0),
        ([9], 0),
    ],
)
def test_gaps_and_restarts_are_not_damage(numbers, missing):
    assert checked(numbers) == (numbers, 0, missing)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=30))
def test_rising_numbers_pass_unchanged(steps):
    numbers = [sum(steps[: i + 1]) for i in range(len(steps))]
    assert checked(numbers)[:2] == (numbers, 0)
