"""From a folder of clips to examples, on several cores."""

import logging
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

from tqdm import tqdm

from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.pipeline import Pipeline
from milliflow.preprocess.elevation import heights_vary
from milliflow_training.datasets.clips import ClipFolder
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.teach.examples import Example, observe

logger = logging.getLogger(__name__)

_MOST_WORKERS = 8
_CLIPS_PER_WORKER = 16  # Fewer do not repay a process's start.


def read_examples(clips: ClipFolder, model: Path, config: Config) -> list[Example]:
    """Each clip of one person or nobody, as `model` sees it."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(clips.rows) // _CLIPS_PER_WORKER)
    work = partial(_observe, model, config.model_copy(update={"engine": "onnxruntime"}))
    progress = partial(tqdm, desc="Reading", total=len(clips.rows), unit="clip", disable=None)
    if workers < 2:
        examples = list(progress(map(work, _usable(clips))))
        _pipeline.cache_clear()
        return examples
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        return list(progress(pool.map(work, _usable(clips))))
    finally:
        pool.shutdown(cancel_futures=True)


def _usable(clips: ClipFolder) -> Iterator[Sequence]:
    for sequence in clips.sequences():
        info = sequence.info
        if len(sequence.xyz) > 1 and not heights_vary(sequence.xyz):
            raise InputError(
                f"{info.file} has no elevation, and no activity is named from such a radar. "
                "On a TI board, enable all three transmitters and record again"
            )
        if info.activity is None:
            logger.warning("Leaving out %s, which has no activity", info.file)
        elif (info.people or 0) > 1:
            logger.warning("Leaving out %s, which shows %d people", info.file, info.people)
        else:
            yield sequence


def _observe(model: Path, config: Config, sequence: Sequence) -> Example:
    config = config.model_copy(update={"mount": sequence.info.mount or Mount()})
    return observe(sequence, _pipeline(model, config.model_dump_json()))


@lru_cache(maxsize=4)
def _pipeline(model: Path, config_json: str) -> Pipeline:
    return Pipeline.load(model, Config.model_validate_json(config_json))
