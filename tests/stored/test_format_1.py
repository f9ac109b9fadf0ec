"""What milliflow 0.1.0 stored opens whole. It wrote the files in `1`, from simulated points."""

import json
from pathlib import Path

import numpy as np

import milliflow
from milliflow_training.datasets.store import Dataset

STORED = Path(__file__).parent / "1"


def test_a_recording_keeps_its_frames():
    stored = list(milliflow.read(STORED / "recording.mcap"))
    assert [frame.number for frame in stored] == list(range(12))
    rng = np.random.default_rng(0)
    for frame in stored:
        written = {
            "time_s": frame.number / 10,
            "xyz": rng.uniform(-1, 1, (10, 3)) * (0.25, 0.15, 0.8) + (0, 2, 0),
            "doppler": rng.choice([-1, 1], 10) * rng.uniform(0.2, 0.8, 10),
            "intensity": rng.gamma(2, 10, 10),
        }
        for name, values in written.items():
            np.testing.assert_allclose(getattr(frame, name), values, atol=1e-4)


def test_a_recording_replays_with_its_own_mount(cli):
    def last(*flags):
        status, out, _ = cli("run", STORED / "recording.mcap", *flags)
        assert status == 0
        return json.loads(out.splitlines()[-1])

    assert len(last()["people"]) == 1
    assert last() == last("--set", "mount.tilt_rad=0.2") != last("--set", "mount.tilt_rad=0")


def test_a_dataset_keeps_every_array():
    dataset = Dataset.open(STORED / "dataset")
    (sequence,) = map(dataset.load, dataset.sequences)
    assert (sequence.info.subject, sequence.info.activity, len(sequence)) == ("0", "wave", 13)
    with np.load(STORED / "dataset/person0-wave.npz") as arrays:
        for name in set(arrays) - {"valid"}:
            stored, loaded = arrays[name], getattr(sequence, name)
            if name == "flow":
                stored = np.where(arrays["valid"][:, None], stored, np.nan)
            np.testing.assert_array_equal(loaded, stored)
