import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from milliflow_training.label_free import chamfer
from milliflow_training.label_free.fit import fit_flow, fit_trajectories
from milliflow_training.label_free.isometry import NOISE, Isometry, find_clusters, spectral_score
from milliflow_training.label_free.mlp import Mlp, seeded_mlps
from milliflow_training.label_free.settings import FieldSettings
from milliflow_training.label_free.trajectory_field import time_features
from milliflow_training.lidar.drive import transform
from tests.training.label_free import street
from tests.training.label_free.street import error


def cloud(count, seed=0):
    return torch.randn(count, 3, generator=torch.Generator().manual_seed(seed))


def isometry(points, labels):
    return Isometry(points, np.asarray(labels), np.random.default_rng(0))


def test_the_mlp_has_the_published_size():
    assert sum(parameter.numel() for parameter in Mlp().parameters()) == 116_483


@pytest.mark.parametrize(
    ("count", "inputs", "outputs", "dead"), [(1, 3, 3, 0), (300, 11, 297, 60), (128, 3, 3, 128)]
)
def test_the_compiled_mlp_gives_the_output_and_gradients_of_autograd(count, inputs, outputs, dead):
    [mlp], generator = seeded_mlps(0, 1, inputs, outputs), torch.Generator().manual_seed(0)
    mlp.layers[3].data[-1, :dead] = -1e3
    x = (10 * torch.randn(count, inputs, generator=generator)).requires_grad_()
    pull = torch.randn(count, outputs, generator=generator)
    ours, theirs = (
        (out, *torch.autograd.grad(out, [x, *mlp.layers], pull)) for out in (mlp(x), mlp.dense(x))
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_far_matches_count_as_zero_in_the_chamfer_mean():
    moved, fixed = 2 * cloud(60), 2 * cloud(45, 1)
    squared = cdist(moved, fixed, "sqeuclidean")
    nearest = squared.min(0), squared.min(1)
    assert all((side >= 2).any() for side in nearest)
    expected = sum(np.where(side < 2, side, 0).mean() for side in nearest)
    assert chamfer.Chamfer(fixed)(moved).item() == pytest.approx(expected, rel=1e-5)


def test_the_search_that_a_gpu_uses_is_exact_far_from_the_origin(monkeypatch):
    monkeypatch.setattr(chamfer, "_PAIRS_AT_ONCE", 1000)
    points, among = cloud(90) / 20 + 80, cloud(70, 1) / 20 + 80
    found = chamfer.nearest_by_brute_force(points, among)
    np.testing.assert_array_equal(found, cdist(points, among).argmin(1))


@pytest.mark.parametrize("noise_m", [0.001, 0.02, 0.2])
def test_the_kernel_gives_the_score_and_gradient_of_autograd(noise_m):
    points, noise = cloud(70), noise_m * cloud(70, 1)
    points[2], noise[2] = points[0], noise[0]
    moved = (points + noise).requires_grad_()
    fast = isometry(points, [0, 1] * 35)(moved, 0.03)
    plain = -sum(spectral_score(points[k::2], moved[k::2], 0.03).log() for k in (0, 1)) / 2
    assert fast.item() == pytest.approx(plain.item(), abs=1e-5)
    ours, theirs = (torch.autograd.grad(loss, moved)[0] for loss in (fast, plain))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_a_clusters_score_is_the_share_of_it_that_moves_rigidly():
    points = cloud(40)
    moved = torch.tensor(transform(street.motion(1, 2, 0.7), points.numpy()), dtype=torch.float32)
    moved[35:] += 50
    scores = isometry(points, [0] * 10 + [NOISE] * 10 + [1] * 20).scores(moved, 0.03)
    assert scores.tolist() == pytest.approx([1, 0.75], abs=1e-3)


def test_isometry_works_with_no_noise_points_and_with_no_clusters():
    points = cloud(20)
    assert isometry(points, [0] * 20)(2 * points, 0.03) > 1
    assert isometry(points, [NOISE] * 20)(2 * points, 0.03) == 0


def test_a_cloud_too_large_to_cluster_point_by_point_gets_the_same_clusters():
    blobs = np.random.default_rng(0).uniform(0, 0.5, (2, 5000, 3)) + np.array([[[0]], [[3]]])
    labels = find_clusters(np.vstack([*blobs, [9, 9, 9]]), 0.8, 3000)
    np.testing.assert_array_equal(labels, [0] * 5000 + [1] * 5000 + [NOISE])


def test_rigidity_keeps_a_car_in_shape():
    scans, paths, owner = street.drive(car=(0.3, 0, 0))
    settings = FieldSettings(points=700, steps=120, cluster_points=10)
    stretch, car = {}, owner == street.CAR
    for method in ("nsfp", "mbnsf"):
        moved = scans[0] + fit_flow(*scans, method, settings)
        assert error(moved, paths[1]) < 0.5 * error(paths[0], paths[1])
        before, after = (cdist(points[car], points[car]) for points in (scans[0], moved))
        stretch[method] = np.abs(after - before).mean()
    assert stretch["mbnsf"] < 0.7 * stretch["nsfp"]


@pytest.mark.parametrize("method", ["mbnsf", "ntp", "mbnt"])
def test_paths_follow_the_scene(method):
    scans, paths, _ = street.drive(3, car=(0, 0, 0))
    settings = FieldSettings(points=400, steps=45, cluster_points=10)
    positions = fit_trajectories(scans, method, settings)
    assert error(positions[-1], paths[-1]) < 0.5 * error(paths[0], paths[-1])


def test_the_seed_alone_decides_the_result():
    scans, state = street.drive()[0], torch.get_rng_state()
    flows = [fit_flow(*scans, "mbnsf", FieldSettings(100, 3, seed=seed)) for seed in (1, 1, 2)]
    np.testing.assert_array_equal(flows[0], flows[1])
    assert not np.allclose(flows[0], flows[2])
    assert torch.equal(state, torch.get_rng_state())


def test_time_features_are_the_published_cosines():
    features = time_features(25)
    assert features.shape == (25, 6)
    assert features[3, 2].item() == pytest.approx(np.cos(4 * np.pi * 3.5 / 25), abs=1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("method", ["mbnsf", "mbnt"])
def test_cuda_agrees_with_the_cpu(method):
    scans = street.drive()[0]
    settings = (FieldSettings(500, 5, cluster_points=10, device=name) for name in ("cpu", "cuda"))
    assert error(*(fit_flow(*scans, method, each) for each in settings)) < 0.01
