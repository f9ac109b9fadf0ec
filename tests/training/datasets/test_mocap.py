import numpy as np
import pytest

from milliflow.errors import InputError
from milliflow_training.datasets.mocap import Mocap, import_mocap


@pytest.fixture
def source(tmp_path):
    gliding = np.zeros((200, 14, 3)) + 0.01 * np.arange(200)[:, None, None]
    flipped = gliding.copy()
    flipped[80:, 4] += 0.5
    flipped[190, 2] = np.nan
    (tmp_path / "cmu").mkdir()
    np.savez(tmp_path / "cmu/01.npz", a=gliding.astype(np.float16), b=flipped.astype(np.float16))
    index = 'source,subject,clip,description\ncmu,01,a,"walk,  slowly"\ncmu,01,b,run\n'
    (tmp_path / "index.csv").write_text(index, encoding="utf-8-sig")
    return tmp_path


def test_clips_keep_their_description_and_are_split_at_glitches(source):
    mocap = import_mocap(source, source / "out")
    found = [(clip.name, clip.description, len(mocap.joints_of(clip))) for clip in mocap.clips]
    assert found == [("a", "walk, slowly", 200), ("b", "run", 78), ("b+1", "run", 106)]
    for clip in mocap.clips:
        assert np.diff(mocap.joints_of(clip), axis=0) == pytest.approx(0.01, abs=0.002)
    assert mocap.subjects == ["cmu/01"]
    assert "NSF EIA-0196217" in mocap.credit


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("source,subject,clip\n", "no column description"),
        ("source,subject,clip,description\ncmu,01,c,\n", "cannot read clip c"),
        ("source,subject,clip,description\n", "has no clip"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(source, index, message):
    (source / "index.csv").write_text(index)
    with pytest.raises(InputError, match=message):
        import_mocap(source, source / "out")
    assert not (source / "out").exists()


def test_damaged_joints_are_refused(source):
    import_mocap(source, source / "out")
    with (source / "out/joints.npy").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(InputError, match="damaged"):
        Mocap.open(source / "out")
