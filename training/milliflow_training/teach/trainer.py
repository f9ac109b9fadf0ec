"""The whole job: learn from some people, test on the rest, learn from all, and write the bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from milliflow.bundle import Bundle
from milliflow.errors import InputError
from milliflow.results import UNKNOWN_ACTIVITY
from milliflow_training.datasets.store import About
from milliflow_training.teach.assessment import Assessment
from milliflow_training.teach.classes import ClassSet
from milliflow_training.teach.classifier import Classifier
from milliflow_training.teach.examples import Example
from milliflow_training.teach.export import write_bundle
from milliflow_training.teach.fitting import fit, fit_suppression

logger = logging.getLogger(__name__)

THRESHOLD = 0.35
"""The smoothed probability at which a taught activity is named."""

_LEARNING_RATE = 6e-3
_FIRST_SHARE = 0.55  # Of the steps, those taken before the test.


@dataclass(frozen=True)
class Trainer:
    base: Bundle
    classes: ClassSet
    steps: int
    seed: int

    def run(self, examples: Sequence[Example], about: About, name: str, folder: Path) -> Assessment:
        """Fill the empty `folder` with the new bundle."""
        if missing := self.classes.unlearnable(examples):
            raise InputError(
                f"no clip of {', '.join(map(repr, missing))} shows one person who is tracked and "
                "moves. Check one with `milliflow run FILE --view`, and its mount and units"
            )
        if idle := [item.info.file for item in examples if not len(item.active_frames)]:
            logger.warning(
                "Nobody is tracked moving in %d of the clips, such as %s", len(idle), idle[0]
            )
        manifest, classes = self.base.manifest, self.classes
        thresholds = manifest.naming.thresholds | dict.fromkeys(classes.taught, THRESHOLD)
        calibration = manifest.naming.model_copy(update={"thresholds": thresholds})
        torch.manual_seed(self.seed)
        torch.set_num_threads(1)  # The network is too small to gain from more.
        rng = np.random.default_rng(self.seed)
        classifier = Classifier(len(classes.own), len(classes.taught))

        held_out, by_people = classes.hold_out(examples, rng)
        first = [item for item in examples if item not in held_out]
        self._learn(classifier, first, _FIRST_SHARE, rng)
        assessment = Assessment.of(classifier, classes, calibration, held_out, by_people=by_people)
        self._learn(classifier, examples, 1 - _FIRST_SHARE, rng)

        source = about.model_dump(mode="json", exclude_defaults=True) | {
            "subjects": sorted({item.info.subject for item in examples if item.info.subject}),
            "frames": sum(map(len, examples)),
        }
        record: dict[str, object] = {"from": manifest.name, "classes": classes.taught}
        record |= {"steps": self.steps, "seed": self.seed} | assessment.as_json()
        training = {
            "data": [*manifest.training["data"], source],
            "taught": [*manifest.training.get("taught", ()), record],
        }
        changes = {
            "name": name,
            "classes": classes.names,
            "naming": calibration,
            "training": manifest.training | training,
        }
        write_bundle(self.base, classifier, changes, folder)
        return assessment

    def _learn(
        self,
        classifier: Classifier,
        examples: Sequence[Example],
        share: float,
        rng: np.random.Generator,
    ) -> None:
        classes, groups = self.classes, self.classes.groups(examples)
        fit(classifier, groups, max(round(share * self.steps), 1), _LEARNING_RATE, rng)
        seen = {UNKNOWN_ACTIVITY, *map(classes.class_of, groups[0])}
        fit_suppression(
            classifier, groups, [i for i, name in enumerate(classes.own) if name in seen]
        )
