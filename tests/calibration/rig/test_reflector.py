"""`calibrate camera` from a corner reflector."""

import numpy as np
import pytest

from benchmarks.camera_calibration import errors
from benchmarks.radar_accuracy import echoes, noise
from benchmarks.simulated_rig import random_rig
from milliflow.errors import InputError
from milliflow.frames import Frame, Sweep
from milliflow_calibration.rig.file import CameraCalibration
from milliflow_calibration.rig.geometry import Rig
from milliflow_calibration.rig.reflector import fit_places
from tests.calibration import filming
from tests.calibration.captures import write_points, write_sweeps
from tests.edge.radar.scenes import FURNITURE, PAPER

PLACES = np.array(
    [
        (-0.6, 1.5, 0.3),
        (0.6, 1.6, -0.3),
        (0.0, 2.6, 0.6),
        (-0.9, 2.9, -0.5),
        (0.9, 2.7, 0.4),
        (0.1, 1.4, -0.4),
        (0.5, 2.2, -0.6),
    ]
)
RIG = Rig(np.eye(3), np.zeros(3)).perturbed(np.array([0.05, 0, 0.1, 0.2, 0, -0.1, 0]), np.zeros(3))
EACH = 5


def on_a_stand(xyz):
    colour, depth = filming.empty_room()
    (column, row), half = filming.project(xyz).round().astype(int), round(19 / xyz[1])
    depth[row:, column - 1 : column + 2] = 1000 * xyz[1]
    depth[row - half : row + half + 1, column - half : column + half + 1] = 1000 * xyz[1]
    return colour, depth


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    scenes = [filming.empty_room(), *map(on_a_stand, (PLACES - RIG.translation_m) @ RIG.matrix)]
    shots = [scene for scene in scenes for _ in range(EACH)]
    return filming.record(tmp_path_factory.mktemp("film") / "places", shots, EACH)


@pytest.mark.parametrize("raw", [True, False], ids=["sweeps", "points"])
def test_a_reflector_at_several_places_gives_the_rig(cli, tmp_path, film, raw):
    rng = np.random.default_rng(0)
    scenes = [[*FURNITURE, *new] for new in [[], *PLACES[:, None]] for _ in range(EACH)]
    if raw:
        iqs = (echoes(PAPER, scene) for scene in scenes)
        sweeps = (Sweep(n / EACH, iq + noise(rng, iq.shape), PAPER) for n, iq in enumerate(iqs))
        radar = write_sweeps(tmp_path / "radar.npz", sweeps)
    else:
        clouds = (rng.normal([*scene, rng.uniform(1, 3, 3)], 0.015) for scene in scenes)
        frames = [Frame(n / EACH, c, np.ones(len(c)), None, n) for n, c in enumerate(clouds)]
        radar = write_points(tmp_path / "radar.csv", frames)
    script = ("--reflector", len(PLACES), "--seconds", 1, "--rest", 0)
    assert cli("capture", radar, tmp_path / "places", "--camera", film, *script)[0] == 0
    status, out, _ = cli("calibrate", "camera", tmp_path / "places", "--out", tmp_path / "r.toml")
    assert status == 0 and "time offset  unknown" in out and (tmp_path / "r.png").exists()
    assert (errors(CameraCalibration.read(tmp_path / "r.toml").rig, RIG) < (5, 2, 1)).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_false_sighting_is_left_out_and_a_mirror_is_noticed(seed):
    rng = np.random.default_rng(seed)
    rig = random_rig(rng)
    rig = Rig(rig.matrix * ((-1) ** seed, 1, 1), rig.translation_m)
    radar = rng.normal(rig.to_radar(PLACES), 0.005)
    radar[seed] += 1
    assert (errors(fit_places(PLACES, radar).rig, rig) < (3, 1, 1)).all()


@pytest.mark.parametrize(
    ("places", "message"),
    [(PLACES[:4], "only 4"), (PLACES * (0, 1, 0), "one line"), (PLACES * (1, 1, 0), "one plane")],
)
def test_places_that_cannot_fix_the_rig_are_refused(places, message):
    with pytest.raises(InputError, match=message):
        fit_places(places, np.random.default_rng(0).normal(places, 0.005))
