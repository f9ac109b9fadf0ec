"""What each kind of network is for. A manifest names its kind in `network.kind`."""

from dataclasses import dataclass

from milliflow.config import Precision


@dataclass(frozen=True)
class Role:
    """A job that networks of one or more kinds can do, and the graphs that their bundles hold."""

    description: str
    """Completes "it is ..." in a message."""
    use: str
    """Completes "for ..." in a message."""
    batch_sizes: tuple[int, ...] = (1, 4)
    precisions: tuple[Precision, ...] = ("fp32", "fp16")
    small_slots: tuple[tuple[int, int], ...] = ((1, 32), (1, 64), (4, 32))
    """The batch size and the slots of each small graph. Those are optional, and `fp32`."""
    block_size: int = 0
    """The batch size of a further optional graph, which runs that many frames of a file at once."""


PERSON_MODEL = Role("a radar model", "`milliflow run`")
DETECTOR = Role(
    "a person detector",
    "finding the people in a scene",
    batch_sizes=(1,),
    precisions=("fp32",),
    small_slots=((1, 16), (1, 32), (1, 48), (8, 32)),
    block_size=8,
)
SUBTLE_MODEL = Role("an S'More model", "`milliflow subtle`")

_ROLE_FROM_KIND = {
    "edge": PERSON_MODEL,
    "paper": PERSON_MODEL,
    "detector": DETECTOR,
    "smore": SUBTLE_MODEL,
}


def role_of(kind: object) -> Role:
    """An unknown kind counts as a person model, so that the pipeline can ask for an upgrade."""
    return _ROLE_FROM_KIND.get(str(kind), PERSON_MODEL)
