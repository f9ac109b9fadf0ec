"""The learning-rate schedule and the weight average that training tasks share."""

from torch import nn


def trapezoid(done: float, *, warm_up: float, decay: float) -> float:
    """The learning rate's factor: a linear warm-up, a constant 1, then a linear decay to 0.

    All three arguments are shares of the run.
    """
    return min(done / warm_up, 1.0, (1 - done) / decay)


def update_average(average: nn.Module, network: nn.Module, step: int, min_weight: float) -> None:
    """Move an exponential moving average towards `network`, faster early in the run."""
    for mean, now in zip(average.parameters(), network.parameters(), strict=True):
        mean.lerp_(now, max(min_weight, 10 / (step + 9)))
