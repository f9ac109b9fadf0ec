import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliflow.body.skeleton import JOINTS
from milliflow_training.datasets import cmu
from milliflow_training.datasets.bvh import UNITS_M, read_bvh
from milliflow_training.datasets.mocap import Mocap, import_mocap
from milliflow_training.motion import geometry
from milliflow_training.motion.annotation import annotate
from milliflow_training.motion.segments import ActivityLabels

CMU_UNIT_M = 0.0254 / 0.45
# The person of `write_bvh`, who faces +x, from the point on the floor below the pelvis.
STANDING = {"head": (0, 0, 1.68), "neck": (0, 0, 1.44)} | {
    f"{side}_{joint}": (0, sign * y, z)
    for side, sign in (("left", 1), ("right", -1))
    for joint, y, z in [
        ("shoulder", 0.2, 1.44),
        ("elbow", 0.2, 1.14),
        ("wrist", 0.2, 0.87),
        ("hip", 0.1, 0.98),
        ("knee", 0.1, 0.53),
        ("ankle", 0.1, 0.08),
    ]
}
STANDING = np.array([STANDING[joint] for joint in JOINTS])


def write_bvh(path, *, frames=91, rate_hz=30, unit_m=0.01, as_cmu=False, tilt_deg=0, prefix=""):
    """A person who glides forwards at 1 m/s, after a first frame that is turned round.

    `as_cmu` gives the same person the skeleton of CMU's conversion, which lacks two lengths.
    """

    def offset(xyz):
        return "OFFSET " + " ".join(f"{value / unit_m:.6f}" for value in xyz)

    def joint(name, xyz, *children, end=(0, 0, 0.1)):
        inside = "".join(children) or f"End Site\n{{\n{offset(end)}\n}}\n"
        channels = "CHANNELS 3 Zrotation Yrotation Xrotation"
        return f"JOINT {prefix}{name}\n{{\n{offset(xyz)}\n{channels}\n{inside}}}\n"

    thorax, forearm, head = (0, 0.18, 0.12) if as_cmu else (0.14, 0.27, 0.2)
    legs, arms = [], []
    for side, x in (("Left", 1), ("Right", -1)):
        shin = joint(f"{side}Leg", (0, -0.45, 0), joint(f"{side}Foot", (0, -0.45, 0)))
        legs.append(joint(f"{side}UpLeg", (0.1 * x, 0, 0), shin))
        elbow = joint(f"{side}ForeArm", (0, -0.3, 0), joint(f"{side}Hand", (0, -forearm, 0)))
        arm = joint(f"{side}Arm", (0.2 * x, 0.04, 0), elbow)
        arms.append(joint(f"{side}Shoulder", (0, thorax, 0), arm))
    neck = joint("Neck", (0, thorax, 0), joint("Head", (0, 0.16, 0), end=(0, head, 0)))
    spine = joint("Spine", (0, 0.14, 0), joint("Spine1", (0, 0.14, 0), neck, *arms))
    body = "".join(legs) + joint("LowerBack", (0, 0, 0), spine)
    rest = " 0" * 3 * body.count("JOINT")
    rows = [
        f"0 {1.3 / unit_m} {t / rate_hz / unit_m} 0 {0 if t else 180} {tilt_deg}{rest}\n"
        for t in range(frames)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "HIERARCHY\nROOT Hips\n{\nOFFSET 0 0 0\n"
        "CHANNELS 6 Xposition Yposition Zposition Zrotation Yrotation Xrotation\n"
        f"{body}}}\nMOTION\nFrames: {frames}\nFrame Time: {1 / rate_hz:.7f}\n{''.join(rows)}"
    )
    return path


def from_pelvis(joints):
    return joints - geometry.pelvis_of(joints)[:, None] * [1, 1, 0]


def speed_of(joints):
    return np.median(np.diff(joints[:, 0, 0])) * 30


@settings(max_examples=25)
@given(st.sampled_from(list(UNITS_M.values())), st.integers(10, 250), st.booleans())
def test_any_unit_rate_and_skeleton_gives_the_same_person(tmp_path_factory, unit_m, rate, as_cmu):
    path = tmp_path_factory.mktemp("bvh") / "clip.bvh"
    write_bvh(path, frames=rate + 2, rate_hz=rate, unit_m=unit_m, as_cmu=as_cmu)
    joints = read_bvh(path, 30)
    assert len(joints) == 31
    assert abs(from_pelvis(joints) - STANDING).max() < 1e-4
    assert joints[:, 0, 0] == pytest.approx(np.linspace(-0.5, 0.5, 31), abs=0.005)


@settings(max_examples=25)
@given(st.integers(-180, 180))
def test_nobody_is_in_the_floor_and_bones_keep_their_lengths(tmp_path_factory, tilt_deg):
    path = write_bvh(tmp_path_factory.mktemp("bvh") / "clip.bvh", frames=4, tilt_deg=tilt_deg)
    # With the right arm raised in front, someone who lies face down reaches into the floor.
    text, _, rows = path.read_text().partition("0.0333333\n")
    column = 3 + 3 * text[: text.index("RightArm")].count("JOINT") + 2
    table = np.loadtxt(rows.splitlines())
    table[:, column] = -90
    path.write_text(text + "0.0333333\n" + "\n".join(" ".join(map(str, row)) for row in table))
    joints = read_bvh(path, 30)
    assert 0.019 < joints[..., 2].min() < 0.081
    arm = joints[:, [JOINTS.index(f"right_{name}") for name in ("shoulder", "elbow", "wrist")]]
    assert abs(np.linalg.norm(np.diff(arm, axis=1), axis=2) - [0.3, 0.27]).max() < 1e-4


