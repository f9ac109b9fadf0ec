"""The `edge` network: milliFlow's five stages, rebuilt to run in under a millisecond.

1. Local features: a point MLP, then attention over each point's neighbours.
2. Global pooling: max and mean.
3. Matching: attention from the points of frame t to those of frame t + 1.
4. Recurrent state: a GRU, which yields the joints, their velocities and the activity.
5. Bounded regression: a point takes a blend of the joints' velocities plus a term of its own.

Stage 5 mirrors how flow is labelled, and lets every joint teach the network in every frame, even
where the radar saw nothing of that limb.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from milliflow.body.skeleton import BONES, JOINTS, PARTS
from milliflow.inference import features as layout
from milliflow.schema import Strict
from milliflow_training.networks.layers import Neighbours, mlp, pool


class EdgeConfig(Strict):
    kind: Literal["edge"] = "edge"
    points: PositiveInt = 128
    """Slots for one person's points in an exported graph."""
    width: PositiveInt = 64
    summary: PositiveInt = 96
    hidden: PositiveInt = 112


class Cloud(NamedTuple):
    """Encoded frames."""

    features: Tensor
    """(frames, points, width)."""
    xyz: Tensor
    """(frames, points, 3), from the person's origin."""
    mask: Tensor
    """(frames, points)."""


class Body(NamedTuple):
    """What is known of the whole person in each frame."""

    latent: Tensor
    joints: Tensor
    """(frames, 14, 3), from the person's origin."""
    joint_velocity: Tensor
    """(frames, 14, 3), in the room's frame."""
    activity: Tensor
    """(frames, classes): logits."""


class EdgeNetwork(nn.Module):
    """The stages. `Stepper` runs them a frame at a time, and `unroll` over whole clips."""

    anchors_from_joints: Tensor

    def __init__(self, config: EdgeConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        width, summary, joints = config.width, config.summary, len(JOINTS)
        self.embed = mlp(layout.POINT_FEATURES, width // 2, width)
        self.local = Neighbours(width, heads=2, head_width=16)
        self.local_mix = mlp(width + self.local.out_width, width, width)
        self.matching = Neighbours(width, heads=1, head_width=24)
        self.match_mix = mlp(width + self.matching.out_width, width)
        self.summarise = nn.Sequential(
            nn.Linear(4 * width + 10, summary), nn.LayerNorm(summary), nn.ReLU()
        )
        self.gru = nn.GRU(summary, config.hidden, batch_first=True)
        self.reason = mlp(config.hidden + summary, summary)
        self.body_head = nn.Linear(summary, 6 * joints + 6)
        self.activity_head = nn.Linear(config.hidden, max(classes, 1))
        self.point_from_body = nn.Linear(summary, width, bias=False)
        self.point_in = nn.Linear(width + joints + len(BONES), width)
        self.point_out = nn.Sequential(
            nn.ReLU(), mlp(width, width), nn.Linear(width, joints + len(PARTS) + 3)
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.kaiming_normal_(module.weight, a=0.5)
        with torch.no_grad():
            for head in (self.body_head, self.activity_head, self.point_out[-1]):
                head.get_parameter("weight").mul_(0.1)
            # Start the update gates spread from short memory to about three seconds.
            update_bias = self.gru.get_parameter("bias_hh_l0")[config.hidden : 2 * config.hidden]
            update_bias.copy_(torch.linspace(-1, 3.5, config.hidden))
        identity = torch.eye(joints)
        anchors = torch.cat([identity, identity[torch.from_numpy(BONES)].mean(1)])
        self.register_buffer("anchors_from_joints", anchors, persistent=False)

    def encode(self, points: Tensor, mask: Tensor) -> tuple[Cloud, Tensor]:
        """Stages 1 and 2: each frame's points, and its pooled features."""
        points = torch.where(mask[..., None] > 0, points, torch.zeros(()).to(points))
        xyz = points[..., :3]
        embedded = self.embed(2 * points)
        near = self.local(embedded, xyz, embedded, xyz, mask)
        features = embedded + self.local_mix(torch.cat([embedded, near], -1))
        count = (mask.sum(1, keepdim=True) + 1).log() / 2
        return Cloud(features, xyz, mask), torch.cat([pool(features, mask), count], -1)

    def match(self, source: Cloud, target: Cloud, context: Tensor) -> tuple[Tensor, Tensor]:
        """Stage 3: the source points with what follows them, and those pooled."""
        xyz = target.xyz + context[:, None, layout.SHIFT]
        mask = target.mask * context[:, layout.PAIRED, None]
        found = self.matching(source.features, source.xyz, target.features, xyz, mask)
        matched = self.match_mix(torch.cat([source.features, found], -1))
        count = (source.mask.sum(1, keepdim=True) + 1).log() / 2
        return matched, torch.cat([pool(matched, source.mask), count], -1)

    def observation(self, matched: Tensor, target: Tensor, context: Tensor) -> Tensor:
        """The GRU's input, from the pooled outputs of `match` and of the target's `encode`."""
        step, paired = context[:, layout.STEP, None], context[:, layout.PAIRED, None]
        travel = [context[:, layout.SHIFT] / step, context[:, layout.VELOCITY]]
        inputs = [matched, target * paired, (10 * step).log(), paired, *(3 * v for v in travel)]
        summary: Tensor = self.summarise(torch.cat(inputs, -1))
        return summary

    def body(self, hidden: Tensor, observation: Tensor, context: Tensor) -> Body:
        """The heads of stage 4."""
        latent = self.reason(torch.cat([hidden, observation], -1))
        size = 3 * len(JOINTS)
        joints, velocity, gate, travel = self.body_head(latent).split([size, size, 3, 3], -1)
        # The tracker's velocity is right for a walk, but mere noise when only the arms move.
        travel = travel + 2 * torch.sigmoid(gate - 1) * context[:, layout.VELOCITY]
        return Body(
            latent,
            joints.reshape(-1, len(JOINTS), 3) / 2,
            velocity.reshape(-1, len(JOINTS), 3) + travel[:, None],
            self.activity_head(hidden),
        )

    def decode(
        self, matched: Tensor, xyz: Tensor, body: Body, step: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Stage 5: each point's flow and part logits."""
        anchors = self.anchors_from_joints @ body.joints
        squared = (
            (xyz * xyz).sum(-1, keepdim=True)
            + (anchors * anchors).sum(-1)[:, None]
            - xyz @ (2 * anchors).transpose(1, 2)
        )
        closeness = functional.softmax(-20 * squared, -1)
        mixed = self.point_in(torch.cat([matched, 4 * closeness], -1))
        outputs = self.point_out(mixed + self.point_from_body(body.latent)[:, None])
        blend, part, own = outputs.split([len(JOINTS), len(PARTS), 3], -1)
        blend = functional.softmax(blend - 10 * squared[..., : len(JOINTS)], -1)
        velocity = blend @ body.joint_velocity + own / 2
        speed = ((velocity * velocity).sum(-1, keepdim=True) + 1e-9).sqrt()
        # Detached, the bound lets gradients through, so a saturated point still learns.
        bound = (layout.MAX_SPEED_MPS / speed).clamp(max=1).detach()
        return velocity * (bound * step[:, None, None]), part
