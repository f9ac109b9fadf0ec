"""The `paper` networks, as `train` and `export` see them."""

from torch import Tensor

from milliflow.errors import InputError
from milliflow.inference.network import PaperPersonNetwork
from milliflow.preprocess.points import DOPPLER
from milliflow_training.networks.paper.downstream import PaperNetwork
from milliflow_training.networks.paper.stepper import PaperStepper
from milliflow_training.networks.stepper import Exportable
from milliflow_training.train import probes
from milliflow_training.train.paper.recipe import PaperRecipe
from milliflow_training.train.paper.task import PaperTask
from milliflow_training.train.task import TrainingData


class PaperKind:
    recipe = PaperRecipe
    task = PaperTask
    usage = "milliflow run SOURCE --model {}"

    def exportable(
        self, recipe: PaperRecipe, data: TrainingData, weights: dict[str, Tensor]
    ) -> Exportable:
        network = PaperNetwork(recipe.network, len(data.classes))
        if network.flow is None or network.config.task != "flow":
            raise InputError(
                f"the paper's {network.config.task} network gives no flow, so it makes no bundle. "
                "`milliflow reproduce` trains and scores it"
            )
        network.load_state_dict(weights)
        stepper = PaperStepper(network.flow).eval()
        inputs = probes.probe_inputs(
            stepper, probes.PARITY_STEPS, data.period_s, PaperPersonNetwork, optional=(DOPPLER,)
        )
        manifest = {
            "whole_scene": recipe.whole_scene,
            "intensity_mean": weights["flow.inputs.intensity_unit"].item(),
        }
        return Exportable(stepper, weights, inputs, manifest=manifest)
