"""Simulated people in front of a TI radar, as labelled points."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from milliflow.arrays import Floats
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.motion.body import Build
from milliflow_training.motion.names import Motion
from milliflow_training.motion.tempo import Tempo
from milliflow_training.simulator.recording import SimulatedRecording, build_of, generator
from milliflow_training.simulator.replay import Repertoire
from milliflow_training.simulator.room import MIRRORED, Room
from milliflow_training.simulator.surface import Surface
from milliflow_training.simulator.ti_radar import Echoes, Profile, detect, joined
from milliflow_training.simulator.writing import info_of

POSE_HZ = 60
"""Skeletons are made this often, so that their differences give true Doppler."""

_TREMOR_M = 0.02
_SILENCE = Echoes(np.empty((0, 3)), np.empty(0, complex), np.empty(0))


def sequences_of(
    person: int,
    motions: Iterable[Motion],
    repertoires: Mapping[str | None, Repertoire],
    seconds: float,
) -> Iterator[Sequence]:
    """One person through a radar of their own: each motion, then a clip of each repertoire."""
    profile = Profile.random(generator(person, "profile"))
    for index, motion in enumerate(motions):
        recording = SimulatedRecording.scripted(
            person, [motion], seconds, POSE_HZ, workout=True, repeat=index
        )
        yield _observe(f"person{person}-{index}-{motion}", recording, profile)
    for clip, (activity, repertoire) in enumerate(repertoires.items()):
        recording = SimulatedRecording.replayed(
            person, repertoire, clip, seconds, POSE_HZ, workout=True
        )
        yield _observe(
            f"person{person}-clip{clip}", replace(recording, activities=(activity,)), profile
        )


def body_echoes(
    build: Build, joints: Floats, room: Room, every: int, rng: np.random.Generator
) -> Iterator[Echoes]:
    """A body and its ghosts, for one in `every` of skeletons that come at `POSE_HZ`."""
    surface, beam = Surface(build, joints[0], rng), rng.uniform(0.35, 1.0)
    velocities = np.gradient(joints, axis=0) * POSE_HZ
    for pose, velocity in zip(joints[::every], velocities[::every], strict=True):
        xyz, amplitudes = surface.move(pose)
        moving = surface.velocities(velocity)
        parts = [Echoes(xyz, amplitudes, (moving * xyz).sum(1) / np.linalg.norm(xyz, axis=1))]
        strongest = np.argsort(-np.abs(amplitudes))[:MIRRORED]
        real = Echoes(xyz[strongest], amplitudes[strongest], parts[0].radial_mps[strongest])
        parts += [_ghost(real, moving[strongest], *mirror) for mirror in room.mirrors]
        xyz, amplitudes, radial_mps = joined(parts)
        sine = xyz[:, 2] / np.linalg.norm(xyz, axis=1)
        yield Echoes(xyz, amplitudes * np.exp(-((sine / beam) ** 2)), radial_mps)


def room_echoes(room: Room, frames: int, rng: np.random.Generator) -> Iterator[Echoes]:
    """Furniture, and the floor and ceiling, which a TI board's wide beam sees at its edge."""
    up = np.array([-room.radar_height_m, rng.uniform(1.1, 1.7)])
    edges = np.column_stack([rng.normal(0, 0.05, 2), rng.uniform(0.2, 0.5, 2), up])
    xyz = np.concatenate([room.clutter_xyz, edges])
    amplitudes = np.r_[room.clutter_amplitudes / 2, rng.lognormal(1.0, 0.8, 2)]
    for _ in range(frames):
        yield Echoes(xyz, amplitudes, np.zeros(len(xyz)))


def _ghost(real: Echoes, velocity: Floats, axis: int, at: float, reflection: float) -> Echoes:
    """The echo that goes straight out and comes back by way of a surface."""
    image, mirrored = real.xyz.copy(), velocity.copy()
    image[:, axis], mirrored[:, axis] = 2 * at - image[:, axis], -velocity[:, axis]
    far, near = np.linalg.norm(image, axis=1), np.linalg.norm(real.xyz, axis=1)
    radial_mps = (real.radial_mps + (mirrored * image).sum(1) / far) / 2
    seen_at = image * ((near + far) / 2 / far)[:, None]
    return Echoes(seen_at, reflection * real.amplitudes, radial_mps)


def _observe(name: str, recording: SimulatedRecording, profile: Profile) -> Sequence:
    rng, every = np.random.default_rng(recording.seed), round(POSE_HZ / profile.rate_hz)
    # A script is smoother than any body, and a radar that drops static echoes would show it.
    tempo = Tempo(np.arange(len(recording.joints)) / POSE_HZ, 1.0, rng)
    size_m = rng.uniform(0, _TREMOR_M)
    tremor = np.column_stack([tempo.drift(size_m, 1.5) for _ in range(recording.joints[0].size)])
    recording = replace(recording, joints=recording.joints + tremor.reshape(recording.joints.shape))
    joints = recording.joints[::every]
    body: Iterable[Echoes] = [_SILENCE] * len(joints)
    if np.isfinite(joints).all():
        body = body_echoes(build_of(recording.person), recording.joints, recording.room, every, rng)
    frames = detect(profile, body, room_echoes(recording.room, len(joints), rng), rng)
    info = info_of(name, replace(recording, period_s=1 / profile.rate_hz))
    return Sequence.labelled(info, frames, joints)
