"""How well `calibrate camera` finds a rig.

    python -m benchmarks.camera_calibration simulated
    python -m benchmarks.camera_calibration mars datasets/mars

The method's constants were chosen on simulated seeds 1000 to 1019, which are not scored here.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np

from benchmarks.simulated_rig import Trial, random_rig
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.geometry import Rig
from milliflow_calibration.rig.person import fit_person
from milliflow_calibration.skeletons import Skeletons, distances_to_bones
from milliflow_training.datasets.mars import RADAR_IN_KINECT_M
from milliflow_training.datasets.store import Dataset

TARGETS = (3.0, 2.0, 20.0)


def errors(found, true):
    """Centimetres, degrees and milliseconds."""
    shift_m = np.linalg.norm(found.translation_m - true.translation_m)
    late_s = abs(found.offset_s - true.offset_s)
    return np.array([100 * shift_m, np.degrees(found.angle_to(true)), 1000 * late_s])


def stated_errors(fit):
    shift_m, turn_rad = fit.covariance.at(fit.rig.translation_m), fit.covariance.rotation_rad
    return np.array([100 * shift_m, np.degrees(turn_rad), 1000 * fit.offset_error_s])


def simulated(trials):
    """Every second radar is mirrored."""
    rows, stated, at_body, seconds = [], [], [], []
    for seed in range(trials):
        trial = Trial.seeded(seed).in_a_mirror() if seed % 2 else Trial.seeded(seed)
        began = time.process_time()
        try:
            fit = fit_person(trial.clouds, Skeletons.filtered(trial.views))
        except InputError as error:
            print(f"seed {seed}: refused: {error}")
            continue
        seconds.append(time.process_time() - began)
        rows.append(errors(fit.rig, trial.rig))
        stated.append(stated_errors(fit))
        body = (fit.covariance.pivot_m - trial.rig.translation_m) @ trial.rig.matrix
        at_body.append(100 * np.linalg.norm(fit.rig.to_radar(body) - fit.covariance.pivot_m))
        print(f"seed {seed}: off by {rows[-1].round(2)}, stated {stated[-1].round(2)}", flush=True)
    rows, stated = np.array(rows), np.array(stated)
    print(f"within {TARGETS} cm, degrees and ms: {(rows <= TARGETS).all(axis=1).sum()} of {trials}")
    print("median error", np.median(rows, axis=0).round(2), "largest", rows.max(axis=0).round(2))
    print("median stated uncertainty", np.median(stated, axis=0).round(2))
    print("within twice the stated uncertainty", (rows <= 2 * stated).sum(axis=0))
    print(f"at the body: median {np.median(at_body):.2f} cm, largest {max(at_body):.2f} cm")
    print(f"CPU time of a fit: {np.median(seconds):.1f} s")


def as_recorded(sequences):
    """One subject's exercises end to end, with the joints back in the Kinect's own axes."""
    frames, joints, start = [], [], 0
    for sequence in sequences:
        posed = np.isfinite(sequence.joints).all(axis=(1, 2))
        for frame in itertools.compress(sequence.frames(), posed):
            number = start + frame.number - int(sequence.number[0])
            frames.append(Frame(number / 10, frame.xyz, frame.intensity, frame.doppler, number))
        joints.append(sequence.joints[posed] + RADAR_IN_KINECT_M)
        start = frames[-1].number + 50
    clouds = Clouds.of(frames, Config())
    return clouds, Skeletons(clouds.time_s, np.concatenate(joints))


def to_bones_cm(clouds, skeletons, rig):
    """The median over every point of every frame that has a skeleton."""
    joints, (xyz, frame) = rig.to_radar(skeletons.at(clouds.time_s + rig.offset_s)), clouds.packed()
    distances = distances_to_bones(xyz, joints[frame])
    return 100 * np.median(distances[np.isfinite(distances)])


def transformed(skeletons, extra):
    return Skeletons(skeletons.time_s + extra.offset_s, extra.to_radar(skeletons.joints))


def composed(found, extra):
    """What `found` does to skeletons that have been through `extra`."""
    translation_m = found.to_radar(extra.translation_m)
    return Rig(found.matrix @ extra.matrix, translation_m, found.offset_s - extra.offset_s)


def mars(folder):
    dataset, rigs, bodies = Dataset.open(folder), {}, []
    for subject in dataset.subjects:
        clouds, skeletons = as_recorded(dataset.select([subject]))
        fit = fit_person(clouds, skeletons)
        rigs[subject] = rig = fit.rig
        bodies.append(body := skeletons.joints[::20].reshape(-1, 3))
        identity = Rig(np.eye(3), np.zeros(3))
        print(
            f"subject {subject}: {len(clouds.frames)} frames, point to bone "
            f"{to_bones_cm(clouds, skeletons, identity):.1f} cm before and "
            f"{to_bones_cm(clouds, skeletons, rig):.1f} cm after, mirrored {rig.mirrored}, turned "
            f"{np.degrees(rig.angle_to(identity)):.1f} degrees, "
            f"offset {1000 * rig.offset_s:.0f} ms\n"
            f"  stated: {stated_errors(fit).round(1)} cm, degrees and ms; "
            f"{100 * fit.body_error_m:.1f} cm at the body"
        )
        extra = random_rig(np.random.default_rng(int(subject)))
        again = composed(fit_person(clouds, transformed(skeletons, extra)).rig, extra)
        print(
            f"  an extra {errors(extra, identity).round(1)} is recovered within "
            f"{errors(again, rig).round(1)}; {between_cm(again, rig, body):.1f} cm at the body",
            flush=True,
        )
    for one, other in itertools.combinations(rigs, 2):
        pair = rigs[one], rigs[other]
        print(
            f"subjects {one} and {other}: {between_cm(*pair, np.vstack(bodies)):.1f} cm apart at "
            f"the body, and {errors(*pair).round(1)}"
        )


def between_cm(one, other, joints):
    """The mean distance between where two rigs put the joints."""
    return 100 * np.linalg.norm(one.to_radar(joints) - other.to_radar(joints), axis=1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("simulated").add_argument("--trials", type=int, default=50)
    kinds.add_parser("mars").add_argument("dataset", type=Path)
    options = parser.parse_args()
    simulated(options.trials) if options.kind == "simulated" else mars(options.dataset)


if __name__ == "__main__":
    main()
