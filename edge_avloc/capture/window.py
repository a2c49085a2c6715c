"""What the senses delivered in 120 ms: the pipeline's only input."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from edge_avloc.messages import WINDOW_S, Control

MAX_PICTURE_SIZE = (4096, 2160)
RATES_HZ = (8000, 192000)
GREY_DECODERS = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


def samples_per_window(rate_hz: int) -> int:
    return round(rate_hz * WINDOW_S)


@dataclass(frozen=True)
class Frame:
    """One stereo exposure, decoded only when asked for."""

    t: float
    size: tuple[int, int]  # width and height of one camera's picture
    pictures: tuple[np.ndarray, ...]  # one side by side, or one a camera; JPEG bytes (1-D), grey or BGR pixels
    skew_s: float = 0.0  # how far apart two cameras took their pictures

    def grey(self, shrink: int = 1) -> list[np.ndarray] | None:
        """Both cameras' pictures at 1/`shrink` (1, 2, 4 or 8) of their size, or None if they are corrupt."""
        decoded = [_grey(picture, shrink) for picture in self.pictures]
        whole = [picture for picture in decoded if picture is not None]
        if len(whole) < len(decoded):
            return None
        half = whole[0].shape[1] // 2
        return whole if len(whole) == 2 else [whole[0][:, :half], whole[0][:, half : 2 * half]]


def _grey(picture: np.ndarray, shrink: int) -> np.ndarray | None:
    if picture.ndim == 1:
        return cv2.imdecode(picture, GREY_DECODERS[shrink]) if picture.size else None
    if picture.ndim == 3:
        picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    if shrink == 1:
        return picture
    return cv2.resize(picture, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)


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
