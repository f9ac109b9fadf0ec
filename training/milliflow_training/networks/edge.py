"""The `edge` network: milliFlow's five stages, rebuilt to run in under a millisecond.

1. Local features: a point MLP, then attention over each point's neighbours.
2. Global pooling: max and mean.
3. Matching: attention from the points of frame t to those of frame t + 1.
4. Recurrent state: a GRU, which yields the joints, their velocities, activity, posture, heading
   and falls.
5. Bounded regression: a point takes a blend of the joints' velocities plus a term of its own.

Stage 5 mirrors how flow is labelled, and lets every joint teach the network in every frame, even
where the radar saw nothing of that limb. `...` in a shape stands for the axes of `PointSets`.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from milliflow.body.skeleton import BONES, JOINTS, PARTS
from milliflow.inference import features as layout
from milliflow.results import POSTURES
from milliflow.schema import Strict
from milliflow_training.networks.layers import Neighbours, mlp
from milliflow_training.networks.point_sets import PointSets

POSTURE_CLASSES = POSTURES[:-1]
"""The posture head's classes: all but `unknown`."""


class EdgeConfig(Strict):
    kind: Literal["edge"] = "edge"
    points: PositiveInt = 128
    """Slots for one person's points in an exported graph."""
    width: PositiveInt = 64
    heads: PositiveInt = 2
    head_width: PositiveInt = 16
    """Both are those of the attention in stage 1."""
    summary: PositiveInt = 96
    hidden: PositiveInt = 112
    posture: bool = False
    """Also give posture and heading. The network then reads where the person is from the radar,
    and holds its state while they give no points."""
    fall: bool = False
    """Also give the chance that the person has just fallen."""

    @property
    def context_features(self) -> int:
        return layout.PLACED_CONTEXT_FEATURES if self.posture else layout.CONTEXT_FEATURES


class Body(NamedTuple):
    """What is known of the whole person in each frame."""

    latent: Tensor
    joints: Tensor
    """(frames, 14, 3), from the person's origin."""
    joint_velocity: Tensor
    """(frames, 14, 3), in the room's frame."""
    activity: Tensor
    """(frames, classes): logits."""
    posture: Tensor | None
    """(frames, 5): logits."""
    heading: Tensor | None
    """(frames, 2): the expected cosine and sine, so a short vector is an uncertain heading."""
    fall: Tensor | None
    """(frames, 1): the logit of an impact on the floor in the last 1.5 s."""


