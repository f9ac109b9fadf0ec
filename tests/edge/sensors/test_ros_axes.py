import numpy as np
import pytest

from milliflow import Frame
from milliflow.sensors.ros_axes import to_our_axes


@pytest.mark.parametrize(
    ("points", "first"),
    [
        ([[2, 0.5, 1], [2, -0.5, 1]], [-0.5, 2, 1]),
        ([[0.5, 2, 1], [-0.5, 2, 1]], [0.5, 2, 1]),
        ([[1, 2, 1], [1.2, 2, 1]], [-2, 1, 1]),
        ([[0.25, 2, 1], [0.5, 2, 1]], [0.25, 2, 1]),
        ([[2, 1, 1], [-2, -1, 1]], [-1, 2, 1]),
    ],
    ids=["ROS", "TI", "ROS, to the left", "TI, to the right", "all around"],
)
def test_the_forward_axis_is_the_one_that_is_never_negative(points, first):
    frames = [Frame(0, np.empty((0, 3))), Frame(0.1, points)]
    assert list(to_our_axes(iter(frames), "bag"))[1].xyz[0].tolist() == first
