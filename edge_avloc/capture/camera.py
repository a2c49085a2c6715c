"""A live camera. Its thread only fetches bytes: nothing is decoded or converted until the pipeline asks."""

from collections import deque
from typing import NamedTuple

import numpy as np

from edge_avloc.capture.device import STUCK_S, Device, DeviceError, Fault
from edge_avloc.rig.settings import Camera

RING_S = 0.3


class Shot(NamedTuple):
    t: float
    size: tuple[int, int]  # of the whole picture
    picture: np.ndarray


def brightness(raw: np.ndarray, pixel_format: str, size: tuple[int, int]) -> np.ndarray:
    """A view of the luma in an uncompressed picture."""
    width, height = size
    if pixel_format == "YUYV":
        return raw.reshape(height, -1)[:, : 2 * width : 2]
    return raw[: width * height].reshape(height, width)


class LiveCamera(Device):
    """One device or command, asked for pictures of `size`."""

    def __init__(self, name: str, settings: Camera, size: tuple[int, int]) -> None:
        super().__init__("camera", name)
        self.shots: deque[Shot] = deque(maxlen=round(RING_S * settings.fps) + 1)
        self._settings, self._size = settings, size
        self._sample = np.empty(0)
        self._changed_t = 0.0

    def watch(self, now: float) -> None:
        """Called once a window. Has the camera reopened if its picture never changes."""
        if self.shots and not np.array_equal(sample := self.shots[-1].picture[::31], self._sample):
            self._sample, self._changed_t = sample, max(now, self._changed_t)
        elif now - self._changed_t > STUCK_S:
            self._restart()

    def _restart(self) -> None:
        self._reopen.set()

    def _fail(self, fault: Fault, message: str) -> DeviceError:
        return DeviceError("camera", fault, f"{self.name} {message}")
