"""What the senses delivered in 120 ms: the pipeline's only input."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge_avloc.messages import WINDOW_S, Control
from edge_avloc.windows.decoding import Picture, decode, decode_depth

MAX_PICTURE_SIZE = (4096, 2160)
RATES_HZ = (8000, 192000)
LOST_S = 0.5  # without data, before health says so

Sense = Literal["camera", "microphones"]


def samples_per_window(rate_hz: int) -> int:
    return round(rate_hz * WINDOW_S)


def is_too_large(size: tuple[int, int]) -> bool:
    """For one camera's picture, upright or on its side."""
    return max(size) > max(MAX_PICTURE_SIZE) or min(size) > min(MAX_PICTURE_SIZE)


def covers(depth_shape: tuple[int, ...], size: tuple[int, int]) -> bool:
    """Whether a depth picture has the aspect ratio of a picture of that size."""
    return math.isclose(depth_shape[1] * size[1], depth_shape[0] * size[0], rel_tol=0.02)


@dataclass(frozen=True)
class Frame:
    """One exposure, decoded only when asked for."""

    t: float
    size: tuple[int, int]  # width and height of one camera's picture
    pictures: tuple[Picture, ...]  # one side by side, or one a camera; JPEG bytes (1-D), grey or BGR pixels
    skew_s: float = 0.0  # how far apart two cameras took their pictures
    cameras: int = 2
    depth: Picture | None = None  # aligned to the picture: PNG bytes (1-D), or uint16 millimetres

    @property
    def nbytes(self) -> int:
        return sum(picture.nbytes for picture in self.pictures) + (0 if self.depth is None else self.depth.nbytes)

    def colour(self, shrink: int = 1) -> list[np.ndarray] | None:
        """Each camera's BGR picture at 1/`shrink` (1, 2, 4 or 8) of its size, or None if one is corrupt."""
        return self._decode(shrink, colour=True)

    def grey(self, shrink: int = 1) -> list[np.ndarray] | None:
        """Likewise in grey."""
        return self._decode(shrink, colour=False)

    def depth_mm(self) -> np.ndarray | None:
        """Along the optical axis, 0 where unknown. It covers the picture, but may be of another size."""
        return None if self.depth is None else decode_depth(self.depth)

    def _decode(self, shrink: int, colour: bool) -> list[np.ndarray] | None:
        size, half = (self.size[0] * self.cameras // len(self.pictures), self.size[1]), self.size[0] // shrink
        try:
            decoded = [decode(picture, size, shrink, colour) for picture in self.pictures]
        except ValueError:
            return None
        return decoded if len(decoded) == self.cameras else [decoded[0][:, :half], decoded[0][:, half : 2 * half]]


@dataclass(frozen=True)
class Sound:
    """`samples_per_window(rate_hz)` float32 samples in [-1, 1], with a column for each microphone of the rig."""

    samples: np.ndarray
    rate_hz: int
    playback: np.ndarray | None = None  # what the loudspeaker was sent meanwhile, if the rig has that channel


@dataclass
class Window:
    end_t: float
    sound: Sound | None = None
    frames: list[Frame] = field(default_factory=list)  # those that arrived during the window, oldest first
    controls: list[Control] = field(default_factory=list)  # likewise; each has its `t`
    end_unix_t: float | None = None
    missed_sound: list[Sound] = field(default_factory=list)  # of the windows dropped just before this one, in order
    camera_lost: str | None = None  # why the device delivers nothing
    microphones_lost: str | None = None
    sound_fault: str | None = None  # what is wrong with the sound's delivery, though it arrives
    warnings: list[str] = field(default_factory=list)
    overruns: int = 0  # windows dropped since the start
    capture_s: float = 0.0  # CPU time spent on this window before the pipeline got it
