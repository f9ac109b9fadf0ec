import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.radar_accuracy import echoes
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.config.radar import RadarSettings
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.radar import Preprocessor, vtrig
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.motion.body import Build, Limb, Pose, place, skeleton
from milliflow_training.motion.names import MOTIONS
from milliflow_training.simulator import skin
from milliflow_training.simulator.antennas import Board
from milliflow_training.simulator.recording import SimulatedRecording
from milliflow_training.simulator.replay import Repertoire
from milliflow_training.simulator.sweeps import paths
from milliflow_training.simulator.writing import as_sequence

PAPER = vtrig.paper_layout()
BUILD = Build.random(np.random.default_rng(0))
STANDING = place(skeleton(BUILD, Pose(), 1), np.array([0, 2.0]), 0.0)[0] - (0, 0, 1)


def joint(joints, name):
    return joints[..., JOINTS.index(name), :]


def bone_lengths(joints):
    return np.linalg.norm(joints[:, BONES[:, 0]] - joints[:, BONES[:, 1]], axis=2)


@pytest.mark.parametrize("top_hz", [63.6e9, 69e9])
def test_echoes_follow_the_textbook_formula(top_hz):
    layout = vtrig.layout(np.linspace(62e9, top_hz, 151), vtrig.TX_PORTS, vtrig.RX_PORTS)
    places = np.array([(1.0, 2.0, -0.6), (-0.4, 1.1, 0.5)])
    ours = Board(layout, 0, np.random.default_rng(0)).echoes(places, places, np.ones(2))
    exact = echoes(layout, places)
    assert abs(np.vdot(exact, ours)) > 0.995 * np.linalg.norm(exact) * np.linalg.norm(ours)


def test_echoes_weaken_with_the_square_of_range_and_mirror_in_the_floor():
    xyz, floor = np.array([(0, 1.0, 0), (0, 3.0, 0)]), np.array([(0, 0, -1, 1.0)])
    lit, heard, amplitudes = paths(xyz, np.ones(2), np.arange(2), floor, np.array([0.2]))
    assert amplitudes[0] / amplitudes[1] == pytest.approx(9)
    assert set(zip(lit[:, 2], heard[:, 2], strict=True)) == {(0, 0), (0, -2), (-2, 0), (-2, -2)}
    assert abs(amplitudes[2:]).max() < 0.2


def scatterers_on(joints):
    rows, ends = skin.random_skin(BUILD.girth, np.random.default_rng(0)), skin.capsule_ends(joints)
    scatterers = np.empty((len(rows), 7))
    skin.place_scatterers(scatterers, rows, ends, 0 * ends, np.ones(len(ends)))
    return scatterers[:, :3], scatterers[:, 6]


def test_a_body_shows_its_near_side_and_casts_a_shadow():
    xyz, amplitudes = scatterers_on(STANDING)
    assert np.average(xyz[:, 1], weights=amplitudes) < 1.96
    chest, others = joint(STANDING, "neck") - (0, 0, 0.25), np.ones((3, 7))
    others[:, :3] = 2 * chest, chest / 2, 2 * chest + (1.5, 0, 0)
    skin.cast_shadow(others, skin.capsule_ends(STANDING), 0.05)
    assert others[:, 6].tolist() == [0.05, 1, 1]


def test_a_limb_glints_only_while_it_is_square_to_the_radar():
    def forearm_echo(bend):
        pose = Pose(arms={"left": Limb(out=0.9, bend=bend, bend_out=-0.9), "right": Limb()})
        joints = place(skeleton(BUILD, pose, 1), np.array([0, 3.0]), 0.0)[0] - (0, 0, 1)
        xyz, amplitudes = scatterers_on(joints)
        middle = (joint(joints, "left_elbow") + joint(joints, "left_wrist")) / 2
        return (abs(amplitudes[np.linalg.norm(xyz - middle, axis=1) < 0.12]) ** 2).sum()

    assert forearm_echo(0.0) > 4 * forearm_echo(0.9)


@given(st.integers(0, 10**6), st.permutations(MOTIONS[:-1]), st.floats(1, 6), st.floats(4, 30))
def test_any_routine_is_one_whole_body_on_the_floor(person, motions, seconds, rate):
    recording = SimulatedRecording.scripted(person, motions[:3], seconds, rate)
    joints = recording.joints
    assert len(joints) == len(recording.activities) == 3 * round(seconds * rate)
    assert np.ptp(bone_lengths(joints), axis=0).max() < 0.02
    lowest = joints[..., 2].min(axis=1) + recording.mount.position_m[2]
    assert ((lowest > 0) & (lowest < 0.1)).all()
    joins = np.arange(1, 3) * len(joints) // 3
    assert abs(joints[joins] - joints[joins - 1]).max() < 0.08


