"""Which classes a set of clips adds to a model, and which of the clips test them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from milliflow.errors import InputError
from milliflow.results import UNKNOWN_ACTIVITY
from milliflow_training.teach.examples import Example

MAX_CLASSES = 32
MAX_NAME = 64

_HELD_OUT_SHARE = 1 / 3


@dataclass(frozen=True)
class ClassSet:
    own: tuple[str, ...]
    """The model's classes."""
    taught: tuple[str, ...]

    @classmethod
    def of(cls, own: tuple[str, ...], activities: Iterable[str]) -> "ClassSet":
        """An activity that the model has, in any case, is not a new one."""
        own = own or (UNKNOWN_ACTIVITY,)  # A model with no classes has one output for them.
        known = {name.casefold() for name in (*own, UNKNOWN_ACTIVITY)}
        taught = tuple(dict.fromkeys(name for name in activities if name.casefold() not in known))
        if not taught:
            raise InputError(
                "the model already has every activity in these clips. Name a folder for a new one "
                "or, to teach one afresh, start --from the model that it was first added to"
            )
        if len(taught) > MAX_CLASSES or max(map(len, taught)) > MAX_NAME:
            raise InputError(
                f"the clips have {len(taught)} new activities, and the longest name has "
                f"{max(map(len, taught))} characters. The limits are {MAX_CLASSES} and {MAX_NAME}"
            )
        return cls(own, taught)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.own, *self.taught)

    def class_of(self, example: Example) -> str:
        wanted = (example.info.activity or "").casefold()
        return next((name for name in self.names if name.casefold() == wanted), UNKNOWN_ACTIVITY)

    def groups(self, examples: Sequence[Example]) -> list[list[Example]]:
        """The clips of own classes, which are counter-examples, then those of each taught class."""
        groups: list[list[Example]] = [[] for _ in range(1 + len(self.taught))]
        for example in examples:
            name = self.class_of(example)
            groups[1 + self.taught.index(name) if name in self.taught else 0].append(example)
        return groups

    def unlearnable(self, examples: Sequence[Example]) -> list[str]:
        """The taught classes in whose clips no tracked person moves."""
        shown = {self.class_of(example) for example in examples if len(example.active_frames)}
        return [name for name in self.taught if name not in shown]

    def hold_out(
        self, examples: Sequence[Example], rng: np.random.Generator
    ) -> tuple[list[Example], bool]:
        """About a third of the people or, failing that, of each class's clips; and if it is people.

        Nothing is held out whose class would then have no clip to learn from.
        """
        subjects = dict.fromkeys(
            e.info.subject for group in self.groups(examples)[1:] for e in group
        )
        if None not in subjects:  # An unnamed clip could show someone who is held out.
            people = [[item for item in examples if item.info.subject == name] for name in subjects]
            if held := self._choose(examples, people, rng):
                return held, True
        by_class = defaultdict(list)
        for example in examples:
            by_class[self.class_of(example)].append([example])
        held = [item for clips in by_class.values() for item in self._choose(examples, clips, rng)]
        return held, False

    def _choose(
        self, examples: Sequence[Example], units: list[list[Example]], rng: np.random.Generator
    ) -> list[Example]:
        held: list[Example] = []
        wanted = min(max(round(_HELD_OUT_SHARE * len(units)), 1), len(units) - 1)
        for index in rng.permutation(len(units)):
            more = {*held, *units[index]}
            if wanted > 0 and not self.unlearnable([item for item in examples if item not in more]):
                held, wanted = held + units[index], wanted - 1
        return held
