"""The pose networks' file: fetched once from its makers, and checked."""

import hashlib
import logging
import urllib.request
from http.client import HTTPException
from pathlib import Path

import platformdirs

from milliflow.errors import InputError
from milliflow.files import atomic_file, sha256

logger = logging.getLogger(__name__)

URL = (
    "https://storage.googleapis.com/mediapipe-models/pose_landmarker/pose_landmarker_full/"
    "float16/1/pose_landmarker_full.task"
)
SHA256 = "5134a3aad27a58b93da0088d431f366da362b44e3ccfbe3462b3827a839011b1"

_MAX_BYTES = 50_000_000


def fetch(url: str = URL, digest: str = SHA256) -> Path:
    """The cached file, downloaded if it is missing or damaged."""
    path = platformdirs.user_cache_path("milliflow") / "pose" / url.rpartition("/")[2]
    if path.is_file() and sha256(path) == digest:
        return path
    logger.info("Downloading the pose model (Apache-2.0) from %s", url)
    remedy = f"Download {url} elsewhere, and give it with --pose-model"
    try:
        with urllib.request.urlopen(url, timeout=30) as reply:
            data = reply.read(_MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise InputError(f"cannot download the pose model: {error}. {remedy}") from None
    if hashlib.sha256(data).hexdigest() != digest:
        raise InputError(f"the downloaded pose model does not match its checksum. {remedy}")
    with atomic_file(path) as file:
        file.write(data)
    return path
