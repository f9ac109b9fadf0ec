"""S'More, as `train` and `export` see it."""

from torch import Tensor

from milliflow_training.networks.smore import SmoreNetwork
from milliflow_training.networks.stepper import Exportable
from milliflow_training.subtle.probes import GOLDEN_WINDOWS, probe_windows
from milliflow_training.subtle.recipe import SmoreRecipe
from milliflow_training.subtle.task import SmoreTask
from milliflow_training.train.task import TrainingData


class SmoreKind:
    recipe = SmoreRecipe
    task = SmoreTask
    usage = "milliflow subtle SOURCE --model {}"

    def exportable(
        self, recipe: SmoreRecipe, data: TrainingData, weights: dict[str, Tensor]
    ) -> Exportable:
        weights = {key: tensor.half() for key, tensor in weights.items()}
        network = SmoreNetwork(recipe.network)
        network.load_state_dict(weights)
        network.eval().requires_grad_(False)
        return Exportable(network, weights, probe_windows(recipe.network.grid), GOLDEN_WINDOWS)
