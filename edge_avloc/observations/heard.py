"""What hearing tells fusion, and what it is told of the microphones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_avloc.rig.acoustics import MicrophoneArray

MAX_CELLS = 1280  # of one window: ten frames of 128 bands


class Itds(NamedTuple):
    """Time differences between the microphones, with a row for each cell of the spectrogram that was kept."""

    seconds: np.ndarray  # (cells, pairs)
    period_s: np.ndarray
    variance_s2: np.ndarray
    reliability: np.ndarray  # 0 to 1
    band: np.ndarray

    @classmethod
    def zeros(cls, cells: int, pairs: int) -> "Itds":
        return cls(np.zeros((cells, pairs)), np.ones(cells), np.ones(cells), np.ones(cells), np.zeros(cells, np.intp))


@dataclass(frozen=True)
class Speech:
    """The speech gate, for the room as a whole."""

    is_open: bool  # with hysteresis
    highest: float  # probabilities, within the window
    latest: float


@dataclass(frozen=True)
class Wiring:
    """The microphones worth using: for each, its column of `Sound.samples` and its index in the rig's `positions_m`."""

    columns: tuple[int, ...]
    places: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Heard:
    samples: np.ndarray  # (working microphones, time) at 16 kHz, less the playback, from where the last one ended
    speech: Speech
    array: MicrophoneArray | None  # the same object until the wiring changes; None if only one microphone works
    itds: Itds
    robot_cells: np.ndarray | None = None  # which ITDs are the robot's own, while it can be heard
