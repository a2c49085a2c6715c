"""What hearing tells fusion, and what it is told of the microphones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_avloc.rig.acoustics import MicrophoneArray

LAG_S = 0.073  # from the middle of what a window's spectra cover to the window's end
FRAMES = 10  # of the spectrogram, in one window
MAX_CELLS = FRAMES * 128


class Itds(NamedTuple):
    """Time differences between the microphones, with a row for each cell of the spectrogram that was kept."""

    seconds: np.ndarray  # (cells, pairs)
    period_s: np.ndarray
    variance_s2: np.ndarray
    reliability: np.ndarray  # 0 to 1: high if the cell is surely a voice, heard directly
    band: np.ndarray  # from 190 Hz, in steps of 62 Hz
    frame: np.ndarray  # of the window, in rising order

    @classmethod
    def zeros(cls, cells: int, pairs: int) -> "Itds":
        return cls(np.zeros((cells, pairs)), *np.ones((3, cells)), *np.zeros((2, cells), np.intp))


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
    robot_playing: bool = False  # whether the playback channel is sounding
    robot_uncancelled: bool = False  # whether the robot is said to speak, with no playback to cancel that by
    is_skipped: bool = False  # whether `itds` is empty only to save work, while nobody talks
