import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.scenes import CONFIRMED, stream, write_csv

ROOT = Path(__file__).parents[1]


@pytest.mark.timeout(600)
def test_a_wheel_and_a_git_url_both_run_the_main_job_without_torch(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    venv.create(tmp_path / "env", with_pip=True)
    pip, milliflow = (tmp_path / "env/bin" / name for name in ("pip", "milliflow"))
    recording = write_csv(tmp_path / "walk.csv", stream(range(10)))
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
    sources = [next(tmp_path.glob("dist/*.whl"))]
    if (ROOT / ".git").exists():
        sources.append(f"git+{ROOT.as_uri()}")
    for source in sources:
        run(pip, "install", "--no-compile", source)
        assert "torch" not in run(pip, "list")
        results = [json.loads(line) for line in run(milliflow, "run", recording).splitlines()]
        has_flow = [result["flow"][0] is not None for result in results]
        assert has_flow[CONFIRMED:] == [True] * (9 - CONFIRMED) + [False]
        run(pip, "uninstall", "--yes", "milliflow")
