"""Stereo frames from one side-by-side camera, or from two cameras paired by timestamp."""

import math
from collections.abc import Iterator

from edge_avloc.capture.camera import RING_S, LiveCamera, Shot
from edge_avloc.capture.camera_command import CommandCamera
from edge_avloc.capture.camera_v4l2 import V4l2Camera
from edge_avloc.capture.device import LOST_S, DeviceError
from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Size, load_calibration
from edge_avloc.rig.settings import Camera, Rig
from edge_avloc.windows.window import Frame

DEFAULT_SIZE = (640, 480)
Exposure = tuple[Shot, ...]  # one side by side, or left and right


class LiveStereo:
    def __init__(self, rig: Rig, settings: Camera) -> None:
        width, height = settings.size or _calibrated_size(rig) or DEFAULT_SIZE
        sides = ("left", "right") if len(settings.sources) == 2 else ("stereo",)
        size = (2 * width // len(sides), height)
        self.cameras: list[LiveCamera] = [
            CommandCamera(source, settings, size, side, rig.path.parent)
            if settings.command
            else V4l2Camera(str(rig.path.parent / source), settings, size)
            for source, side in zip(settings.sources, sides)
        ]
        self._period_s = 1 / settings.fps
        self._taken_t = -math.inf  # of the first camera's last shot that went into a frame

    def read(self, end_t: float) -> list[Frame]:
        """The frames that have arrived since the last call and were taken by `end_t`. Never waits."""
        for camera in self.cameras:
            camera.watch(end_t)
        first, *others = (list(camera.shots) for camera in self.cameras)
        fresh = [shot for shot in first if max(self._taken_t, end_t - LOST_S) < shot.t <= end_t]
        exposures = list(pair_shots(fresh, others[0], end_t, self._period_s)) if others else [(s,) for s in fresh]
        if not exposures:
            return []
        self._taken_t = exposures[-1][0].t
        if exposures[-1][0].pixel_format != "MJPG":  # converting costs, and the pipeline uses only the newest
            del exposures[:-1]
        return [_frame(shots) for shots in exposures]

    def lost(self, end_t: float) -> DeviceError | None:
        if end_t - self._taken_t <= LOST_S:
            return None
        newest = [camera.shots[-1] if camera.shots else None for camera in self.cameras]
        for camera, shot in zip(self.cameras, newest):
            if not shot or end_t - shot.t > RING_S:
                return camera.error
        if len({shot.size for shot in newest if shot}) > 1:
            message = "The two cameras give pictures of different sizes. Set `size` to one that both have."
            return DeviceError("camera", "unsuitable", message)
        return self.cameras[0].error


def pair_shots(lefts: list[Shot], rights: list[Shot], end_t: float, period_s: float) -> Iterator[Exposure]:
    """Each left shot with the right one nearest in time, once no nearer one can come."""
    for left in lefts if rights else ():
        right = min(rights, key=lambda shot: abs(shot.t - left.t))
        skew_s = abs(right.t - left.t)
        if right.t > end_t or (skew_s > period_s / 2 and rights[-1].t < left.t):
            return
        if left.size == right.size:
            yield left, right


def _frame(shots: Exposure) -> Frame:
    t, (width, height) = shots[0].t, shots[0].size
    pictures = tuple(shot.picture() for shot in shots)
    return Frame(t, (width * len(shots) // 2, height), pictures, skew_s=abs(shots[-1].t - t))


def _calibrated_size(rig: Rig) -> Size | None:
    try:
        return load_calibration(rig).size
    except InputError:  # the cameras must run before they can be calibrated; whoever needs the file reports it
        return None
