"""A batch of clips in the packed layout."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from milliflow.arrays import Floats
from milliflow.inference import neighbours
from milliflow_training.networks.paper.config import CLIP_FRAMES
from milliflow_training.networks.paper.layout import Packed, PackedPairs


class Clips:
    """Clips of equal length. Each clip's last frame is only a target.

    Frames go in order of time and then of clip, so the sources are the first rows of the targets.
    """

    def __init__(self, clips: Sequence[Sequence[Floats]], device: torch.device) -> None:
        self.count, self.length = len(clips), len(clips[0]) - 1
        clouds = [clip[time] for time in range(self.length + 1) for clip in clips]
        offsets = np.cumsum([0, *map(len, clouds)])
        frames = self.count * self.length
        own = np.empty((offsets[-1], neighbours.OWN_COLUMNS), np.float32)
        ahead = np.empty((offsets[frames], neighbours.PATCH), np.float32)
        for index, cloud in enumerate(clouds):
            rows = slice(offsets[index], offsets[index + 1])
            neighbours.write_own(own[rows], cloud)
            if index < frames:
                neighbours.write_ahead(ahead[rows], cloud, clouds[index + self.count])
        arrays = (np.concatenate(clouds), np.diff(offsets), own, ahead)
        points, counts, tables, matches = (torch.from_numpy(item).to(device) for item in arrays)
        self.targets = Packed(points, counts, tables)
        self.sources = Packed(points[: len(ahead)], counts[:frames], tables[: len(ahead)])
        first = self.targets.first[self.sources.frame + self.count]
        self.ahead = PackedPairs(matches, first, points, points)

    def recur(self, cell: nn.GRUCell, vectors: Tensor) -> Tensor:
        """Each source frame's state. As in the paper, no gradient passes from frame to frame."""
        states: list[Tensor] = []
        for time, vector in enumerate(vectors.float().split(self.count)):
            states.append(cell(vector, states[-1].detach().float() if time % CLIP_FRAMES else None))
        return torch.cat(states)
