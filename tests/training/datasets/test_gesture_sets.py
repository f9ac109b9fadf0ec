from pathlib import Path

import numpy as np
import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

import milliflow
from milliflow_training.datasets import mhomeges
from milliflow_training.datasets.store import Dataset

RECIPES = Path(__file__).parents[3] / "training/recipes"
HEADER = "Frame #,# Obj,X,Y,Z,Doppler,Intensity\n"
PLAIN = "experimental_scenario_without_reflectors"


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def two_points(mark):
    """500 frames, whose two points tell the file from others."""
    return [(7, 1, 0.1, 2, 0.3, 0.5, mark), (506, 1, 0.1, 2, 0.3, 0.5, mark)]


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Every volunteer of both sets, in the authors' folders. Intensity is the volunteer."""
    monkeypatch.chdir(tmp_path)
    for n in [*range(1, 20), *range(80, 93)]:
        write(Path(f"mtranssee/{PLAIN}/{n}_positionFree/{n}_1.2m_CR.csv"), two_points(n))
    write(Path(f"mtranssee/{PLAIN}/1_positionFree/1_1.5m_CR.csv"), two_points(100))
    reflectors = Path("mtranssee/five_scenarios_with_reflectors")
    write(reflectors / "2_chair_PositionFree/2_chair_1.2m_PL.csv", two_points(101))
    for n in (804, 805, 806, 807, 814, 816, 818, 819, 822, 825, 826, 827):
        write(Path(f"mhomeges/dailyRandom/point_{n}_tiny.csv"), two_points(n))
    write(Path("mhomeges/longGes_3m/804/point_804_3m_z.csv"), two_points(102))


@pytest.mark.usefixtures("downloads")
def test_the_downloads_give_the_datasets_that_the_recipes_name(cli):
    assert cli("import", "mtranssee", "mtranssee")[0] == 0
    assert cli("import", "mhomeges", "mhomeges")[0] == 0
    gestures, daily = Dataset.open(Path("datasets/gestures")), Dataset.open(Path("datasets/daily"))
    assert [info.subject for info in gestures.sequences] == [f"p{n}" for n in range(1, 25)]
    assert [info.subject for info in daily.sequences] == [f"p{n}" for n in range(1, 9)]
    assert [(s.intensity[0], len(s)) for s in gestures.select(["p8", "p24"])] == [
        (10, 400),
        (91, 400),
    ]
    assert [(s.intensity[0], len(s)) for s in daily.select(["p4"])] == [(814, 500)]
    assert (gestures.about.credit[:9], daily.about.credit[:8]) == ("mTransSee", "mHomeGes")
    named = [
        (entry["path"], {*entry.get("subjects", ()), *entry.get("validation_subjects", ())})
        for recipe in ("ti", "detector")
        for entry in tomli.loads((RECIPES / f"{recipe}.toml").read_text())["data"]
        if entry["path"] in ("datasets/gestures", "datasets/daily")
    ]
    assert len(named) >= 4
    for path, subjects in named:
        assert subjects <= set(Dataset.open(Path(path)).subjects)


@pytest.mark.usefixtures("downloads")
def test_all_adds_the_rest_and_keeps_each_persons_name(cli):
    assert cli("import", "mtranssee", "mtranssee", "--all")[0] == 0
    assert cli("import", "mhomeges", "mhomeges", "--all")[0] == 0
    found = {
        s.intensity[0]: (s.info.subject, s.info.activity, s.info.distance_m, s.info.note, len(s))
        for name in ("gestures", "daily")
        for s in Dataset.open(Path("datasets", name)).select()
    }
    assert len(found) == 34 + 13
    assert [found[mark] for mark in (4, 10, 100, 101, 102, 807)] == [
        ("v4", "cr", 1.2, None, 500),
        ("p8", "cr", 1.2, None, 500),
        ("p1", "cr", 1.5, None, 500),
        ("p2", "pl", 1.2, "reflector: chair", 500),
        ("p1", "z", 3, None, 500),
        ("v807", "mixed", None, None, 500),
    ]


