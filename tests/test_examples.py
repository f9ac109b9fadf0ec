"""The README's first commands and every example, run as written, and the manual's links."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
EXPECTED = {
    "01": r"person \d+ at .* mean flow \d.* cm(.|\n)*\d+ frames gave \d+ results",
    "02": r"the room is active",
    "03": r"Seconds of each activity(.|\n)*torso +\d\.\d",
    "04": r"[1-9]\d* events are in events.sqlite",
}


def shell(lines, folder):
    """Run commands with this interpreter's `python` and `milliflow`, and give what they print."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(lines)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_and_the_examples_run_as_written(tmp_path):
    demo, activate, *commands = re.search(r"```sh\n(.*?)```", README, re.S)[1].splitlines()
    assert (demo.split()[:2], activate) == (["make", "demo"], ". .venv/bin/activate")
    assert "Occupied" in shell(commands, tmp_path)
    assert (tmp_path / "report/index.html").is_file()

    (tmp_path / "readme.py").write_text(re.search(r"```python\n(.*?)```", README, re.S)[1])
    assert "Person(id=" in shell(["python readme.py"], tmp_path)

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert [example.name[:2] for example in EXAMPLES] == list(EXPECTED)
    for example, expected in zip(EXAMPLES, EXPECTED.values(), strict=True):
        usage = re.findall(rf"^    (.*python examples/{example.name}.*)", example.read_text(), re.M)
        assert re.search(expected, shell(usage, tmp_path)), example.name
    with closing(sqlite3.connect(tmp_path / "events.sqlite")) as database:
        assert database.execute("SELECT type FROM events").fetchone() == ("entered",)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
