from dataclasses import replace

import numpy as np
import pytest

import milliflow
from milliflow import Config, Frame, Pipeline
from milliflow.body.skeleton import JOINTS, PARTS
from milliflow.config import Mount
from milliflow.streams import to_results
from tests.scenes import CONFIRMED, body, stream


def run(frames, config=None):
    with Pipeline.load("ti", config) as pipeline:
        results = list(to_results(frames, pipeline))
    counts = pipeline.counts
    assert counts.frames == counts.results + counts.merged + counts.dropped
    return results


def has_flow(result):
    return bool(np.isfinite(result.flow).any())


def test_a_result_comes_one_frame_late_and_the_last_has_no_flow():
    pipeline, frames = Pipeline.load("ti"), stream(range(8))
    results = [*map(pipeline.step, frames), pipeline.flush(), pipeline.flush()]
    assert [result and result.frame for result in results] == [None, *range(8), None]
    results = results[5:]
    assert [has_flow(result) for result in results[1:4]] == [True, True, False]
    first = results[1].as_json()
    np.testing.assert_allclose(first["points"], frames[5].xyz, atol=1e-4)
    assert (first["schema"], first["time_s"], first["dt_s"]) == (1, 0.5, 0.1)
    assert set(first["part"]) <= set(PARTS)
    assert set(first["person"]) == {1}
    assert tuple(first["people"][0]["joints"]) == JOINTS
    assert results[3].as_json()["flow"] == [None] * 30


def test_a_short_gap_nulls_one_pair_and_keeps_the_track():
    results = run(stream([*range(20), *range(28, 40)]))[CONFIRMED:]
    assert [result.frame for result in results if not has_flow(result)] == [19, 39]
    assert {result.people[0].id for result in results} == {1}
    cold = run(stream([*range(20), *range(28, 40)])[20:])
    assert has_flow(cold[CONFIRMED])
    assert not np.allclose(results[20].flow, cold[CONFIRMED].flow, atol=1e-4)


@pytest.mark.parametrize("start", [0, 60])
def test_a_restart_or_long_gap_ends_the_track_but_not_the_visit(start):
    later = stream(range(start, start + 10), seed=1)
    results, fresh = run(stream(range(30)) + later), run(later)
    assert not has_flow(results[29])
    assert {person.id for result in results[29:] for person in result.people} == {1}
    other_past = run(stream(range(30), seed=2) + later)
    for after, *others in zip(results[36:], other_past[36:], fresh[6:], strict=True):
        for other in others:
            np.testing.assert_allclose(after.flow, other.flow, atol=1e-6)


@pytest.mark.parametrize(("rate_hz", "size"), [(4, 1), (13.2, 1), (20, 2), (30, 3)])
def test_fast_streams_are_merged(rate_hz, size):
    results = run(stream(range(60), 1 / rate_hz, points=10))
    assert [result.frame for result in results] == list(range(0, 60, size))
    assert {len(result.points) for result in results} == {10 * size}
    assert results[10].dt_s == pytest.approx(size / rate_hz)


def test_frames_are_not_merged_across_a_gap():
    results = run(stream([*range(31), *range(45, 60)], 1 / 30, points=10))
    before_gap = next(result for result in results if result.frame == 30)
    assert (len(before_gap.points), has_flow(before_gap)) == (10, False)


@pytest.mark.parametrize("velocity", [(1.2, 0, 0), (-0.6, 0.8, 0)])
def test_walking_is_in_the_flow(velocity):
    frames = stream(range(40), velocity=velocity)
    flow = np.concatenate([result.flow for result in run(frames)[15:-1]])
    assert flow.mean(0) == pytest.approx(np.multiply(velocity, 0.1), abs=0.035)


@pytest.mark.parametrize("points", [30, 500])
def test_point_order_and_intensity_scale_change_nothing(points):
    frames, rng = stream(range(15), points=points), np.random.default_rng(1)
    shuffled = []
    for frame in frames:
        order = rng.permutation(points)
        decibels = 10 * np.log10(frame.intensity[order])
        shuffled.append(
            replace(frame, xyz=frame.xyz[order], doppler=frame.doppler[order], intensity=decibels)
        )
    results = run(frames)
    assert any(np.isfinite(result.flow).any() for result in results)
    for a, b in zip(results, run(shuffled), strict=True):
        ordered = [result.flow[result.points[:, 0].argsort()] for result in (a, b)]
        np.testing.assert_allclose(*ordered, atol=1e-5)


