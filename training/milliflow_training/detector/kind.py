"""The detector, as `train` and `export` see it."""

import numpy as np
from torch import Tensor

from milliflow_training.detector.recipe import DetectorRecipe, Scenes
from milliflow_training.detector.source import SceneSource
from milliflow_training.detector.task import DetectorTask
from milliflow_training.networks.detector import DetectorNetwork, DetectorStepper
from milliflow_training.networks.stepper import Exportable
from milliflow_training.train.task import TrainingData

_PROBES = 24


class DetectorKind:
    recipe = DetectorRecipe
    task = DetectorTask
    usage = "milliflow run SOURCE --set detector={}"

    def exportable(
        self, recipe: DetectorRecipe, data: TrainingData, weights: dict[str, Tensor]
    ) -> Exportable:
        weights = {key: tensor.half() for key, tensor in weights.items()}
        network = DetectorNetwork(recipe.network)
        network.load_state_dict(weights)
        stepper = DetectorStepper(network.eval().requires_grad_(False))
        rng = np.random.default_rng(0)
        generated = recipe.model_copy(update={"data": (), "scenes": Scenes(seconds=4)})
        samples = SceneSource(generated).draw(8, rng)
        frames = rng.integers(len(samples.mask), size=_PROBES)
        return Exportable(
            stepper,
            weights,
            {name: getattr(samples, name)[frames] for name in stepper.input_shapes},
            with_slots=lambda slots: DetectorStepper(network, slots),
        )
