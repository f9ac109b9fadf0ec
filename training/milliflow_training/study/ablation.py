"""Training and scoring variations of one recipe, each only once."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from milliflow.errors import InputError
from milliflow.pipeline import Pipeline
from milliflow_training.datasets.sequence import SequenceInfo
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.scores import Scores, Summary
from milliflow_training.evaluation.scoring import Scored, score
from milliflow_training.evaluation.selection import for_testing
from milliflow_training.export.bundling import export
from milliflow_training.networks.paper.downstream import PaperNetwork
from milliflow_training.train.checkpoint import Checkpoint, Progress
from milliflow_training.train.corpus import Corpus, as_seen
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.kinds import make_recipe
from milliflow_training.train.paper.clip_scores import score_clips
from milliflow_training.train.paper.recipe import PaperRecipe
from milliflow_training.train.paper.tracks import clips_of, follow
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.recipe import Recipe
from milliflow_training.train.trainer import train

logger = logging.getLogger(__name__)

_Comparable = EdgeRecipe | PaperRecipe


def _comparable(recipe: Recipe) -> _Comparable:
    if not isinstance(recipe, _Comparable):
        raise InputError(
            "milliFlow's tables need an `edge` or `paper` recipe. "
            "S'More's come from `python -m benchmarks.subtle comparisons`"
        )
    return recipe


class AblationRunner:
    """A run's folder is named after its recipe, so tables share runs and a rerun goes on."""

    def __init__(self, base: Recipe, folder: Path, distributed: Distributed) -> None:
        base = _comparable(base)
        if isinstance(base, PaperRecipe) and base.network.task != "flow":
            raise InputError("the base recipe must train flow. A table's rows choose other tasks")
        self.base, self._folder, self._distributed = base, folder, distributed
        self.dataset, corpus = Dataset.open(Path(base.data[0].path)), Corpus.load(base)
        self.classes = corpus.classes
        self.subjects = sorted({s.info.subject for s in corpus.training if s.info.subject})
        self._sources = corpus.sources + (Parent.open(base.start).sources if base.start else [])
        test = for_testing(self.dataset, self._sources, remedy="Leave a subject out of the recipe")
        self.known = [info for info in test if info.activity in (None, *self.classes)]
        """Test recordings of the activities that the base recipe trains on."""
        self.novel = [info for info in test if info not in self.known]
        self._scored: dict[tuple[Path, str], Scored] = {}

    def vary(self, changes: dict[str, Any]) -> _Comparable:
        """The base recipe with some keys changed. Those under `data` apply to its first dataset."""
        values = self.base.model_dump(mode="json")
        for key, value in changes.items():
            if isinstance(value, dict) and key in values:
                (values[key][0] if key == "data" else values[key]).update(value)
            else:
                values[key] = value
        recipe = _comparable(make_recipe(values, "a table's row"))
        data, base = recipe.data, self.base.data
        allowed = data[0].subjects == base[0].subjects or set(data[0].subjects or [""]) <= set(
            self.subjects
        )
        same = (recipe.start, data[0].path, data[1:]) == (self.base.start, base[0].path, base[1:])
        if not (allowed and same):
            raise InputError(
                "a table's row may only train on less than the base recipe does, or it could be "
                "tested on people that it has seen"
            )
        return recipe

    def with_less_data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Changes that keep an epoch as long as the base's, so that only the data differs."""
        if not isinstance(self.base, PaperRecipe):
            return {"data": data}
        frames = self.trained(self.base)[1].history[0]["samples"]
        return {"data": data, "schedule": {"epoch_frames": frames}}

    def trained(self, recipe: _Comparable) -> tuple[Path, Progress]:
        if isinstance(recipe, PaperRecipe) and recipe.network.strategy != "raw":
            recipe = recipe.model_copy(update={"start": str(self._bundle(self.base))})
        digest = hashlib.sha256(f"{recipe.model_dump_json()}{self._sources}".encode()).hexdigest()
        run = self._folder / f"{recipe.name}-{digest[:10]}"
        return run, train(recipe, run, self._distributed)

    def scored(self, recipe: _Comparable, infos: list[SequenceInfo]) -> list[Scored]:
        """Through the exported model and the pipeline."""
        model = self._bundle(recipe)
        with Pipeline.load(model) as pipeline:
            for info in infos:
                if (model, info.name) not in self._scored:
                    sequence, base = self.dataset.load(info), recipe == self.base
                    self._scored[model, info.name] = score(sequence, pipeline, baselines=base)
        return [self._scored[model, info.name] for info in infos]

    def summary(self, recipe: _Comparable) -> Summary:
        if isinstance(recipe, PaperRecipe) and recipe.network.task != "flow":
            return {"model": self._downstream(recipe), "zero_flow": {}}
        return Scores.total(item.scores for item in self.scored(recipe, self.known)).summary()

    def _bundle(self, recipe: _Comparable) -> Path:
        run, _ = self.trained(recipe)
        if not (run / "model").exists():
            export(Checkpoint.load(run), run / "model")
            logger.info("Exported %s", run / "model")
        return run / "model"

    def _downstream(self, recipe: PaperRecipe) -> dict[str, float]:
        (run, progress), config = self.trained(recipe), recipe.network
        network = PaperNetwork(config, len(progress.classes)).to(self._distributed.device)
        network.load_state_dict(Checkpoint.load(run).groups["best"])
        sequences = (as_seen(self.dataset.load(info), progress.period_s) for info in self.known)
        tracks = (track for item in sequences for track in follow(item, progress.classes, recipe))
        clips = clips_of(tracks, config.task, config.clip_frames, config.clip_frames)
        return score_clips(network, clips, recipe.loss, self._distributed.device)
