"""S'More (Liu et al., 2024): telling an object that creeps from one that only seems to."""

from milliflow.subtle.model import SubtleModel, Verdict
from milliflow.subtle.window import Window

__all__ = ["SubtleModel", "Verdict", "Window"]