def test_a_recording_under_two_volunteers_is_kept_for_the_first(cli, tmp_path, caplog):
    for name in ("89_1.2m_UP", "5_1.2m_UP"):
        write(tmp_path / f"raw/{name}.csv", two_points(1))
    assert cli("import", "mtranssee", tmp_path / "raw", "--out", tmp_path / "out")[0] == 0
    assert "89_1.2m_UP" in caplog.text
    assert Dataset.open(tmp_path / "out").subjects == ["p4"]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(-40, 40).filter(bool), st.integers(0, 3)), min_size=1))
def test_skipped_frames_are_empty_and_only_a_restart_is_a_gap(tmp_path_factory, frames):
    counters = 5000 + np.cumsum([step for step, _ in frames])
    rows = []
    for index, (counter, (_, points)) in enumerate(zip(counters, frames, strict=True)):
        rows += [(counter, points, 0, 2, -1, 0.5, index)] * points or [(counter, 1, 0, 0, 0, 0, 0)]
    root = tmp_path_factory.mktemp("raw")
    write(root / "point_804_tiny.csv", rows)
    (sequence,) = mhomeges.read_dataset(root)
    expected = [frames[0][1]]
    for step, points in frames[1:]:
        expected += [0] * (step - 1) + [points]
    assert np.diff(sequence.offsets).tolist() == expected
    assert sequence.cloud.tolist() == [list(row[2:]) for row in rows if row[3]]
    gaps = [step for step in np.diff(sequence.number) if step != 1]
    assert gaps == [20] * sum(step < 0 for step, _ in frames[1:])


def test_line_ends_a_byte_order_mark_and_joined_files_change_nothing(tmp_path):
    path = write(tmp_path / "point_804_tiny.csv", two_points(9))
    (clean,) = mhomeges.read_dataset(tmp_path)
    header, first, second = path.read_text().splitlines()
    path.write_bytes("\r\n".join([header, first, "", header, second, ",,,,,,"]).encode("utf-8-sig"))
    (saved,) = mhomeges.read_dataset(tmp_path)
    assert np.array_equal(saved.offsets, clean.offsets)
    assert np.array_equal(saved.cloud, clean.cloud)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("point_804_tiny", HEADER.replace("X,Y", "Y,X") + "1,1,0,1,0,0,5", "header"),
        ("point_804_tiny", HEADER, "no rows"),
        ("point_804_tiny", HEADER + "1,1,0,1,0,0,5\n2,1,0", "damaged"),
        ("point_804_tiny", HEADER + "1,1,0,1,0,0", "6 cells"),
        ("point_804_tiny", HEADER + "nan,1,0,1,0,0,5", "whole number"),
        ("point_804_tiny", HEADER + "1,1,0,1,0,0,5\n1e12,1,0,1,0,0,5", "limit"),
        ("point_804_3m_z", HEADER + "1,1,0,1,0,0,5", "--all"),
        ("10_1.2m_CR", HEADER + "1,1,0,1,0,0,5", "GestureMan/mHomeGes-dataset"),
    ],
)
def test_a_bad_download_is_refused_with_its_cause(cli, tmp_path, name, text, message):
    (tmp_path / f"{name}.csv").write_text(text)
    status, _, error = cli("import", "mhomeges", tmp_path, "--out", tmp_path / "out")
    assert status == 2
    assert message in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("format_", "clip", "subject", "frames"),
    [
        ("mtranssee", "gestures/cr/105.csv", "p8", 67),
        ("mhomeges", "daily/mixed/000.csv", "p1", 1499),
    ],
)
def test_a_real_file_starts_like_the_clip_that_the_shipped_models_learnt_from(
    cli, data, tmp_path, format_, clip, subject, frames
):
    assert cli("import", format_, data / "raw" / format_, "--out", tmp_path / "out")[0] == 0
    (sequence,) = Dataset.open(tmp_path / "out").select()
    assert (sequence.info.subject, len(sequence)) == (subject, frames)
    # The sample is cut short within its last frame.
    for ours, theirs in zip(
        sequence.cut(0, frames - 1).frames(), milliflow.read(data / "field" / clip), strict=False
    ):
        assert ours.number == theirs.number
        np.testing.assert_allclose(ours.xyz, theirs.xyz, atol=6e-4)
        if len(ours.xyz):
            np.testing.assert_allclose(ours.doppler, theirs.doppler, atol=6e-4)
            np.testing.assert_array_equal(ours.intensity, theirs.intensity)
