import contextlib
import io
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from milliflow import Frame, InputError, Pipeline
from milliflow.bundle import Bundle
from milliflow.cli import main
from milliflow.streams import to_results
from milliflow_training.datasets.sequence import SequenceInfo
from milliflow_training.teach import reading
from milliflow_training.teach.assessment import Assessment
from milliflow_training.teach.classes import ClassSet
from milliflow_training.teach.classifier import Classifier
from milliflow_training.teach.examples import SLOTS, Example
from milliflow_training.teach.segments import NONE, UNLABELLED, SegmentSampler, frame_labels
from milliflow_training.train.pretrained import Parent

HAND_FROM_ACTIVITY = {"high wave": (0, 0, 0.6), "low_wave": (0, 0, -0.5), "side": (0.5, 0, 0)}
# The model calls the sideways swing `boxing`, until it is given clips of something else as that.
HANDS = HAND_FROM_ACTIVITY | {"boxing": (-0.5, 0, 0)}


def frames(activity, seed, x_m=0.0):
    """Someone 2 m away who swings a hand for 3 s, and then pauses for 1 s, twice."""
    rng = np.random.default_rng(seed)
    for number in range(80):
        body = rng.normal((x_m, 2, 0), (0.12, 0.08, 0.35), (10, 3))
        hand = rng.normal((x_m, 1.7 + 0.15 * np.sin(number), 0), 0.05, (14, 3))
        doppler = np.r_[rng.choice((-0.15, 0.15), 10), rng.normal(1.2 * np.cos(number), 0.1, 14)]
        xyz, kept = np.r_[body, hand + HANDS[activity]], number % 40 < 30
        yield Frame(number / 10, xyz[: 24 * kept], None, doppler[: 24 * kept], number)


