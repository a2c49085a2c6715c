"""A live camera. Its thread only fetches bytes: it decodes and converts nothing."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from edge_avloc.capture.device import STUCK_S, Device, DeviceError, Fault
from edge_avloc.rig.settings import Camera
from edge_avloc.windows.decoding import LazyPicture, Picture

RING_S = 0.3
BYTES_PER_PIXEL = {"GREY": 1.0, "I420": 1.5, "NV12": 1.5, "YUYV": 2.0}
YUV_TO_BGR = {"I420": cv2.COLOR_YUV2BGR_I420, "NV12": cv2.COLOR_YUV2BGR_NV12, "YUYV": cv2.COLOR_YUV2BGR_YUYV}


class Shot(NamedTuple):
    """What one camera delivered, untouched."""

    t: float
    size: tuple[int, int]  # of the whole picture
    pixel_format: str
    data: np.ndarray

    def picture(self, full_range: bool = False) -> Picture:
        """As a frame holds it. YUV runs from 16 to 235, unless it is of `full_range`."""
        width, height = self.size
        if self.pixel_format == "MJPG":
            return self.data
        if self.pixel_format == "GREY":
            return self.data.reshape(height, width)
        return LazyPicture((height, width, 3), lambda colour: self._from_yuv(colour, full_range))

    def _from_yuv(self, colour: bool, full_range: bool) -> np.ndarray:
        width, height = self.size
        is_packed = self.pixel_format == "YUYV"
        yuv = self.data.reshape(height, width, 2) if is_packed else self.data.reshape(-1, width)
        luma, chroma = (np.s_[..., 0], np.s_[..., 1]) if is_packed else (np.s_[:height], np.s_[height:])
        if not colour:
            return yuv[luma] if full_range else cv2.addWeighted(yuv[luma], 255 / 219, yuv[luma], 0, -16 * 255 / 219)
        if full_range:  # OpenCV converts only the limited one
            yuv = yuv.copy()
            yuv[luma] = cv2.convertScaleAbs(yuv[luma], alpha=219 / 255, beta=16)
            yuv[chroma] = cv2.convertScaleAbs(yuv[chroma], alpha=224 / 255, beta=128 * (1 - 224 / 255))
        return cv2.cvtColor(yuv, YUV_TO_BGR[self.pixel_format])


def frame_bytes(pixel_format: str, size: tuple[int, int]) -> int:
    return round(size[0] * size[1] * BYTES_PER_PIXEL[pixel_format])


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
        if self.shots and not np.array_equal(sample := self.shots[-1].data[::97], self._sample):
            self._sample, self._changed_t = sample, max(now, self._changed_t)
        elif now - self._changed_t > STUCK_S:
            self._restart()

    def _restart(self) -> None:
        self._reopen.set()

    def _fail(self, fault: Fault, message: str) -> DeviceError:
        return DeviceError("camera", fault, f"{self.name} {message}")
