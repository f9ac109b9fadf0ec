"""The `edge` network, as `train` and `export` see it."""

from torch import Tensor

from milliflow.bundle import ActivityCalibration
from milliflow_training.networks.edge import EdgeNetwork
from milliflow_training.networks.stepper import EdgeStepper, Exportable
from milliflow_training.train import probes
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.edge.task import EdgeTask
from milliflow_training.train.task import TrainingData


class EdgeKind:
    recipe = EdgeRecipe
    task = EdgeTask
    usage = "milliflow run SOURCE --model {}"

    def exportable(
        self, recipe: EdgeRecipe, data: TrainingData, weights: dict[str, Tensor]
    ) -> Exportable:
        *thresholds, inverse_temperature = (round(value, 3) for value in weights["naming"].tolist())
        calibration = ActivityCalibration(
            thresholds=dict(zip(data.classes, thresholds, strict=False)),
            sharpness=inverse_temperature,
        )
        # Rounded here, so that the weights file and every graph are small and hold the same values.
        weights = {key: tensor.half() for key, tensor in weights.items() if key != "naming"}
        network = EdgeNetwork(recipe.network, len(data.classes))
        network.load_state_dict(weights)
        stepper = EdgeStepper(network).eval().requires_grad_(False)
        return Exportable(
            stepper,
            weights,
            probes.probe_inputs(stepper, probes.PARITY_STEPS, data.period_s),
            manifest={
                "classes": data.classes,
                "naming": calibration,
                "whole_scene": recipe.whole_scene,
            },
            with_slots=lambda slots: EdgeStepper(network, slots).eval().requires_grad_(False),
        )
