"""A RealSense, live or recorded, as colour images with aligned depth."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Floats
from milliflow.errors import InputError, MilliflowError

try:
    import pyrealsense2 as rs
except ModuleNotFoundError:
    raise
except ImportError as error:
    raise InputError(
        f"pyrealsense2 cannot be loaded: {error}. On Debian or Ubuntu: apt install libusb-1.0-0"
    ) from None

logger = logging.getLogger(__name__)

MODE = (640, 480, 30)
"""Width, height and rate: a mode that every D400 offers for both streams."""
SILENCE_S = 5.0

_POLL_MS = 200
_STOP_S = 3.0
_PAIRED_S = 0.02


@dataclass(frozen=True, eq=False)
class RgbdFrame:
    """One colour image and the depth that goes with it."""

    arrived_s: float
    """On `time.monotonic`."""
    camera_s: float
    """On the camera's own clock."""
    number: int
    colour: NDArray[np.uint8]
    """(height, width, 3), as RGB."""
    depth_m: Floats
    """(height, width), along the optical axis. NaN is a hole."""
    intrinsics: Any
    paired: bool
    """Whether the depth is new and of the same moment. If not, only still objects are right."""

    def deproject(self, pixels: Floats, depth_m: Floats) -> Floats:
        """(n, 3) as x right, y forward and z up, through the lens's own distortion model."""
        optical = [
            rs.rs2_deproject_pixel_to_point(self.intrinsics, pixel, depth)
            for pixel, depth in zip(pixels.tolist(), depth_m.tolist(), strict=True)
        ]
        return np.asarray(np.reshape(optical, (-1, 3))[:, [0, 2, 1]] * (1, 1, -1))