def test_odd_frames_work_and_leave_the_state_clean():
    frames, rng = stream(range(30)), np.random.default_rng(0)
    frames[10] = Frame(1.0, np.empty((0, 3)), number=10)
    frames[11] = Frame(1.1, [(0, 2, 0)], number=11)
    frames[12] = Frame(1.2, [(0, 2, 0)] * 300, number=12)
    frames[13] = Frame(1.3, *body(rng, points=10_000), 13)
    frames[14].xyz[:3] = [(np.nan, 2, 0), (0, np.inf, 0), (1e30, 2, 0)]
    frames[15].doppler[:3] = frames[15].intensity[3:6] = np.nan, -np.inf, 1e30
    frames[16] = replace(frames[16], time_s=float("nan"))
    pipeline = Pipeline.load("ti")
    results = list(to_results(frames, pipeline))
    assert [len(result.points) for result in results[10:16]] == [0, 1, 128, 128, 27, 30]
    assert all(np.isfinite(result.flow).all() for result in results[CONFIRMED:-1])
    assert pipeline.counts.invalid_points == 2


def test_an_empty_room():
    results = run([Frame(n / 10, np.empty((0, 3))) for n in range(5)])
    assert [(result.frame, result.state, result.people) for result in results] == [
        (n, "empty", ()) for n in range(5)
    ]


def test_points_of_nobody_have_no_labels():
    frames = [
        Frame(f.time_s, np.vstack([f.xyz, (3, 5, 0)]), None, [*f.doppler, 0])
        for f in stream(range(12), velocity=(0, 0.5, 0))
    ]
    result = run(frames)[10].as_json()
    assert (result["flow"][-1], result["part"][-1], result["person"][-1]) == (None, None, None)
    assert None not in result["flow"][:-1]


def test_no_elevation_gives_flow_only():
    result = run([replace(f, xyz=f.xyz * (1, 1, 0) + (0, 0, 1.2)) for f in stream(range(30))])[25]
    person = result.people[0]
    assert (set(result.part), person.joints, person.activity) == ({None}, None, None)
    assert result.flow[:, :2].any()
    assert not result.flow[:, 2].any()


def test_a_mount_gives_the_results_of_a_level_sensor():
    mount, level = Mount(position_m=(0, 0, 1), tilt_rad=0.4, mirror=True), stream(range(20))
    turn = mount.room_from_sensor[:, :3]
    tilted = run([replace(f, xyz=f.xyz @ turn) for f in level], Config(mount=mount))
    for a, b in zip(tilted, run(level), strict=True):
        np.testing.assert_allclose(a.points - (0, 0, 1), b.points, atol=1e-5)
    # The networks are told the mount, so their outputs agree only roughly.
    assert a.people[0].position[:2] == pytest.approx(b.people[0].position[:2], abs=0.2)
    assert a.people[0].position[2] - 1 == pytest.approx(b.people[0].position[2], abs=0.1)


def test_a_fault_is_not_an_empty_room_and_resets_the_track():
    pipeline, frames = Pipeline.load("ti"), stream(range(10))
    for frame in frames[:5]:
        pipeline.step(frame)
    fault = pipeline.fault(0.5, "unplugged").as_json()
    assert (fault["state"], fault["cause"], fault["people"]) == ("fault", "unplugged", [])
    assert pipeline.step(frames[5]) is None
    assert pipeline.step(frames[6]).people[0].id == 2
    assert pipeline.counts.dropped == 1


def test_a_real_squat_is_recognised(data):
    path = data / "mars/synced_data/wooutlier/subject2/radar_data6.mat"
    results = run(list(milliflow.read(path))[:200])
    assert {result.people[0].id for result in results[5:]} == {1}
    assert np.mean([result.people[0].activity == "squat" for result in results[30:]]) > 0.9


def test_yaw_turns_the_results_and_changes_nothing_else():
    mount, frames = Mount(yaw_rad=2.0), stream(range(10), velocity=(0.5, 0, 0))
    turn = mount.room_from_sensor[:, :3]
    for a, b in zip(
        run(frames, Config(mount=mount))[CONFIRMED:], run(frames)[CONFIRMED:], strict=True
    ):
        np.testing.assert_allclose(a.flow @ turn, b.flow, atol=1e-4)
        np.testing.assert_allclose(
            a.people[0].joints["head"] @ turn, b.people[0].joints["head"], atol=1e-3
        )
        assert a.people[0].confidence == pytest.approx(b.people[0].confidence, abs=1e-3)


def test_a_source_with_ros_axes_and_reversed_doppler():
    frames = stream(range(10))
    foreign = [replace(f, xyz=f.xyz[:, [1, 0, 2]] * (1, -1, 1), doppler=-f.doppler) for f in frames]
    config = Config(mount=Mount(x_forward=True, reverse_doppler=True))
    np.testing.assert_allclose(run(foreign, config)[5].flow, run(frames)[5].flow, atol=1e-6)