@pytest.mark.parametrize(
    ("motion", "moving", "resting"),
    [
        ("arm_swing", ["left_wrist"], ["left_ankle", "head"]),
        ("leg_swing", ["left_ankle"], ["left_wrist", "head"]),
        ("arm_leg_swing", ["left_wrist", "left_ankle"], ["head"]),
        ("bow", ["head"], ["left_knee"]),
        ("sit", ["left_hip"], ["left_ankle"]),
        ("squat", ["left_hip"], ["left_ankle"]),
        ("wave", [], ["head", "left_hip"]),
        ("head_bob", ["head"], ["neck"]),
        ("walk", JOINTS, []),
        ("stand_still", [], JOINTS),
    ],
)
def test_a_motion_moves_the_joints_that_it_names(motion, moving, resting):
    joints = SimulatedRecording.scripted(1, [motion], 8, 13.2).joints
    speeds = 13.2 * np.linalg.norm(np.diff(joints, axis=0), axis=2).mean(axis=0)
    speed = dict(zip(JOINTS, speeds, strict=True))
    assert all(speed[name] > 0.15 for name in moving)
    assert all(speed[name] < 0.07 for name in resting)
    if motion == "wave":
        assert (
            max(joint(joints, "left_wrist")[50, 2], joint(joints, "right_wrist")[50, 2])
            > joint(joints, "neck")[50, 2]
        )


def test_a_walker_faces_the_way_they_go_with_their_left_on_the_left():
    joints = SimulatedRecording.scripted(2, ["walk"], 20, 13.2).joints[10:-10]
    left = joint(joints, "left_hip") - joint(joints, "right_hip")
    ahead = np.gradient(joint(joints, "left_hip") + joint(joints, "right_hip"), axis=0)
    assert (np.cross(ahead, left)[:, 2] > 0).all()


def test_a_number_fixes_a_person_and_their_sweeps():
    def first_sweep(recording):
        return next(recording.sweeps(PAPER)).iq

    one, again, bowing, other = (
        SimulatedRecording.scripted(person, [motion], 1, 4)
        for person, motion in ((1, "wave"), (1, "wave"), (1, "bow"), (2, "wave"))
    )
    np.testing.assert_array_equal(first_sweep(one), first_sweep(again))
    lengths = [bone_lengths(recording.joints)[0] for recording in (one, bowing, other)]
    assert abs(lengths[0] - lengths[1]).max() < 0.01 < abs(lengths[0] - lengths[2]).max()


@pytest.mark.parametrize("rate", [4, 13.2])
def test_a_body_gives_about_a_hundred_points_on_it_and_some_ghosts(rate):
    preprocessor = Preprocessor(PAPER, RadarSettings())
    recordings = [
        SimulatedRecording.scripted(person, ["arm_leg_swing"], 2, rate) for person in range(6)
    ]
    sequences = [as_sequence("a", recording, preprocessor) for recording in recordings]
    assert 70 < np.median([len(sequence.xyz) / len(sequence) for sequence in sequences]) < 160
    parts = np.concatenate([sequence.part for sequence in sequences])
    assert 0.005 < np.mean(parts < 0) < 0.2
    assert set(parts) == set(range(-1, 6))


def test_the_empty_room_has_echoes_but_no_points():
    recording = SimulatedRecording.scripted(0, ["empty"], 3, 13.2)
    assert len(as_sequence("a", recording, Preprocessor(PAPER, RadarSettings())).xyz) == 0
    assert (
        len(as_sequence("a", recording, Preprocessor(PAPER, RadarSettings(clutter="off"))).xyz) > 0
    )


def recorded(numbers):
    """A person of twice the size, far off, who drifts sideways at 0.1 m/s."""
    joints = 2 * STANDING + np.array([[(5 + 0.01 * n, 0, 3)] for n in numbers])
    info = SequenceInfo(name="drift", subject="a", activity=None, period_s=0.1, labels="test")
    return Sequence.labelled(info, [Frame(None, np.empty(0), number=n) for n in numbers], joints)


def test_replay_keeps_the_motion_at_the_new_bodys_size_and_pace():
    repertoire = Repertoire([recorded([n for n in range(100) if n % 17])], 3)
    name, joints = repertoire.act(BUILD, np.arange(40) / 13.2, np.random.default_rng(0))
    assert name == "drift"
    np.testing.assert_allclose(bone_lengths(joints)[0], bone_lengths(STANDING[None])[0], rtol=0.01)
    assert joints[..., 2].min() == pytest.approx(BUILD.length_m["ankle"], abs=1e-3)
    speed = np.linalg.norm(joints[-1, 0] - joints[0, 0]) / (39 / 13.2)
    assert speed == pytest.approx(0.05 * BUILD.pace, rel=0.05)


def test_replay_never_crosses_a_long_gap():
    with pytest.raises(InputError, match=r"longest unbroken run .* is 1\.9 s"):
        Repertoire([recorded([*range(20), *range(30, 50)])], 3)
