import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.body.skeleton import JOINTS
from milliflow_calibration.capture.store import Views
from milliflow_calibration.skeletons import Skeletons
from milliflow_calibration.timing import remove_jitter
from milliflow_training.motion.body import Pose, skeleton
from milliflow_training.simulator.recording import build_of

BODY = skeleton(build_of(0), Pose(), 1)[0]
WRIST, ELBOW = JOINTS.index("left_wrist"), JOINTS.index("left_elbow")


def gliding(velocity=(0.5, 0, 0), frames=60):
    time_s = np.arange(frames) / 30
    xyz = BODY + time_s[:, None, None] * velocity
    sure, outside = np.ones(xyz.shape[:2]), np.zeros(xyz.shape[:2], bool)
    return Views(time_s, time_s + 100, np.ones(frames, int), xyz, sure, outside)


@given(st.tuples(*[st.floats(-2, 2)] * 3), st.floats(0.001, 1.96))
def test_steady_motion_is_interpolated_exactly(velocity, time_s):
    found = Skeletons.filtered(gliding(velocity)).at(np.array([time_s, -0.1, 2.1]))
    assert found[0] == pytest.approx(BODY + np.multiply(velocity, time_s), abs=1e-6)
    assert np.isnan(found[1:]).all()


def test_each_fault_masks_its_own_joint_and_is_counted():
    views = gliding()
    views.confidence[5, WRIST], views.confidence[6, WRIST] = 0.49, 0.5
    views.xyz[[10, 15], WRIST], views.outside[15, WRIST] = np.nan, True
    views.xyz[20, WRIST] = 2 * views.xyz[20, ELBOW] - views.xyz[20, WRIST] + (0, 0, 0.1)
    views.xyz[30, WRIST, 1] += 0.7
    views.people[40:45] = 0
    views.camera_s[59] = views.camera_s[58]
    found = Skeletons.filtered(views)
    assert found.counts == {
        "frames": 60,
        "frames_repeated": 1,
        "frames_with_nobody": 5,
        "frames_with_several_people": 0,
        "joints_outside_the_image": 1,
        "joints_over_depth_holes": 1,
        "joints_of_low_confidence": 1,
        "joints_at_impossible_lengths": 1,
        "joints_that_jumped": 3,
    }
    masked = np.flatnonzero(np.isnan(found.joints[:, WRIST, 0]))
    assert masked.tolist() == [5, 10, 15, 19, 20, 21, 30, *range(40, 45)]
    bridged, gap = found.at(views.time_s[[10, 42]])
    assert np.isfinite(bridged).all() and np.isnan(gap).all()


@given(st.integers(0, 100))
def test_bursts_are_taken_out_of_arrival_times_and_a_pause_is_kept(seed):
    own_s = np.arange(200) / 30
    true_s = own_s + 7 + 3 * (own_s > 3)
    late_s = np.random.default_rng(seed).exponential(0.02, 200)
    assert np.abs(remove_jitter(true_s + late_s, own_s) - true_s).mean() < late_s.mean() / 4
