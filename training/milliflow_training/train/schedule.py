"""The learning-rate schedule that training tasks share."""


def trapezoid(step: int, start: int, stop: int, *, warm_up: float, decay: float) -> float:
    """The learning rate's factor: a linear warm-up, a constant 1, then a linear decay to 0.

    The steps run from `start + 1` to `stop`. `warm_up` and `decay` are shares of them.
    """
    done = (step - start - 0.5) / (stop - start)
    return min(done / warm_up, 1.0, (1 - done) / decay)
