import json
from dataclasses import replace

import pytest

import milliflow
from milliflow.frames import Frame
from milliflow.sensors.freeze import FreezeCheck
from tests.edge.sensors.packets import out_of_box, person


def ends_frozen(frames, period_s=0.1):
    check = FreezeCheck()
    return [check.repeats(frame, i * period_s) for i, frame in enumerate(frames)][-1]


def frame(seed, points, *, moving, snr, number):
    rows = person(seed)[:points]
    return Frame(None, rows[:, :3], rows[:, 4] if snr else None, rows[:, 3] * moving, number)


@pytest.mark.parametrize(
    ("points", "moving", "snr", "numbers", "frozen"),
    [
        (0, False, True, range(100), False),
        (0, False, True, [None] * 100, False),
        (3, False, True, range(100), False),
        (10, False, False, range(100), False),
        (0, False, True, [7] * 100, True),
        (3, False, True, [None] * 100, True),
        (3, True, True, range(100), True),
        (3, True, False, range(100), True),
        (30, False, True, range(100), True),
        (30, False, False, range(100), True),
    ],
)
def test_an_idle_room_is_not_a_frozen_stream(points, moving, snr, numbers, frozen):
    assert (
        ends_frozen(frame(0, points, moving=moving, snr=snr, number=n) for n in numbers) == frozen
    )


@pytest.mark.parametrize("moving", [True, False])
def test_two_buffers_sent_in_turn_are_frozen_unless_an_idle_room_could_give_them(moving):
    frames = [frame(n % 2, 30, moving=moving, snr=False, number=n) for n in range(100)]
    assert ends_frozen(frames) == moving


def test_no_real_capture_looks_frozen_with_or_without_its_snr(data):
    for path in data.glob("ti-uart/*/*.[bd][ia][nt]"):
        frames = list(milliflow.read(path))
        for stream in (frames, [replace(one, intensity=None) for one in frames]):
            check = FreezeCheck()
            assert not any(check.repeats(one, i * 0.3) for i, one in enumerate(stream)), path


def test_a_frozen_capture_is_a_fault_until_it_changes(tmp_path, cli):
    path, seeds = tmp_path / "a.dat", [*range(5), *[5] * 45, *range(6, 11)]
    path.write_bytes(b"".join(out_of_box(n, person(seed)) for n, seed in enumerate(seeds)))
    results = [json.loads(line) for line in cli("run", path)[1].splitlines()]
    [place] = [i for i, result in enumerate(results) if result["state"] == "fault"]
    assert results[place]["time_s"] == pytest.approx(3.6, abs=0.11)
    assert [result["frame"] for result in results[place + 1 :]] == list(range(50, 55))
    assert len(list(milliflow.read(path))) == len(seeds)
