import fcntl
import itertools
import json
import os
import sys

import pytest

from milliflow.bundle import Bundle
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.store import KEPT, ModelStore, model_id
from tests.deploy.models import amend, copy_model, wrong_model
from tests.edge.engines.bundles import make_bundle


def passes(folder):
    pass


def install(store, folder):
    return store.install(Bundle.open(copy_model(folder)), passes)


def served(store):
    return Bundle.open(store.served()).manifest.name


@pytest.fixture
def store(home, tmp_path):
    store = ModelStore(home.models)
    install(store, tmp_path / "old")
    return store


def test_install_list_and_rollback(cli, tmp_path):
    def listed():
        rows = json.loads(cli("model", "list", "--json")[1])
        return [row["id"].split("-")[0] for row in rows if row["origin"] == "installed"]

    status, out, _ = cli("model", "install", copy_model(tmp_path / "mine"))
    name = model_id(Bundle.open(tmp_path / "mine"))
    assert (status, out) == (0, f"Now serving {name}\n")
    assert listed() == ["mine"]
    assert cli("model", "list")[1].startswith(f"* {name}")
    assert Bundle.open(*Plan.of(Config()).models).manifest.name == "mine"
    assert cli("model", "rollback")[:2] == (0, "Now serving the shipped model\n")
    assert listed() == []
    assert "ti" in Plan.of(Config()).models
    status, _, err = cli("model", "rollback")
    assert status == 2 and "nothing to roll back" in err


def test_the_shipped_subtle_model_is_never_served(cli, tmp_path, monkeypatch):
    copy_model(tmp_path / "shipped/ti")
    for_lidar(tmp_path / "shipped/subtle")
    monkeypatch.setattr("milliflow.bundle.SHIPPED", tmp_path / "shipped")
    assert Plan.of(Config()).models == ["ti"]
    assert [row["sensor"] for row in json.loads(cli("model", "list", "--json")[1])] == ["ti"]
    for command in (("model", "install", "subtle", "--force"), ("bench", "--model", "subtle")):
        status, _, err = cli(*command)
        assert status == 2 and "for `milliflow subtle`" in err


def damaged(folder):
    (copy_model(folder) / "fp32-batch1.onnx").write_bytes(b"torn")
    return folder


def unreadable(folder):
    return amend(damaged(folder))


def foreign(folder):
    return amend(make_bundle(folder).folder, network={"kind": "edge"})


def for_lidar(folder):
    return copy_model(folder, network={"kind": "smore"})


def wrong_for_several(folder):
    """Only its graph for a batch of people is bad."""
    (copy_model(folder) / "fp32-batch4.onnx").write_bytes(b"torn")
    return amend(folder)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (damaged, "does not match its checksum"),
        (unreadable, "cannot load"),
        (wrong_model, "golden sequence"),
        (foreign, "which the pipeline needs"),
        (for_lidar, "for `milliflow subtle`"),
        (wrong_for_several, "cannot load"),
    ],
)
def test_a_bad_bundle_leaves_the_old_model_serving(cli, store, tmp_path, make, reason):
    before = sorted(store.folder.iterdir())
    status, _, err = cli("model", "install", make(tmp_path / "bad"))
    assert status == 2 and reason in err
    assert served(store) == "old"
    assert sorted(store.folder.iterdir()) == before


def test_a_model_that_only_tensorrt_gets_wrong_is_refused(cli, store, settings, standin, tmp_path):
    settings('engine = "tensorrt"')
    standin.fault("wrong")
    status, _, err = cli("model", "install", copy_model(tmp_path / "new"))
    assert status == 2 and "tensorrt gets the golden sequence of new wrong" in err
    assert served(store) == "old"


def test_a_model_that_would_not_be_served_or_not_fit_is_refused(cli, settings, tmp_path):
    bundle = copy_model(tmp_path / "new", sensor="vayyar")
    settings('model = "ti"')
    assert "Remove that setting" in cli("model", "install", bundle)[2]
    settings('service.source = "ti:/no/port"')
    status, _, err = cli("model", "install", bundle)
    assert status == 2 and "trained for a vayyar sensor" in err


def dies_at_step(step, action):
    """Run `action` in a child that vanishes at its `step`th file operation, if it has one."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    steps = itertools.count()

    def cut(event, _):
        if (event == "open" or event.startswith(("os.", "shutil."))) and next(steps) == step:
            os._exit(9)

    try:
        sys.addaudithook(cut)
        action()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_crash_at_any_step_leaves_a_whole_model_serving(store, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    new, seen = Bundle.open(copy_model(tmp_path / "new")), []
    for step in itertools.count():
        died = dies_at_step(step, lambda: store.install(new, passes))
        seen.append(served(store))
        if not died:
            break
        if seen[-1] == "new":
            store.rollback(passes)
        else:
            store.install(Bundle.open(tmp_path / "old"), passes)  # Also sweeps up.
    assert seen.count("old") > 20 and seen[-1] == "new"
    assert len(list(store.folder.iterdir())) == 4  # Two models, the index and the lock.


def test_everything_is_on_the_disk_before_the_switch(store, tmp_path, monkeypatch):
    """A power cut also loses whatever was written but not synced."""
    synced = []

    def note(descriptor):
        synced.append((os.fstat(descriptor).st_ino, served(store)))

    monkeypatch.setattr(os, "fsync", note)
    install(store, tmp_path / "new")
    needed = [
        store.folder,
        store.folder / "installed.json",
        store.served(),
        *store.served().iterdir(),
    ]
    assert {(path.stat().st_ino, "old") for path in needed} <= set(synced)
    assert synced[-1] == (store.folder.stat().st_ino, "new")


def test_rollback_passes_over_a_damaged_model(store, tmp_path):
    middle = install(store, tmp_path / "middle")
    install(store, tmp_path / "last")
    (store.folder / middle / "golden.npz").unlink()
    store.rollback(passes)
    assert served(store) == "old"


def test_installing_again_repairs_the_copy(store, tmp_path):
    (store.served() / "golden.npz").write_bytes(b"")
    store.install(Bundle.open(tmp_path / "old"), passes)
    assert served(store) == "old" and len(store.installed()) == 1


def test_only_the_newest_copies_are_kept(store, tmp_path):
    (store.folder / "notes").mkdir()
    names = [install(store, tmp_path / f"v{index}") for index in range(KEPT)]
    assert store.installed() == tuple(names)
    assert {path.name for path in store.folder.iterdir() if path.is_dir()} == {*names, "notes"}


def test_two_changes_cannot_overlap(store):
    with (store.folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="another"):
            store.rollback(passes)
