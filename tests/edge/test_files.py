import signal
import subprocess
import sys

import pytest

from milliflow import InputError
from milliflow.files import atomic_file, atomic_folder


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_file(path) as file:
        file.write(b"new" * (1 // 0))
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "writing", ["atomic_file(path)", "atomic_folder(path, force=False, marker='mark')"]
)
def test_a_draft_is_removed_once_its_process_is_dead_and_never_before(tmp_path, writing):
    def write(name):
        with atomic_folder(tmp_path / name, force=True, marker="mark") as draft:
            (draft / "mark").touch()
        return set(tmp_path.glob(".*"))

    (mine := tmp_path / ".notes.0123abcd.draft").mkdir()
    code = "import sys; from milliflow.files import *; path = Path(sys.argv[1])\n"
    code += f"with {writing}: print(flush=True); input()"
    command = [sys.executable, "-c", code, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGSTOP)
        hidden = set(tmp_path.glob(".*"))
        left = write("out")
        child.kill()
    assert left == hidden and len(hidden) == 2
    assert write("other") == {mine}


def test_a_process_leaves_its_own_drafts_alone(tmp_path):
    with atomic_file(tmp_path / "file") as file:
        with atomic_folder(tmp_path / "out", force=False, marker="mark"):
            pass
        file.write(b"whole")
    assert (tmp_path / "file").read_text() == "whole"


def test_a_folder_is_replaced_only_when_asked(tmp_path):
    for text, force in (("old", False), ("new", True)):
        with atomic_folder(tmp_path / "out", force=force, marker="mark") as draft:
            (draft / "mark").write_text(text)
    with pytest.raises(InputError, match="--force"):
        atomic_folder(tmp_path / "out", force=False, marker="mark").__enter__()
    assert [path.read_text() for path in tmp_path.rglob("mark")] == ["new"]


def test_force_never_replaces_someone_elses_folder(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="not ours"):
        atomic_folder(tmp_path, force=True, marker="mark").__enter__()


def test_force_keeps_what_the_user_added_to_our_folder(tmp_path):
    for text, names in (("old", ["mark", "stale"]), ("new", ["mark"])):
        with atomic_folder(tmp_path / "out", force=True, marker="mark", ours=["stale"]) as draft:
            for name in names:
                (draft / name).write_text(text)
        if text == "old":
            (tmp_path / "out/notes").mkdir()
            (tmp_path / "out/notes/today").write_text("mine")
    files = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"mark": "new", "today": "mine"}
