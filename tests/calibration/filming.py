"""RealSense recordings made through the SDK's software device, and pictures to put in them."""

import time
from functools import cache

import numpy as np
import pyrealsense2 as rs
import skimage.data
from PIL import Image, ImageDraw

from milliflow.body.skeleton import JOINTS
from milliflow_training.simulator import skin

WIDTH, HEIGHT, FOCAL = 640, 480, 385.0
WALL_MM = 6000
START_MS = 5000
D455_LENS = (-0.056, 0.066, -0.0005, 0.0007, -0.021)

_SKIN, _SHIRT, _TROUSERS = (222, 172, 140), (190, 60, 40), (40, 55, 105)
_CLOTHES = [_SKIN] + 2 * [_SHIRT, _SHIRT, _SHIRT, _SKIN, _TROUSERS, _TROUSERS]


def intrinsics(lens=None):
    found = rs.intrinsics()
    found.width, found.height, found.fx, found.fy = WIDTH, HEIGHT, FOCAL, FOCAL
    found.ppx, found.ppy = WIDTH / 2, HEIGHT / 2
    found.model = rs.distortion.inverse_brown_conrady if lens else rs.distortion.none
    found.coeffs = list(lens or [0] * 5)
    return found


def record(path, shots, rate_hz=10, *, lens=None, baseline_m=0.0, bgr=False):
    """Each shot is (RGB, depth in millimetres). Either may be None, for a frame that is lost."""
    device = rs.software_device()
    sensors, profiles = [device.add_sensor(name) for name in ("Colour", "Depth")], []
    kinds = (
        (rs.stream.color, rs.format.bgr8 if bgr else rs.format.rgb8, 3, lens),
        (rs.stream.depth, rs.format.z16, 2, None),
    )
    for uid, (sensor, kind) in enumerate(zip(sensors, kinds, strict=True)):
        stream = rs.video_stream()
        stream.type, stream.fmt, stream.bpp, stream.intrinsics = *kind[:3], intrinsics(kind[3])
        stream.width, stream.height, stream.fps, stream.uid = WIDTH, HEIGHT, rate_hz, uid
        profiles.append(sensor.add_video_stream(stream, True))
    sensors[1].add_read_only_option(rs.option.depth_units, 0.001)
    sensors[1].add_read_only_option(rs.option.stereo_baseline, 95.0)
    apart = rs.extrinsics()
    apart.rotation, apart.translation = np.eye(3).ravel().tolist(), [baseline_m, 0, 0]
    profiles[1].register_extrinsics_to(profiles[0], apart)
    # Older SDKs write only .bag, and newer ones only .db3.
    try:
        recorder = rs.recorder(str(path := path.with_suffix(".db3")), device)
    except RuntimeError:
        recorder = rs.recorder(str(path := path.with_suffix(".bag")), device)
    for sensor, profile in zip(sensors, profiles, strict=True):
        sensor.open(profile)
        sensor.start(lambda frame: None)
    alive = []
    for number, (colour, depth) in enumerate(shots):
        images = (colour[..., ::-1] if bgr else colour, depth)
        for sensor, profile, kind, image in zip(sensors, profiles, kinds, images, strict=True):
            if image is None:
                continue
            alive.append(np.ascontiguousarray(image))
            frame = rs.software_video_frame()
            frame.pixels, frame.bpp, frame.stride = alive[-1], kind[2], kind[2] * WIDTH
            frame.timestamp, frame.frame_number = START_MS + 1000 * number / rate_hz, number + 1
            frame.domain, frame.depth_units = rs.timestamp_domain.hardware_clock, 0.001
            frame.profile = profile.as_video_stream_profile()
            sensor.on_video_frame(frame)
        time.sleep(0.02)
    time.sleep(0.3)
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    del recorder
    return path


def empty_room():
    return np.full((HEIGHT, WIDTH, 3), 170, np.uint8), np.full((HEIGHT, WIDTH), WALL_MM, np.uint16)


@cache
def _astronaut():
    return Image.fromarray(skimage.data.astronaut())


def photographs(*places, size=300, depth_mm=2000):
    """NASA's portrait of Eileen Collins, on a board whose top left is at each of `places`."""
    colour, depth = empty_room()
    for left, top in places:
        colour[top : top + size, left : left + size] = _astronaut().resize((size, size))
        depth[top : top + size, left : left + size] = depth_mm
    return colour, depth


def project(xyz):
    """From x right, y forward and z up."""
    return (WIDTH / 2, HEIGHT / 2) + FOCAL * xyz[..., [0, 2]] * (1, -1) / xyz[..., [1]]


def mannequin(joints):
    """The simulator's body in clothes, with the portrait's face: enough for the real networks."""
    colour, depth = empty_room()
    images = Image.fromarray(colour), Image.fromarray(depth.astype(np.int32))
    pens = [ImageDraw.Draw(image) for image in images]
    ends = skin.CAPSULE_BLENDS @ joints
    balls = np.linspace(ends[:, 0], ends[:, 1], 12).reshape(-1, 3)
    radii, pixels = np.tile(skin.CAPSULE_RADII_M, 12), project(balls)
    skin_m = balls[:, 1] - radii
    for ball in np.argsort(-skin_m):
        reach = FOCAL * radii[ball] / balls[ball, 1]
        box = [*(pixels[ball] - reach), *(pixels[ball] + reach)]
        shade = 1 - 0.8 * np.clip(skin_m[ball] - skin_m.min(), 0, 0.5)
        pens[0].ellipse(box, tuple(round(shade * c) for c in _CLOTHES[ball % len(_CLOTHES)]))
        pens[1].ellipse(box, round(1000 * skin_m[ball]))
    head = joints[JOINTS.index("head")]
    size = round(FOCAL * 0.26 / head[1])
    mask = Image.new("L", (size, size))
    ImageDraw.Draw(mask).ellipse((0.12 * size, 0, 0.88 * size, size), 255)
    face = _astronaut().crop((150, 35, 300, 185)).resize((size, size))
    images[0].paste(face, tuple((project(head) - size / 2).round().astype(int).tolist()), mask)
    return np.array(images[0]), np.array(images[1]).astype(np.uint16)
