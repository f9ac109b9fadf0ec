"""The shape of a `paper` network. The defaults are the published ones."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from milliflow.schema import Strict

Pooling = Literal["attention", "max", "average"]

CLIP_FRAMES = 5
"""The recurrent state is cleared this often."""
ACTIVITY_FRAMES = 20


class PaperConfig(Strict):
    kind: Literal["paper"] = "paper"
    points: PositiveInt = 128
    """Slots for one person's points in an exported graph."""
    width: Annotated[float, Field(gt=0, le=4)] = 1.0
    """A factor on every layer's published width."""
    pooling: Pooling = "attention"
    temporal: bool = True
    """Table 2's TP."""
    global_features: bool = True
    """Table 2's GA."""
    context: bool = True
    """Table 2's CF."""
    clamp: bool = True
    """Table 2's CR."""
    doppler: bool = False
    """Read Doppler beside intensity. The paper's radar has none."""
    task: Literal["flow", "activity", "parts"] = "flow"
    """Only `flow` can be exported as a bundle."""
    strategy: Literal["raw", "s1", "s2"] = "raw"
    """How the other tasks use the flow model that `train --from` names. `raw` does not use it,
    `s1` reads its flow, and `s2` reads its latent features."""

    @model_validator(mode="after")
    def _strategy_has_a_task(self) -> "PaperConfig":
        if self.task == "flow" and self.strategy != "raw":
            raise ValueError("a strategy needs the task activity or parts")
        return self

    @property
    def point_features(self) -> int:
        return 1 + self.doppler

    @property
    def clip_frames(self) -> int:
        return ACTIVITY_FRAMES if self.task == "activity" else CLIP_FRAMES

    def widths(self, *published: int) -> list[int]:
        return [max(8, round(size * self.width)) for size in published]