class Camera:
    """`name` is a `.bag` or `.db3` file, a serial number, or None for the only camera."""

    def __init__(self, name: str | None) -> None:
        self.repeated = self.unpaired = self.dropped = 0
        """Counts of colour images that were duplicates, had no simultaneous depth, or were lost."""
        self._colour_number: int | None = None
        self._depth_number: int | None = None
        self.live = name is None or (name.isdigit() and not Path(name).exists())
        config = _live_config(name) if self.live else _file_config(Path(str(name)))
        self._pipeline, self._align = rs.pipeline(), rs.align(rs.stream.color)
        try:
            self._playback = None if self.live else _paused_playback(config, self._pipeline)
            device = self._pipeline.start(config).get_device()
        except RuntimeError as error:
            raise InputError(
                f"the camera will not start: {error}. Close other programs that use it, and plug "
                "it into a USB 3 port"
                if self.live
                else f"{name} is not a RealSense recording with colour and depth: {error}"
            ) from None
        if self._playback is not None:
            self._playback.resume()
        known = device.supports(rs.camera_info.serial_number)
        self.serial: str | None = device.get_info(rs.camera_info.serial_number) if known else None

    def __iter__(self) -> Iterator[RgbdFrame | None]:
        """None means that nothing new has come for a moment."""
        last_frame_s = time.monotonic()
        # The SDK may give a colour image with old depth first, and then again with its own.
        held: tuple[Any, float] | None = None
        while True:
            try:
                received, frames = self._pipeline.try_wait_for_frames(_POLL_MS)
            except RuntimeError as error:
                raise MilliflowError(f"the camera failed: {error}. Plug it in again") from None
            now_s, ended = time.monotonic(), not received and self._has_ended()
            complete = received and frames.get_color_frame() and frames.get_depth_frame()
            number = frames.get_color_frame().frame_number if complete else None
            images = []
            if held and (ended or (complete and number != held[0].get_color_frame().frame_number)):
                images.append(self._rgbd_frame(*held, paired=False))
                held = None
            if complete and number == self._colour_number:
                self.repeated += 1
            elif complete and self._is_paired(frames):
                images.append(self._rgbd_frame(frames, now_s, paired=True))
                held = None
            elif complete:
                held = frames, now_s
            if images:
                yield from images
                last_frame_s = time.monotonic()
            if ended:
                return
            if now_s - last_frame_s > SILENCE_S:
                remedy = "Plug it in again" if self.live else "Its recording may be damaged"
                raise MilliflowError(f"the camera gave no new frame for {SILENCE_S:g} s. {remedy}")
            if not images:
                yield None

    def close(self) -> None:
        """Bounded in time, because stopping a hung camera can hang too."""

        def stop() -> None:
            with suppress(RuntimeError):
                self._pipeline.stop()

        thread = threading.Thread(target=stop, name="camera", daemon=True)
        thread.start()
        thread.join(_STOP_S)

    def _has_ended(self) -> bool:
        playback = self._playback
        return playback is not None and playback.current_status() == rs.playback_status.stopped

    def _is_paired(self, frames: Any) -> bool:
        colour, depth = frames.get_color_frame(), frames.get_depth_frame()
        comparable = colour.frame_timestamp_domain == depth.frame_timestamp_domain
        limit_s = max(_PAIRED_S, 0.6 / max(colour.profile.fps(), 1))
        near = not comparable or abs(colour.timestamp - depth.timestamp) / 1000 <= limit_s
        return bool(near and depth.frame_number != self._depth_number)

    def _rgbd_frame(self, frames: Any, arrived_s: float, *, paired: bool) -> RgbdFrame:
        colour, depth = frames.get_color_frame(), self._align.process(frames).get_depth_frame()
        if self._colour_number is not None:
            self.dropped += max(colour.frame_number - self._colour_number - 1, 0)
        self._colour_number = colour.frame_number
        self.unpaired += not paired
        if paired:
            self._depth_number = frames.get_depth_frame().frame_number
        order = {
            rs.format.rgb8: [0, 1, 2],
            rs.format.rgba8: [0, 1, 2],
            rs.format.bgr8: [2, 1, 0],
            rs.format.bgra8: [2, 1, 0],
        }.get(colour.profile.format())
        if order is None:
            raise InputError(f"the colour is {colour.profile.format()}. Record it as RGB8 or BGR8")
        counts = np.asanyarray(depth.get_data())
        return RgbdFrame(
            arrived_s,
            colour.timestamp / 1000,
            colour.frame_number,
            np.asanyarray(colour.get_data())[..., order],
            np.where(counts > 0, counts * np.float32(depth.get_units()), np.float32("nan")),
            colour.profile.as_video_stream_profile().intrinsics,
            paired,
        )


def _live_config(serial: str | None) -> Any:
    """Starting with no camera would block for 15 s, so look first."""
    try:
        devices = rs.context().query_devices()
        found = [device.get_info(rs.camera_info.serial_number) for device in devices]
    except RuntimeError as error:
        raise InputError(f"cannot list RealSense cameras: {error}. Check its udev rules") from None
    if not found:
        raise InputError(
            "no RealSense camera is connected. Plug one into a USB 3 port, or give a recording "
            "with --camera FILE"
        )
    if serial not in found and (serial is not None or len(found) > 1):
        raise InputError(f"choose a camera with --camera SERIAL, from {', '.join(found)}")
    config, (width, height, rate) = rs.config(), MODE
    config.enable_device(serial or found[0])
    config.enable_stream(rs.stream.depth, width, height, rs.format.z16, rate)
    config.enable_stream(rs.stream.color, width, height, rs.format.rgb8, rate)
    return config


def _paused_playback(config: Any, pipeline: Any) -> Any:
    """Otherwise the SDK plays in real time once one stream starts, and the first images are lost.

    `pipeline.start` goes on with the device that is resolved here.
    """
    playback = config.resolve(pipeline).get_device().as_playback()
    playback.set_real_time(False)
    playback.pause()
    return playback


def _file_config(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path} does not exist. --camera takes a .bag, a .db3 or a serial number")
    config = rs.config()
    config.enable_device_from_file(str(path), False)
    config.enable_stream(rs.stream.depth)
    config.enable_stream(rs.stream.color)
    return config