def write_clips(folder, activities):
    index = ["file,subject"]
    for activity in activities:
        (folder / activity).mkdir(parents=True)
        for seed, subject in enumerate(("ann", "bo", "cy")):
            rows = ["frame,time_s,x,y,z,doppler"]
            for frame in frames(activity, seed):
                points = [",".join(map(str, row)) for row in np.c_[frame.xyz, frame.doppler]]
                rows += [f"{frame.number},{frame.time_s},{point}" for point in points or [",,,"]]
            (folder / activity / f"{subject}.csv").write_text("\n".join(rows) + "\n")
            index.append(f"{activity}/{subject}.csv,{subject}")
    (folder / "index.csv").write_text("\n".join(index))
    return folder


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A bundle that was taught twice, and what the first time printed."""
    folder = tmp_path_factory.mktemp("teach")
    first = write_clips(folder / "waves", ("high wave", "low_wave"))
    second = write_clips(folder / "more", ("side", "low_wave", "boxing"))
    model = folder / "my model"
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(["teach", str(first), "--out", str(model), "--steps", "90"]) == 0
    again = ["--out", str(model), "--from", str(model), "--force", "--steps", "50"]
    assert main(["teach", str(second), *again]) == 0
    return model, out.getvalue()


def results(model, stream):
    with Pipeline.load(model) as pipeline:
        return list(to_results(stream, pipeline))


def denser(frame, copies):
    xyz = np.concatenate([frame.xyz + 0.02 * copy for copy in range(copies)])
    return replace(frame, xyz=xyz, doppler=np.tile(frame.doppler, copies))


def test_it_reports_on_held_out_people_and_too_little_data(taught):
    _, text = taught
    assert "2 of 2 clips right (100%), tested on people held out" in text
    assert "'high wave' has too little data" in text


@pytest.mark.parametrize("activity", HAND_FROM_ACTIVITY)
def test_activities_of_both_runs_are_named_for_someone_new(taught, activity):
    (person,) = results(taught[0], frames(activity, seed=9))[68].people
    assert person.activity == activity


def test_everything_but_the_activity_is_the_same_to_the_last_bit(taught):
    pairs = zip(frames("side", 5), frames("low_wave", 6, x_m=-2), strict=True)
    both = [
        replace(a, xyz=np.r_[a.xyz, b.xyz], doppler=np.r_[a.doppler, b.doppler]) if n > 20 else a
        for n, (a, b) in enumerate(pairs)
    ]
    # Frames of 24, 48 and 72 points a person run on graphs of different sizes.
    for start, copies in ((6, 2), (12, 3), (48, 3)):
        both[start : start + 4] = [denser(frame, copies) for frame in both[start : start + 4]]
    before, after = results("ti", both), results(taught[0], both)
    assert {1, 2} <= {len(result.people) for result in before}
    for old, new in zip(before, after, strict=True):
        assert (old.flow.tobytes(), old.part.tolist()) == (new.flow.tobytes(), new.part.tolist())
        assert [(p.joints, p.heading_rad) for p in old.people] == [
            (p.joints, p.heading_rad) for p in new.people
        ]


def test_a_pause_gives_the_same_results_as_when_every_frame_is_run(taught):
    with Pipeline.load(taught[0]) as pipeline:
        pipeline.inference.on_run = lambda *_: None  # No frame is skipped while this is set.
        unskipped = list(to_results(frames("side", 9), pipeline))
    usual = results(taught[0], frames("side", 9))
    assert [result.people for result in usual] == [result.people for result in unskipped]


def test_the_manifest_has_the_classes_and_who_was_seen(taught):
    manifest, own = Bundle.open(taught[0]).manifest, Bundle.open("ti").manifest.classes
    assert (manifest.name, manifest.classes) == ("my-model", (*own, *HAND_FROM_ACTIVITY))
    assert set(manifest.sha256) > set(Bundle.open("ti").manifest.sha256)
    assert manifest.training["data"][-1]["subjects"] == ["ann", "bo", "cy"]
    with pytest.raises(InputError, match="Start from ti"):
        Parent.open(str(taught[0]))


def test_clips_with_nothing_new_are_refused(cli, tmp_path):
    write_clips(tmp_path / "clips", ["side"]).joinpath("index.csv").unlink()
    (tmp_path / "clips/side").rename(tmp_path / "clips/Walk")
    status, _, errors = cli("teach", tmp_path / "clips", "--out", tmp_path / "model")
    assert (status, "already has every activity" in errors) == (2, True)


def test_a_folder_that_cannot_be_replaced_is_refused_before_any_work(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "read_examples", lambda *_: pytest.fail("it read the clips"))
    clips = write_clips(tmp_path / "clips", ["side"])
    status, _, errors = cli("teach", clips, "--out", clips, "--force")
    assert (status, "not ours to replace" in errors) == (2, True)


def example(activity, subject=None, moving=(10,) * 50):
    info = SequenceInfo(name="a", subject=subject, activity=activity, period_s=0.1, labels="")
    moving = np.array(moving, np.float32)
    points = np.ones((len(moving), SLOTS, 4), np.float32)
    return Example(info, 0.1, points, moving, moving, 0 * moving, np.ones((len(moving), 1)))


def test_a_pause_does_not_get_the_clips_label():
    labels = frame_labels(example("a", moving=[0] * 20 + [10] * 30 + [0] * 40), 3)
    assert (set(labels[:15]), set(labels[26:48]), set(labels[70:])) == ({NONE}, {3}, {NONE})
    assert labels[20] == labels[55] == UNLABELLED


def test_segments_are_finite_even_from_a_clip_of_a_few_points():
    sampler = SegmentSampler([[], [example("a", moving=[0, 1, 0])]], np.random.default_rng(0))
    for segment in (sampler.draw(50) for _ in range(200)):
        assert np.isfinite(segment.points).all()
        assert np.array_equal(segment.count > 0, segment.mask.any(1))


def test_a_class_that_the_model_is_sure_of_suppresses_a_taught_one():
    classifier = Classifier(own_classes=2, taught_classes=1)
    classifier.suppress_above[:] = torch.tensor([0.2, 1.0])
    own = torch.tensor([[1.0, 0.0], [0.2, 0.8], [0.6, 0.4]])
    joined = classifier.join(own, torch.tensor([[-20.0, 20.0]] * 3))
    assert joined.numpy() == pytest.approx(np.array([[1, 0, 0], [0, 0, 1], [0.3, 0.2, 0.5]]))


def test_the_only_person_to_show_a_class_is_never_held_out():
    classes = ClassSet.of((), "ab")
    examples = [example("a", "ann"), example("b", "ann"), example("a", "bo")]
    for seed in range(5):
        assert classes.hold_out(examples, np.random.default_rng(seed)) == (examples[2:], True)


def test_clips_are_held_out_where_people_are_unnamed():
    examples = [example(activity) for activity in "aaab"]
    held, by_people = ClassSet.of((), "ab").hold_out(examples, np.random.default_rng(0))
    assert ([item.info.activity for item in held], by_people) == (["a"], False)


def test_an_own_class_that_takes_a_taught_ones_probability_is_named():
    classes, means = ClassSet.of(("walk", "unknown"), "a"), {"a": np.array([0.5, 0.1, 0.4])}
    assessment = Assessment(classes, None, Counter({("a", "a"): 2}), means, None)
    (sentence,) = assessment.advice([example("a", moving=[10] * 300) for _ in range(3)])
    assert "cannot be told from 'walk'" in sentence and "add clips in walk/" in sentence


def test_classes_that_share_their_probability_cannot_be_told_apart():
    classes = ClassSet.of((), "abc")
    confusion = Counter({("a", "unknown"): 2, ("b", "b"): 2})
    means = {"a": np.array([0.2, 0.45, 0.35, 0]), "b": np.array([0.1, 0, 0.9, 0])}
    assessment = Assessment(classes, None, confusion, means, None)
    plenty = [example(name, moving=[10] * 300) for name in "abc" * 3]
    first, second = assessment.advice(plenty)
    assert first.startswith("'a' cannot be told from 'b'")
    assert second.startswith("'c' was not tested")
    assert "tested on clips held out" in assessment.text()