class EdgeNetwork(nn.Module):
    """The stages. `Stepper` runs them a frame at a time, and `unroll` over whole clips."""

    anchors_from_joints: Tensor

    def __init__(self, config: EdgeConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        width, summary, joints = config.width, config.summary, len(JOINTS)
        self.embed = mlp(layout.POINT_FEATURES, width // 2, width)
        self.local = Neighbours(width, config.heads, config.head_width)
        self.local_mix = mlp(width + self.local.out_width, width, width)
        self.matching = Neighbours(width, heads=1, head_width=24)
        self.match_mix = mlp(width + self.matching.out_width, width)
        observed = 2 * (2 * width + 1) + config.context_features - 1
        self.summarise = nn.Sequential(
            nn.Linear(observed, summary), nn.LayerNorm(summary), nn.ReLU()
        )
        self.gru = nn.GRU(summary, config.hidden, batch_first=True)
        self.reason = mlp(config.hidden + summary, summary)
        self.body_head = nn.Linear(summary, 6 * joints + 6)
        self.activity_head = nn.Linear(config.hidden, max(classes, 1))
        self.posture_head = nn.Linear(summary, len(POSTURE_CLASSES) + 2) if config.posture else None
        self.fall_head = (
            nn.Sequential(mlp(config.hidden, 32), nn.Linear(32, 1)) if config.fall else None
        )
        self.point_from_body = nn.Linear(summary, width, bias=False)
        self.point_in = nn.Linear(width + joints + len(BONES), width)
        self.point_out = nn.Sequential(
            nn.ReLU(), mlp(width, width), nn.Linear(width, joints + len(PARTS) + 3)
        )
        self._initialise()
        identity = torch.eye(joints)
        anchors = torch.cat([identity, identity[torch.from_numpy(BONES)].mean(1)])
        self.register_buffer("anchors_from_joints", anchors, persistent=False)

    def encode(self, points: Tensor, sets: PointSets) -> tuple[Tensor, Tensor]:
        """Stages 1 and 2: each point's features, and each frame's pooled features."""
        embedded = self.embed(2 * points)
        features = embedded + self.local_mix(self.local(embedded, sets, embedded, sets))
        return features, _pooled(features, sets)

    def match(
        self, source: Tensor, sources: PointSets, target: Tensor, targets: PointSets
    ) -> tuple[Tensor, Tensor]:
        """Stage 3: the source points' features with what follows them, and those pooled.

        `targets` are measured from the source's origin, and are empty for an unpaired frame.
        """
        matched = self.match_mix(self.matching(source, sources, target, targets))
        return matched, _pooled(matched, sources)

    def observation(self, matched: Tensor, target: Tensor, context: Tensor) -> Tensor:
        """The GRU's input, from the pooled outputs of `match` and of the target's `encode`."""
        step, paired = context[:, layout.STEP, None], context[:, layout.PAIRED, None]
        travel = [context[:, layout.SHIFT] / step, context[:, layout.VELOCITY]]
        inputs = [matched, target * paired, (10 * step).log(), paired, *(3 * v for v in travel)]
        if self.config.posture:
            inputs.append(context[:, layout.PLACE])
        summary: Tensor = self.summarise(torch.cat(inputs, -1))
        return summary.float()

    def holds_state(self, sources: PointSets, targets: PointSets) -> Tensor:
        """(frames, 1): where the GRU skips its update, so that no silence is too long for it."""
        return (0.5 if self.config.posture else 0.0) - sources.counts - targets.counts > 0

    def recur(self, observation: Tensor, hidden: Tensor, holds: Tensor) -> Tensor:
        """One step of the GRU. A cell exports as a few products, where a GRU would be a loop."""
        return torch.where(
            holds, hidden, torch.gru_cell(observation, hidden, *self.gru.parameters())
        )

    def body(self, hidden: Tensor, observation: Tensor, context: Tensor) -> Body:
        """The heads of stage 4."""
        latent = self.reason(torch.cat([hidden, observation], -1))
        size = 3 * len(JOINTS)
        joints, velocity, gate, travel = (
            self.body_head(latent).float().split([size, size, 3, 3], -1)
        )
        # The tracker's velocity is right for a walk, but mere noise when only the arms move.
        travel = travel + 2 * torch.sigmoid(gate - 1) * context[:, layout.VELOCITY]
        posture = heading = None
        if self.posture_head is not None:
            posture, heading = (
                self.posture_head(latent).float().split([len(POSTURE_CLASSES), 2], -1)
            )
        return Body(
            latent,
            joints.reshape(-1, len(JOINTS), 3) / 2,
            velocity.reshape(-1, len(JOINTS), 3) + travel[:, None],
            self.activity_head(hidden).float(),
            posture,
            heading,
            None if self.fall_head is None else self.fall_head(hidden).float(),
        )

    def decode(
        self, matched: Tensor, sets: PointSets, body: Body, step: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Stage 5: each point's flow and part logits. `step` is (frames, 1), in seconds."""
        anchors = (self.anchors_from_joints @ body.joints).float().transpose(1, 2)
        # Minus the squared distance to each anchor, up to a constant that the softmaxes ignore.
        nearness = sets.matmul(
            torch.cat([sets.xyz, torch.ones_like(sets.xyz[..., :1])], -1),
            torch.cat([2 * anchors, -1 * (anchors * anchors).sum(1, keepdim=True)], 1),
        )
        closeness = functional.softmax(20 * nearness, -1).to(matched.dtype)
        mixed = self.point_in(torch.cat([matched, 4 * closeness], -1))
        outputs = self.point_out(mixed + sets.spread(self.point_from_body(body.latent))).float()
        blend, part, own = outputs.split([len(JOINTS), len(PARTS), 3], -1)
        blend = sets.softmax(blend + 10 * nearness[..., : len(JOINTS)])
        velocity = sets.matmul(blend, body.joint_velocity) + own / 2
        speed = ((velocity * velocity).sum(-1, keepdim=True) + 1e-9).sqrt()
        # Detached, the bound lets gradients through, so a saturated point still learns.
        bound = (layout.MAX_SPEED_MPS / speed).clamp(max=1).detach()
        return velocity * (bound * sets.spread(step)), part

    @torch.no_grad()
    def _initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.kaiming_normal_(module.weight, a=0.5)
        for head in (self.body_head, self.activity_head, self.posture_head, self.point_out[-1]):
            if head is not None:
                head.get_parameter("weight").mul_(0.1)
        if self.fall_head is not None:
            self.fall_head[-1].get_parameter("bias").fill_(-3)  # Falls are rare.
        # Start the update gates spread from short memory to about three seconds.
        hidden = self.config.hidden
        update_bias = self.gru.get_parameter("bias_hh_l0")[hidden : 2 * hidden]
        update_bias.copy_(torch.linspace(-1, 3.5, hidden))


def _pooled(features: Tensor, sets: PointSets) -> Tensor:
    return torch.cat([sets.pool(features), (sets.counts + 1).log() / 2], -1)
