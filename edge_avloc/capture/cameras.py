"""Frames from a single or side-by-side camera, or from two cameras paired by timestamp."""

import math
import re
import time
from collections.abc import Iterator

from edge_avloc.capture.camera import RING_S, LiveCamera, Shot
from edge_avloc.capture.camera_command import CommandCamera
from edge_avloc.capture.camera_v4l2 import V4l2Camera
from edge_avloc.capture.device import DeviceError
from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Size, load_calibration
from edge_avloc.rig.settings import Camera, Rig, as_list
from edge_avloc.windows.window import LOST_S, Frame

DEFAULT_SIZE = (640, 480)
FULL_RANGE_PROGRAM = re.compile(r"\b(rpicam|libcamera)-vid\b")  # with `--codec yuv420` it takes JPEG's colour space
Exposure = tuple[Shot, ...]  # one, or left and right


class LiveCameras:
    def __init__(self, rig: Rig, settings: Camera) -> None:
        if settings.kind == "depth":
            raise InputError(
                f"{rig.path}: a depth camera needs its maker's driver, so it cannot be opened here. Push its pictures "
                'to a `Localizer`, or use `edge-avloc ros`. To use its colour picture alone, set kind = "single".'
            )
        width, height = settings.size or _calibrated_size(rig) or DEFAULT_SIZE
        sides = ("left", "right") if len(settings.sources) == 2 else (settings.kind,)
        size = (settings.lenses * width // len(sides), height)
        self.devices: list[LiveCamera] = [
            CommandCamera(source, settings, size, side, rig.path.parent)
            if settings.command
            else V4l2Camera(str(rig.path.parent / source), settings, size)
            for source, side in zip(settings.sources, sides)
        ]
        self._period_s, self._lenses = 1 / settings.fps, settings.lenses
        self._full_range = any(FULL_RANGE_PROGRAM.search(command) for command in as_list(settings.command))
        self._reads_lips = bool(rig.microphones and len(rig.microphones.channels) == 1)
        self._taken_t = -math.inf  # of the first camera's last shot that went into a frame

    def read(self, end_t: float) -> list[Frame]:
        """The frames that have arrived since the last call and were taken by `end_t`. Never waits."""
        for camera in self.devices:
            camera.watch(end_t)
        first, *others = (list(camera.shots) for camera in self.devices)
        fresh = [shot for shot in first if max(self._taken_t, end_t - LOST_S) < shot.t <= end_t]
        exposures = list(pair_shots(fresh, others[0], end_t, self._period_s)) if others else [(s,) for s in fresh]
        if not exposures:
            return []
        self._taken_t = exposures[-1][0].t
        if exposures[-1][0].pixel_format != "MJPG" and not self._reads_lips:
            del exposures[:-1]  # only the newest is used, and the tap and the recorder would convert them all
        return [self._frame(shots) for shots in exposures]

    @property
    def error(self) -> DeviceError:
        """The cause to give when there are no frames."""
        newest = [camera.shots[-1] if camera.shots else None for camera in self.devices]
        for camera, shot in zip(self.devices, newest):
            if not shot or time.monotonic() - shot.t > RING_S:
                return camera.error
        if len({shot.size for shot in newest if shot}) > 1:
            message = "The two cameras give pictures of different sizes. Set `size` to one that both have."
            return DeviceError("camera", "unsuitable", message)
        return self.devices[0].error

    def _frame(self, shots: Exposure) -> Frame:
        t, (width, height) = shots[0].t, shots[0].size
        size, pictures = (width * len(shots) // self._lenses, height), (s.picture(self._full_range) for s in shots)
        return Frame(t, size, tuple(pictures), abs(shots[-1].t - t), self._lenses)


def pair_shots(lefts: list[Shot], rights: list[Shot], end_t: float, period_s: float) -> Iterator[Exposure]:
    """Each left shot with the right one nearest in time, once no nearer one can come."""
    for left in lefts if rights else ():
        right = min(rights, key=lambda shot: abs(shot.t - left.t))
        skew_s = abs(right.t - left.t)
        if right.t > end_t or (skew_s > period_s / 2 and rights[-1].t < left.t):
            return
        if left.size == right.size:
            yield left, right


def _calibrated_size(rig: Rig) -> Size | None:
    try:
        return load_calibration(rig).size
    except InputError:  # the cameras must run before they can be calibrated; whoever needs the file reports it
        return None
