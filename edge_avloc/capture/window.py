"""What the senses delivered in 120 ms: the pipeline's only input."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import simplejpeg

from edge_avloc.messages import WINDOW_S, Control

MAX_PICTURE_SIZE = (4096, 2160)
RATES_HZ = (8000, 192000)


def samples_per_window(rate_hz: int) -> int:
    return round(rate_hz * WINDOW_S)


@dataclass(frozen=True)
class Frame:
    """One stereo exposure, decoded only when asked for."""

    t: float
    size: tuple[int, int]  # width and height of one camera's picture
    pictures: tuple[np.ndarray, ...]  # one side by side, or one a camera; JPEG bytes (1-D), grey or BGR pixels
    skew_s: float = 0.0  # how far apart two cameras took their pictures

    def colour(self, shrink: int = 1) -> list[np.ndarray] | None:
        """Both cameras' BGR pictures at 1/`shrink` (1, 2, 4 or 8) of their size, or None if they are corrupt."""
        width, height = self.size[0] * 2 // len(self.pictures), self.size[1]
        try:
            decoded = [_decode(picture, width, height, shrink) for picture in self.pictures]
        except ValueError:
            return None
        half = self.size[0] // shrink
        return decoded if len(decoded) == 2 else [decoded[0][:, :half], decoded[0][:, half : 2 * half]]

    def grey(self) -> list[np.ndarray] | None:
        pictures = self.colour()
        return pictures and [cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) for picture in pictures]


def _decode(picture: np.ndarray, width: int, height: int, shrink: int) -> np.ndarray:
    if picture.ndim == 1:
        # Half the time of OpenCV's decoder. Not strict, since many webcams pad their frames with stray bytes.
        rows, columns, *_ = simplejpeg.decode_jpeg_header(picture, strict=False)
        if (rows, columns // 2) != (height, width // 2):
            raise ValueError("a picture of another size")
        least = {"min_width": width // shrink, "min_height": height // shrink}
        return simplejpeg.decode_jpeg(picture, "BGR", fastdct=True, fastupsample=True, strict=False, **least)
    if shrink > 1:
        picture = cv2.resize(picture, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)


@dataclass(frozen=True)
class Sound:
    """`samples_per_window(rate_hz)` float32 samples in [-1, 1], with a column for each microphone of the rig."""

    samples: np.ndarray
    rate_hz: int


@dataclass
class Window:
    end_t: float
    sound: Sound | None = None
    frames: list[Frame] = field(default_factory=list)  # those that arrived during the window, oldest first
    controls: list[Control] = field(default_factory=list)  # likewise; each has its `t`
    end_unix_t: float | None = None
    camera_lost: str | None = None  # why the device delivers nothing
    microphones_lost: str | None = None
    warnings: list[str] = field(default_factory=list)
    overruns: int = 0  # windows dropped since the start
    capture_s: float = 0.0  # CPU time spent on this window before the pipeline got it
