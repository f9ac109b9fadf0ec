import json
from pathlib import Path

import pytest

from milliflow_training.study.table import TableRecipe
from milliflow_training.train.kinds import read_recipe
from tests.scenes import stream, write_csv
from tests.training import exercise

RECIPES = Path(__file__).parents[3] / "training/recipes"
BASE = """
name = "tiny"
whole_scene = true
data = [{ path = "set" }]
network = { kind = "paper", width = 0.03, points = 20 }
schedule = { epochs = 1, clips = 4 }
"""


@pytest.fixture
def folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("milliflow_training.train.probes.PARITY_STEPS", 12)
    Path("base.toml").write_text(BASE)
    return tmp_path


def test_the_authors_data_gives_tables_and_a_bundle_that_runs(cli, folder):
    exercise.write_as_authors(folder / "raw")
    cli("import", "milliflow", "raw", "--out", "set")
    names = ("table1", "table3", "table4", "table6", "figure8")
    command = ("reproduce", "base.toml", *(RECIPES / f"tables/{name}.toml" for name in names))
    status, out, errors = cli(*command)
    assert status == 0, errors
    assert "nearest neighbour" in out and "radial doppler" not in out
    report = folder / "runs/tiny-tables/report"
    flow, new, activity, tracking, subjects = json.loads(
        (report / "scores.json").read_text()
    ).values()
    assert flow["All"]["model"]["points_with_flow"] == 1
    assert list(new) == ["right", "All", "All, when trained on them"]
    assert [row["model"].keys() >= {"activity_accuracy"} for row in activity.values()] == [True] * 3
    assert len({row["model"]["loss"] for row in activity.values()}) == 3
    assert tracking == {} and "needs skeletons" in (report / "index.html").read_text()
    assert subjects["All"] == flow["All"] != subjects["1 of 2"]
    assert cli(*command)[0] == 2

    model = next(folder.glob("runs/tiny-tables/*/model"))
    status, out, _ = cli("run", write_csv(folder / "a.csv", stream(range(4))), "--model", model)
    first = json.loads(out.splitlines()[0])
    assert sum(flow is not None for flow in first["flow"]) == 20
    assert (set(first["part"]), first["people"][0]["joints"]) == ({None}, None)


def test_a_person_on_both_sides_is_refused_unless_asked_for(cli, folder):
    exercise.write_as_authors(folder / "raw", [("train", "a"), ("test", "a")])
    cli("import", "milliflow", "raw", "--out", "set")
    status, _, errors = cli("train", "base.toml")
    assert (status, "subjects a in more than one split" in errors) == (2, True)
    allowed = '"set", allow_shared_subjects = true, validation_share = 0.3'
    Path("base.toml").write_text(BASE.replace('"set"', allowed))
    assert cli("train", "base.toml")[0] == 0


def test_a_row_cannot_train_on_the_people_that_it_is_tested_on(cli, folder):
    recipe = exercise.write_paper(folder)
    Path("table.toml").write_text('title = "t"\nrows.Both.data = { subjects = ["a", "b"] }')
    status, _, errors = cli("reproduce", recipe, "table.toml")
    assert (status, "people that it has seen" in errors) == (2, True)


def test_every_recipe_in_the_repository_is_valid():
    assert len([TableRecipe.read(path) for path in RECIPES.glob("tables/*.toml")]) >= 8
    for path in RECIPES.glob("*.toml"):
        start = "ti" if "\nstart = " in path.read_text() else None
        assert read_recipe(path, start=start).name == path.stem.removesuffix("-anneal")
