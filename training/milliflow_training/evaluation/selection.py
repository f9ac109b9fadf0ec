"""Which of a dataset's recordings may test a model."""

from collections.abc import Collection
from typing import Any

from milliflow.errors import InputError
from milliflow_training.datasets.sequence import SequenceInfo
from milliflow_training.datasets.store import Dataset


def for_testing(
    dataset: Dataset,
    sources: list[dict[str, Any]],
    subjects: Collection[str] = (),
    *,
    allow_seen: bool = False,
    remedy: str = "Test on other people, or pass --allow-seen",
) -> list[SequenceInfo]:
    """The test split where there is one, and of that the people whom `sources` do not list."""
    infos = dataset.of(subjects or None)
    if any(info.split == "test" for info in dataset.sequences) and not subjects:
        infos = [info for info in infos if info.split == "test"]
    used = [source for source in sources if source["name"] == dataset.about.name]
    seen = {subject for source in used for subject in source["subjects"]}
    for source in sources:
        seen |= set(source.get("replayed", {}).get(dataset.about.name, ()))
    unseen = [
        info
        for info in infos
        if allow_seen
        or (
            (not used or info.split == "test") if info.subject is None else info.subject not in seen
        )
    ]
    if not unseen or (subjects and len(unseen) < len(infos)):
        names = ", ".join(sorted(seen & {info.subject for info in infos}))
        people = f"subjects {names} of " * bool(names)
        raise InputError(
            f"the model was trained on {people}{dataset.about.name}, "
            f"so its scores there would flatter it. {remedy}"
        )
    return unseen
