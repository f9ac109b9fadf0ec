"""S'More (Liu et al., 2024): telling an object's small real motion from sampling artefacts."""

from milliflow.subtle.model import SubtleModel, Verdict
from milliflow.subtle.window import Window

__all__ = ["SubtleModel", "Verdict", "Window"]