@pytest.fixture
def downloads(tmp_path):
    root = tmp_path / "mocap"
    for name in ("02_01", "79_08", "91_02", "105_02", "125_01"):
        path = root / "cmu-mocap/data" / name.partition("_")[0].zfill(3) / f"{name}.bvh"
        write_bvh(path, frames=241, rate_hz=120, unit_m=CMU_UNIT_M, as_cmu=True)
    index = "“Unknown”\r\n\r\nSubject #2 (walks)\r\n\r\n02_01\twalk,  slow\r\n79_08\tboxing\r\n"
    (root / "cmu-mocap" / cmu.INDEX).write_bytes(index.encode("cp1252"))
    write_bvh(root / "accad/Male1_C03_Run.bvh")
    write_bvh(root / "accad again/Male1_C03_Run.bvh")
    (root / "accad/._Male1_C03_Run.bvh").write_bytes(b"\0\5\26\7")
    return root


def test_the_downloads_give_the_shipped_clips_with_their_descriptions(
    cli, downloads, tmp_path, caplog
):
    assert cli("import", "mocap", downloads, "--out", tmp_path / "out")[0] == 0
    assert "lacks 1641 of the 1644 CMU clips" in caplog.text
    mocap = Mocap.open(tmp_path / "out")
    found = {c.name: (c.subject, c.description, speed_of(mocap.joints_of(c))) for c in mocap.clips}
    assert found == {
        "Male1_C03_Run": ("accad/Male1", "Run", pytest.approx(1, abs=1e-3)),
        "02_01": ("cmu/02", "walk, slow", pytest.approx(1, abs=1e-3)),
        "79_08": ("cmu/79", "boxing", pytest.approx(0.5, abs=1e-3)),
        "91_02": ("cmu/91", "Unknown", pytest.approx(1, abs=1e-3)),
    }
    assert "Ohio State" in mocap.credit
    assert "NSF EIA-0196217" in mocap.credit


def test_all_adds_other_clips_but_no_copied_subject(cli, downloads, tmp_path):
    source = downloads / "cmu-mocap/data"
    assert cli("import", "mocap", source, "--all", "--out", tmp_path / "out")[0] == 0
    assert Mocap.open(tmp_path / "out").subjects == ["cmu/02", "cmu/125", "cmu/79", "cmu/91"]


def test_own_files_are_named_by_their_folders_and_credited(cli, tmp_path):
    write_bvh(tmp_path / "elsewhere/slow_walk.bvh", prefix="mixamorig:")
    write_bvh(tmp_path / "mine/ben/pose.bvh", frames=1)
    (tmp_path / "mine/anna").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "mine/loop").symlink_to(tmp_path / "mine")
    out = tmp_path / "out"
    assert cli("import", "mocap", tmp_path / "mine", "--credit", "Anna, CC0", "--out", out)[0] == 0
    mocap = Mocap.open(out)
    assert [(clip.subject, clip.description) for clip in mocap.clips] == [("bvh/anna", "slow walk")]
    assert mocap.credit == "Anna, CC0"


@pytest.mark.parametrize(
    ("name", "options", "edit", "message"),
    [
        ("a.bvh", {}, lambda text: text[:-200], "cannot read"),
        ("a.bvh", {}, lambda text: text[:300], "cannot read"),
        ("a.bvh", {}, lambda text: "", "cannot read"),
        ("a.bvh", {}, lambda text: text.replace("LeftHand", "lHand"), "no joint LeftHand"),
        ("a.bvh", {}, lambda text: text.replace("0.0333333\n", "30\n"), "Correct its Frame Time"),
        ("a.bvh", {}, lambda text: text.replace(" 180 ", " nan "), "not numbers"),
        ("a.bvh", {"unit_m": 0.3048}, str, "Export it in centimetres"),
        ("a.bvh", {"tilt_deg": 90}, str, "z up"),
        ("a.bvh", {"frames": 20}, str, "no clip with 30"),
        ("a.BVH", {}, str, "lower case"),
        ("a.fbx", {}, str, "no .bvh file"),
        ("02_01.bvh", {}, str, cmu.INDEX),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cli, tmp_path, name, options, edit, message):
    path = write_bvh(tmp_path / "mine" / name, **options)
    path.write_text(edit(path.read_text()))
    status, _, error = cli("import", "mocap", path.parent, "--out", tmp_path / "out")
    assert status == 2
    assert message in error
    assert not (tmp_path / "out").exists()


def test_two_different_files_of_one_clip_are_refused(cli, downloads, tmp_path):
    write_bvh(downloads / "accad again/Male1_C03_Run.bvh", frames=50)
    status, _, error = cli("import", "mocap", downloads, "--out", tmp_path / "out")
    assert (status, "differ under one name" in error) == (2, True)


def test_a_real_file_gives_the_clip_that_the_shipped_models_learnt_from(data, tmp_path):
    joints = read_bvh(data / "raw/accad/Male1_B3_Walk.bvh", 30)
    with np.load(data / "mocap/accad/Male1.npz") as clips:
        assert abs(joints - clips["Male1_B3_Walk"]).max() < 0.004
    mocap = import_mocap(data / "raw/accad", tmp_path / "out")
    (clip,) = mocap.clips
    labels = ActivityLabels(("walk", "unknown"))
    assert annotate(mocap.joints_of(clip), clip.description, labels).walking.mean() > 0.95


def test_the_list_of_shipped_clips_is_the_real_one(data):
    rows = [line.split(",") for line in (data / "mocap/index.csv").read_text().splitlines()]
    assert {row[2] for row in rows if row[0] == "cmu"} == cmu.SHIPPED
