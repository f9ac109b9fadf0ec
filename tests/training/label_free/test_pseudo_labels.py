import numpy as np
import pytest

from milliflow import Frame
from milliflow.config import Config, load_config
from milliflow.errors import InputError
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import Dataset, write_dataset
from milliflow_training.label_free.body_field import BodySettings
from milliflow_training.label_free.pseudo_labels import pseudo_flow, pseudo_labelled
from milliflow_training.label_free.recordings import label_recordings
from milliflow_training.train.checkpoint import Checkpoint
from tests.training import exercise
from tests.training.label_free.street import error

VELOCITY = np.array([0.5, 0.6, 0])


def walk(numbers, counts=None, period_s=0.1, *, doppler=True):
    """A body-sized blob of fresh points in each frame, at a steady speed."""
    rng, frames = np.random.default_rng(0), []
    for number, count in zip(numbers, counts or [40] * len(numbers), strict=True):
        xyz = rng.normal((0, 2, 0), (0.1, 0.05, 0.4), (count, 3)) + VELOCITY * number * period_s
        radial = xyz @ VELOCITY / np.linalg.norm(xyz, axis=1)
        frames.append(Frame(None, xyz, None, radial if doppler else None, number))
    info = SequenceInfo(name="walk", subject="a", activity=None, period_s=period_s, labels="none")
    return Sequence.labelled(info, frames, None)


@pytest.mark.parametrize(("period_s", "doppler"), [(0.1, True), (0.1, False), (0.05, True)])
def test_a_walk_gets_flow_well_under_zero_flows_error(period_s, doppler):
    sequence = pseudo_labelled(walk(range(16), period_s=period_s, doppler=doppler))
    true = VELOCITY * period_s
    assert error(sequence.flow[sequence.valid], true) < 0.5 * np.linalg.norm(true)


def test_flow_is_absent_before_a_gap_or_an_empty_frame_and_at_the_end():
    sequence = pseudo_labelled(walk([0, 1, 2, 7, 8, 9, 10, 11], [200, 1, 9, 9, 9, 0, 9, 9]))
    frame = np.repeat(sequence.number, np.diff(sequence.offsets))
    np.testing.assert_array_equal(sequence.valid, np.isin(frame, [0, 1, 7, 10]))
    assert not pseudo_labelled(walk([0])).valid.any()


def test_a_frames_fit_does_not_depend_on_its_batch():
    sequence, settings = walk(range(12)), BodySettings(steps=5, smoothing=False)
    whole, part = (pseudo_flow(item, settings)[:80] for item in (sequence, sequence.cut(0, 6)))
    np.testing.assert_allclose(whole, part, atol=1e-4)


def test_a_pseudo_labelled_dataset_trains(cli, tmp_path):
    recipe = exercise.write(tmp_path, steps=2)
    sequence = pseudo_labelled(exercise.sequence(numbers=range(40)))
    assert sequence.has_only_point_labels
    assert (sequence.part == -1).all()
    dataset = write_dataset(tmp_path / "data", exercise.ABOUT, [sequence], force=True)
    assert "pseudo" in dataset.sequences[0].labels
    assert cli("train", recipe, "--out", tmp_path / "run")[0] == 0
    history = Checkpoint.load(tmp_path / "run").progress.history
    assert history[-1]["validation_epe_of_zero_flow"] > 0


def write_csv(path, *walks, timed=True):
    """Each walk starts 100 s after the one before."""
    rows = [
        (frame.number, *xyz, doppler, 100 * index + frame.time_s)[: 5 + timed]
        for index, each in enumerate(walks)
        for frame in each.frames()
        for xyz, doppler in zip(frame.xyz, frame.doppler, strict=True)
    ]
    lines = ["frame,x,y,z,doppler" + ",time_s" * timed, *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def test_a_recording_is_cut_at_restarts_and_levelled_about_the_radar(tmp_path, caplog):
    walks = walk(range(14)), walk(range(4)), walk(range(12))
    config = load_config(None, {"mount.position_m": [1, 0, 2], "mount.yaw_rad": np.pi})
    path = write_csv(tmp_path / "a walk.csv", *walks)
    sequences = label_recordings([path], tmp_path / "out", config).select()
    assert [len(sequence) for sequence in sequences] == [14, 12]
    assert "barely better than zero flow" in caplog.text
    first, true = sequences[0], -0.1 * VELOCITY
    assert first.info.period_s == pytest.approx(0.1)
    np.testing.assert_allclose(first.xyz, walks[0].xyz * (-1, -1, 1), atol=1e-5)
    assert error(first.flow[first.valid], true) < 0.5 * np.linalg.norm(true)


@pytest.mark.parametrize(
    ("frames", "timed", "copies", "message"),
    [(5, True, 1, "no run of 10 frames"), (12, False, 1, "--rate"), (12, True, 2, "named twice")],
)
def test_recordings_that_cannot_be_labelled_are_refused(tmp_path, frames, timed, copies, message):
    path = write_csv(tmp_path / "a.csv", walk(range(frames)), timed=timed)
    with pytest.raises(InputError, match=message):
        label_recordings([path] * copies, tmp_path / "out", Config())
    assert not (tmp_path / "out").exists()


def test_the_command_labels_a_recording(cli, tmp_path):
    path, out = write_csv(tmp_path / "a.csv", walk(range(12)), timed=False), tmp_path / "out"
    assert cli("label", path, "--method", "mbnsf", "--rate", 20, "--out", out)[0] == 0
    [sequence] = Dataset.open(out).select()
    assert (sequence.info.period_s, sequence.has_only_point_labels) == (0.05, True)
