"""The detector: for each floor cell, whether it lies on a person, and where their centre is."""

from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from milliflow.schema import Strict
from milliflow.tracking import cells, votes
from milliflow_training.networks.stepper import Stepper

_ANY = 1e3
# Each neighbourhood is a Gaussian with these deviations in a cell's geometry: x and y, z, range,
# Doppler, and bearing. They are fixed, so that they are computed once and need no gradient.
_NEIGHBOURHOODS = (
    (0.24, _ANY, _ANY, _ANY, _ANY),  # Part of one body.
    (0.7, _ANY, 0.16, _ANY, _ANY),  # One of two people, one behind the other.
    (0.6, _ANY, _ANY, 1.0, _ANY),  # A whole body, with its limbs.
    (_ANY, _ANY, 0.22, 0.35, _ANY),  # The same echo at a wrong angle.
    (_ANY, _ANY, 1.5, _ANY, 0.25),  # Whatever is in front or behind: shadows and ghosts.
    (3.0, _ANY, _ANY, 0.8, _ANY),  # Anything that moves in step, as a ghost's source does.
)
_POOLED = (cells.X, cells.Y, cells.Z, cells.RADIAL_MPS)


class DetectorConfig(Strict):
    kind: Literal["detector"] = "detector"
    cells: PositiveInt = 64
    width: PositiveInt = 40
    hidden: PositiveInt = 64
    blocks: PositiveInt = 3
    message: PositiveInt = 6
    """How many features a cell passes on in each neighbourhood."""


class CellOutputs(NamedTuple):
    """Each is (columns, batch, cells). `milliflow.tracking.votes` says what they mean."""

    on_body_logit: Tensor
    share_logit: Tensor
    offset: Tensor
    velocity: Tensor
    deviation: Tensor


class _Layout(NamedTuple):
    """Where a frame's cells are. Features come first and cells last, here and in every layer,
    so that each operation runs along whole rows."""

    kernels: Tensor
    """(batch, neighbourhoods, cells, cells)."""
    place: Tensor
    """(batch, neighbourhoods, 5, cells): the columns `_POOLED`, and then ones."""
    origin: Tensor
    """(batch, 1, message + 4, cells): zeros, and then the columns `_POOLED`."""
    own_x: Tensor
    own_y: Tensor
    """Each (batch, 1, 2, cells): the room's x or y in a cell's own axes, away and then left."""
    mask: Tensor
    """(1, batch * cells)."""
    ones: Tensor
    """(cells,)."""


class _Dense(nn.Linear):
    """A linear layer for (features, cells)."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight, input)


class _Block(nn.Module):
    """Reads the gated mean features, mean offset and density of each neighbourhood."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        count, self.message = len(_NEIGHBOURHOODS), config.message
        self.send = _Dense(config.width, count * config.message)
        self.gate = _Dense(config.width, count)
        pooled = count * (config.message + len(_POOLED) + 1)
        self.receive = _Dense(config.width + pooled, config.hidden)
        self.scene = _Dense(config.width, config.hidden)
        self.out = _Dense(config.hidden, config.width)

    def forward(self, state: Tensor, layout: _Layout) -> Tensor:
        batch, count, slots = layout.kernels.shape[:3]
        gate = (torch.sigmoid(self.gate(state)) * layout.mask).reshape(count, 1, batch, slots)
        sent = self.send(state).reshape(count, -1, batch, slots)
        # Positions need single precision, whatever the dense layers use.
        with torch.autocast(state.device.type, enabled=False):
            gate, sent = gate.permute(2, 0, 1, 3), sent.permute(2, 0, 1, 3)
            summed = (torch.cat([sent, layout.place], 2) * gate) @ layout.kernels
            sums, density = summed.split([self.message + len(_POOLED), 1], 2)
            padded = density + 0.05
            means = (sums - density * layout.origin) / padded
            features, dx, dy, others = means.split([self.message, 1, 1, 2], 2)
            # Offsets are turned into the cell's own axes, so that the room's axes play no part.
            offsets = dx * layout.own_x + dy * layout.own_y
            pooled = torch.cat([features, offsets, others, torch.sqrt(padded)], 2)
        pooled = pooled.to(state.dtype).permute(1, 2, 0, 3).reshape(-1, batch * slots)
        present = functional.relu(state) * layout.mask.to(state.dtype)
        # Spread over the cells first. A product with one column would round differently in a
        # batch, and a file's results would then depend on whether it was read in blocks.
        scene = present.reshape(-1, batch, slots).amax(2, keepdim=True) * layout.ones
        hidden = self.receive(torch.cat([state, pooled])) + self.scene(scene.flatten(1))
        update: Tensor = self.out(functional.relu(hidden))
        return state + update


