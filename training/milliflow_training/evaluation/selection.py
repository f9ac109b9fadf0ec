"""Which of a dataset's recordings may test a model."""

from collections.abc import Collection
from typing import Any, Literal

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
    seen = {} if allow_seen else {info.name: info for info in trained_on(dataset, sources, infos)}
    if len(seen) == len(infos) or (subjects and seen):
        names = ", ".join(sorted({info.subject for info in seen.values() if info.subject}))
        people = f"subjects {names} of " * bool(names)
        raise InputError(
            f"the model was trained on {people}{dataset.about.name}, "
            f"so its scores there would flatter it. {remedy}"
        )
    return [info for info in infos if info.name not in seen]


def trained_on(
    dataset: Dataset, sources: list[dict[str, Any]], infos: list[SequenceInfo]
) -> list[SequenceInfo]:
    """Those of `infos` whose people are in a model's training data, `sources`.

    If the dataset was used at all, so was each recording of unnamed people outside its test split.
    """
    used = [source for source in sources if source["name"] == dataset.about.name]
    seen = {subject for source in used for subject in source["subjects"]}
    for source in sources:
        seen |= set(source.get("replayed", {}).get(dataset.about.name, ()))
    return [
        info
        for info in infos
        if ((used and info.split != "test") if info.subject is None else info.subject in seen)
    ]


def half_of(infos: list[SequenceInfo], half: Literal["first", "second"]) -> list[SequenceInfo]:
    """By person where there are several, and otherwise every second recording."""
    subjects = sorted({info.subject or "" for info in infos})
    if len(subjects) < 2:
        return infos[half == "second" :: 2]
    first = subjects[: len(subjects) // 2]
    return [info for info in infos if ((info.subject or "") in first) == (half == "first")]


def even_sample(infos: list[SequenceInfo], count: int) -> list[SequenceInfo]:
    """At most `count` recordings, spread evenly over activities, group sizes and mounts."""
    if len(infos) <= count:
        return infos
    ordered = sorted(infos, key=lambda i: (i.activity or "", i.people or 0, repr(i.mount)))
    return [ordered[(2 * index + 1) * len(ordered) // (2 * count)] for index in range(count)]
