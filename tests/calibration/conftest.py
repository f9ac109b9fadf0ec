import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from milliflow.files import atomic_file

TASK = Path(__file__).parents[2] / ".tools/pose/mediapipe-0.10.14.task"
NETWORKS = {
    "pose_detector.tflite": "pose_detection/pose_detection.tflite",
    "pose_landmarks_detector.tflite": "pose_landmark/pose_landmark_full.tflite",
}


@pytest.fixture(scope="session")
def pose_model(tmp_path_factory):
    """The real networks, from their makers' own wheel, bundled as their download is."""
    if TASK.exists():
        return TASK
    folder = tmp_path_factory.mktemp("mediapipe")
    wheel = "--no-deps --only-binary :all: --platform manylinux2014_x86_64 --python-version 3.11"
    command = [sys.executable, "-m", "pip", "download", *wheel.split(), "mediapipe==0.10.14"]
    fetched = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if fetched.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no pose model: {fetched.stderr}")
    content = io.BytesIO()
    with zipfile.ZipFile(*folder.glob("*.whl")) as source, zipfile.ZipFile(content, "w") as task:
        for name, member in NETWORKS.items():
            task.writestr(name, source.read(f"mediapipe/modules/{member}"))
    with atomic_file(TASK) as file:
        file.write(content.getvalue())
    return TASK