class DetectorNetwork(nn.Module):
    exponents: Tensor

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.config = config
        self.embed = nn.Sequential(
            _Dense(cells.FEATURES, config.hidden), nn.ReLU(), _Dense(config.hidden, config.width)
        )
        self.blocks = nn.ModuleList(_Block(config) for _ in range(config.blocks))
        self.head = _Dense(config.width, votes.OUTPUT_COLUMNS)
        deviations = torch.tensor(_NEIGHBOURHOODS)[:, [0, 0, 1, 2, 3, 4, 4]]
        self.register_buffer("exponents", -0.5 / deviations**2, persistent=False)

    def forward(self, features: Tensor, geometry: Tensor, mask: Tensor) -> CellOutputs:
        """The inputs are those of `milliflow.tracking.cells.CellInputs`, with a batch axis."""
        layout = self._layout(geometry, mask)
        state = self.embed(features.flatten(0, 1).T)
        for block in self.blocks:
            state = block(state, layout)
        with torch.autocast(state.device.type, enabled=False):
            columns = self.head(state.float()).reshape(-1, *mask.shape)
        on_body, share, offset, velocity, deviation = columns.split([1, 1, 2, 2, 1])
        return CellOutputs(
            on_body, share - 2, offset, velocity, 0.03 + torch.sigmoid(deviation - 1)
        )

    def _layout(self, geometry: Tensor, mask: Tensor) -> _Layout:
        batch, slots = mask.shape
        columns = geometry.transpose(1, 2).contiguous()
        with torch.autocast(mask.device.type, enabled=False):
            gaps = (columns.unsqueeze(-1) - columns.unsqueeze(-2)).flatten(2)
            # The floor keeps the exponential out of the slow, denormal range.
            kernels = (self.exponents @ gaps.mul_(gaps)).clamp_(min=-20).exp_()
        rows = columns.unsqueeze(1).split(1, 2)
        pooled, (x, y) = [rows[n] for n in _POOLED], (rows[cells.BEARING_X], rows[cells.BEARING_Y])
        place = torch.cat([*pooled, mask.new_ones(batch, 1, 1, slots)], 2)
        return _Layout(
            kernels.reshape(batch, -1, slots, slots),
            torch.cat([place] * len(_NEIGHBOURHOODS), 1),
            torch.cat([mask.new_zeros(batch, 1, self.config.message, slots), *pooled], 2),
            torch.cat([x, -1 * y], 2),
            torch.cat([y, x], 2),
            mask.reshape(1, -1),
            mask.new_ones(slots),
        )


class DetectorStepper(Stepper):
    """The exported form. It has no state, as the cells hold the memory."""

    def __init__(self, network: DetectorNetwork, slots: int | None = None) -> None:
        super().__init__()
        self.network, slots = network, slots or network.config.cells
        self.input_shapes = {
            "features": (slots, cells.FEATURES),
            "geometry": (slots, cells.GEOMETRY_COLUMNS),
            "mask": (slots,),
        }
        self.state_shapes, self.output_names = {}, ("votes",)

    def forward(self, features: Tensor, geometry: Tensor, mask: Tensor) -> tuple[Tensor]:
        on_body, share, *others = self.network(features, geometry, mask)
        columns = torch.cat([on_body.sigmoid(), share.sigmoid(), *others]) * mask
        return (columns.permute(1, 2, 0),)
