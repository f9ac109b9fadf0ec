import math

import numpy as np
import pytest

from milliflow import Config, InputError
from milliflow_training.datasets.clips import ClipFolder
from milliflow_training.datasets.store import Dataset

HEADER = "file,subject,people,height_m,tilt_deg\n"
ROWS = "walk/1.csv,Zoë,2,1.5,15\nsit down/1.csv,02,,,\n"


def write_clip(path, numbers=range(30), period_s=0.055):
    """Every third frame is empty."""
    rows = ["frame,time_s,x,y,z,doppler" if period_s else "frame,blank,x,y,z,doppler"]
    for index, number in enumerate(numbers):
        time = f"{index * period_s:.3f}" if period_s else ""
        rows.append(f"{number},{time}," + (f"0.1,2.{index},0.{index},0.3" if index % 3 else ",,,"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(rows) + "\n")


@pytest.fixture
def folder(tmp_path):
    for name in ("walk/1.csv", "sit down/1.csv"):
        write_clip(tmp_path / "mine" / name)
    for name in ("walk/.DS_Store", "walk/Thumbs.db", "walk/1.mp4", "README.txt"):
        (tmp_path / "mine" / name).write_bytes(b"\0")
    return tmp_path / "mine"


def infos(folder, index=None):
    if index is not None:
        (folder / "index.csv").write_bytes(index.encode())
    return [sequence.info for sequence in ClipFolder(folder, Config()).sequences()]


def test_the_index_and_empty_frames_are_kept(cli, folder, tmp_path):
    (folder / "index.csv").write_text(HEADER + ROWS, encoding="utf-8")
    assert cli("import", "clips", folder, "--out", tmp_path / "out")[0] == 0
    dataset = Dataset.open(tmp_path / "out")
    sitting, walk = dataset.sequences
    assert (dataset.about.name, dataset.about.sensor) == ("mine", "ti")
    assert (sitting.activity, sitting.subject) == ("sit down", "02")
    assert (sitting.people, sitting.mount) == (None, None)
    assert (walk.subject, walk.people, walk.period_s, walk.file) == ("Zoë", 2, 0.055, "walk/1.csv")
    assert (walk.mount.position_m, walk.mount.tilt_rad) == ((0, 0, 1.5), math.radians(15))
    loaded = dataset.load(walk)
    assert np.diff(loaded.offsets).tolist() == [0, 1, 1] * 10
    assert loaded.xyz[0] == pytest.approx((0.1, 2.1, 0.1))


def test_without_an_index_each_clip_is_one_unnamed_person(folder):
    found = [(info.activity, info.subject, info.people) for info in infos(folder)]
    assert found == [("sit down", None, 1), ("walk", None, 1)]


@pytest.mark.parametrize(
    "index",
    [
        "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
        (HEADER + ROWS).replace(",", ";").replace("1.5", "1,5"),
        "My clips, June\n\n" + HEADER + ",,,,\n" + ROWS + "\n# done\n",
        "File Name\tParticipant\tPeople\tHeight (cm)\tTilt [°]\n"
        + ROWS.replace(",", "\t").replace("1.5", "150"),
        HEADER + ROWS.replace("walk/", "C:\\clips\\Walk\\").replace("sit", "./sit"),
        HEADER + 'walk/1, Zoe\u0308 ,2.0,"1,5 m",15°\nsit down/1.csv,02,N/A\n',
        "activity," + HEADER + "WALK,1.csv,Zoë,2,1.5,15\nsit down,1.csv,02,,,\n",
    ],
)
def test_an_index_as_people_save_it_means_the_same(folder, index):
    assert infos(folder, index) == infos(folder, HEADER + ROWS)


def test_a_subject_typed_in_two_ways_is_one_person(folder):
    index = "file,subject\nsit down/1.csv,Ann Lee\nwalk/1.csv,ann\u00a0lee\n"
    assert [info.subject for info in infos(folder, index)] == ["Ann Lee"] * 2


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (ROWS, "no header"),
        (HEADER + "walk/2.csv,a\n", "line 2: walk/2.csv does not exist"),
        (HEADER + "1.csv,a\n", "could be"),
        (HEADER + "walk/1.csv,a\nwalk/1.csv,b\n", "line 3: walk/1.csv is listed twice"),
        (HEADER + "walk/1.csv,a,two\n", "'two' under 'people' is not a number"),
        (HEADER + "walk/1.csv,a,1,150\n", "line 2: height_m"),
        (HEADER + "walk/1.csv,a,1,1,5,15\n", "6 cells under 5 names"),
        ("file,subject,person\n", "ambiguous"),
    ],
)
def test_an_unclear_index_is_refused_with_its_cause(folder, index, cause):
    with pytest.raises(InputError, match=cause):
        infos(folder, index)


@pytest.mark.parametrize(("period_s", "step"), [(0.1, 1), (None, 12)])
def test_a_restart_becomes_a_long_gap_unless_the_times_go_on_evenly(tmp_path, period_s, step):
    write_clip(tmp_path / "walk/a.csv", [*range(500, 530), *range(30)], period_s)
    (sequence,) = ClipFolder(tmp_path, Config(rate_hz=None if period_s else 10)).sequences()
    assert np.diff(sequence.number).tolist() == [1] * 29 + [step] + [1] * 29


def test_a_clip_with_no_time_takes_its_rate_from_the_index_or_warns(tmp_path, caplog):
    write_clip(tmp_path / "walk/a.csv", period_s=None)
    assert infos(tmp_path)[0].period_s == 0.1
    assert "--rate" in caplog.text
    assert infos(tmp_path, "file,rate_hz\nwalk/a.csv,20\n")[0].period_s == 0.05


def test_a_folder_with_no_activities_is_refused(tmp_path):
    write_clip(tmp_path / "a.csv")
    with pytest.raises(InputError, match="folder named for its activity"):
        infos(tmp_path)
