import json
from itertools import pairwise

import numpy as np
import pytest
import torch

from milliflow.subtle import SubtleModel
from milliflow.subtle.store import write_windows
from milliflow_training.networks.smore import SmoreNetwork
from milliflow_training.subtle import task
from milliflow_training.subtle.corpus import WindowCorpus, read_windows_of
from milliflow_training.subtle.recipe import WindowData
from milliflow_training.subtle.samples import sample
from milliflow_training.subtle.simulator import ABOUT, simulate
from milliflow_training.train.checkpoint import Checkpoint
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.kinds import read_recipe
from milliflow_training.train.trainer import train
from tests.edge.subtle.drives import vehicle, write_argoverse, write_kitti
from tests.training.train.test_distributed import torchrun

RECIPE = """
name = "tiny"
[[data]]
path = "{path}"
[network]
kind = "smore"
grid = {{ cells = [24, 8, 4] }}
frame_width = 8
completion = [8, 8]
motion = [8, 8]
[schedule]
steps = 8
clips = 4
checkpoint_steps = 2
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smore")
    windows = [simulate(number, fast=number >= 30) for number in range(40)]
    write_windows(folder / "windows.npz", ABOUT, windows)
    (folder / "tiny.toml").write_text(RECIPE.format(path=(folder / "windows.npz").as_posix()))
    return folder / "tiny.toml"


def scheduled(path, **changes):
    recipe = read_recipe(path)
    return recipe.model_copy(update={"schedule": recipe.schedule.model_copy(update=changes)})


def test_only_small_motions_are_kept_and_no_track_is_on_both_sides(path):
    recipe = read_recipe(path)
    corpus = WindowCorpus.load(recipe)
    for static, moving in (corpus.training, corpus.validation):
        assert all(window.motion_m < 0.05 for window in static)
        assert all(0.05 <= window.motion_m < 0.2 for window in moving)
    taught, held = ({w.track for w in a + b} for a, b in (corpus.training, corpus.validation))
    assert held and not taught & held and len(taught | held) < 33
    impure = WindowCorpus.load(recipe.model_copy(update={"max_motion_m": 11}))
    assert impure.sources[0]["windows"] == 40


def test_batches_are_balanced_however_the_data_is(path, monkeypatch):
    recipe, drawn = read_recipe(path), []
    corpus = WindowCorpus(([vehicle(0.0)] * 99, [vehicle(0.15)]), ([], []), "lidar", [])
    monkeypatch.setattr(task, "sample", lambda *a, **k: drawn.append(a[0]) or sample(*a, **k))
    monkeypatch.setattr(WindowCorpus, "load", lambda _: corpus)
    next(task.SmoreTask(recipe, None, Distributed()).batches(0))
    assert drawn.count(vehicle(0.15)) == drawn.count(vehicle(0.0)) == 2


def test_the_loss_is_the_plain_sum_of_five_and_falls(path, tmp_path):
    recipe = scheduled(path, steps=60, checkpoint_steps=20, learning_rate=0.01)
    first, _, last = train(recipe, tmp_path, Distributed()).history
    terms = ("occupancy", "moving", "epe", "relative", "angle")
    assert last["validation_loss"] == pytest.approx(sum(last[f"validation_{t}"] for t in terms))
    assert last["validation_occupancy"] < first["validation_occupancy"]


@pytest.mark.parametrize(
    ("first_stage", "expected"),
    [(0, [{"completion", "motion"}] * 3), (0.5, [{"completion"}, {"motion"}, {"motion"}])],
)
def test_each_stage_trains_the_right_network(path, tmp_path, monkeypatch, first_stage, expected):
    saved = []

    def keep(checkpoint, _):
        saved.append({name: item.clone() for name, item in checkpoint.groups["network"].items()})

    monkeypatch.setattr(Checkpoint, "save", keep)
    train(scheduled(path, first_stage=first_stage), tmp_path, Distributed())
    assert expected == [
        {name.partition(".")[0] for name in old if not old[name].equal(new[name])}
        for old, new in pairwise(saved)
    ]


def test_an_interrupted_run_ends_with_the_same_weights(path, tmp_path, monkeypatch):
    recipe, save = scheduled(path, first_stage=0.5), Checkpoint.save

    def interrupt(checkpoint, run):
        save(checkpoint, run)
        raise KeyboardInterrupt

    train(recipe, tmp_path / "whole", Distributed())
    monkeypatch.setattr(Checkpoint, "save", interrupt)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            train(recipe, tmp_path / "cut", Distributed())
    whole, cut = (Checkpoint.load(tmp_path / name).groups["network"] for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0)


def test_two_processes_take_the_steps_of_one(cli, path, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(path.read_text() + "first_stage = 0.5")
    assert cli("train", recipe, "--out", tmp_path / "one", "--device", "cpu")[0] == 0
    torchrun("-m", "milliflow", "train", "--device=cpu", recipe, "--out", tmp_path / "two")
    one, two = (Checkpoint.load(tmp_path / name) for name in ("one", "two"))
    assert two.progress.history[-1] == pytest.approx(one.progress.history[-1], rel=1e-3)


@pytest.mark.parametrize("variant", ["", 'head = "rigid"\nobserved = false'])
def test_from_a_recipe_to_verdicts(cli, path, tmp_path, variant):
    recipe, run, model = tmp_path / "recipe.toml", tmp_path / "run", tmp_path / "model"
    recipe.write_text(path.read_text().replace("[schedule]", f"{variant}\n[schedule]"))
    assert cli("train", recipe, "--out", run)[0] == 0
    assert cli("export", run, "--out", model)[0] == 0
    assert str(path.parent) not in (model / "manifest.json").read_text()
    out = cli("subtle", path.with_name("windows.npz"), "--model", model)[1]
    assert {json.loads(line)["basis"] for line in out.splitlines()} == {"network", "boxes"}

    checkpoint, window = Checkpoint.load(run), vehicle(0.15)
    network = SmoreNetwork(checkpoint.progress.recipe.network).requires_grad_(False)
    network.load_state_dict(checkpoint.groups["best"])
    made = sample(window, network.config.grid, np.random.default_rng(0), augment=False)
    moving, _ = network(*(torch.tensor(item[None]).float() for item in made[:2]))
    with SubtleModel.load(model) as exported:
        assert exported.infer(window)[0] == pytest.approx(moving.item(), abs=0.002)


def test_the_shipped_model_can_be_fine_tuned(cli, path, tmp_path):
    flags = ("--data", path.with_name("windows.npz"), "--steps", 1, "--out", tmp_path)
    assert cli("train", "--from", "subtle", *flags)[0] == 0
    progress = Checkpoint.load(tmp_path).progress
    assert len(progress.sources) == 2 and progress.best["validation_relative"] < 0.7


@pytest.mark.parametrize(("write", "credit"), [(write_kitti, "Geiger"), (write_argoverse, "Argo")])
def test_a_datasets_folder_gives_training_windows_and_its_credit(tmp_path, write, credit):
    about, (window,) = read_windows_of(WindowData(path=str(write(tmp_path / "log", vehicle(0.15)))))
    assert (credit in about["credit"], about["simulated"]) == (True, False)
    np.testing.assert_allclose(window.points, vehicle(0.15).points, atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[24, 8, 4]", "[200, 200, 200]", "at most 1,000,000 cells"),
        ("[24, 8, 4]", "[25, 8, 4]", "multiples of the patch"),
        ("clips = 4", "clips = 5", "multiple of 2"),
        ("clips = 4", "clips = 100000", "at most 250,000,000"),
        ('"tiny"', '"tiny"\nmoving_m = 0.3', "under max_motion_m"),
        ('"tiny"', '"tiny"\nmoving_m = 20\nmax_motion_m = 30', "needs some of each"),
        ('"tiny"', '"tiny"\nstart = "ti"', "does not fit ti"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(cli, path, tmp_path, old, new, message):
    (tmp_path / "recipe.toml").write_text(path.read_text().replace(old, new))
    status, _, errors = cli("train", tmp_path / "recipe.toml", "--out", tmp_path / "run")
    assert (status, message in errors) == (2, True), errors
