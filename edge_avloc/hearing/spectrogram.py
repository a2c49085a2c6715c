"""The one short-time Fourier transform, cut into cells: each a narrow band for a moment.

One voice usually fills such a cell even while others talk. Levels are natural logs of power.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge_avloc.hearing.resampler import RATE_HZ, SAMPLES
from edge_avloc.observations.heard import FRAMES
from edge_avloc.runtime.jit import kernel

FRAME, HOP = 512, SAMPLES // FRAMES  # samples: 32 and 12 ms
BIN_HZ = RATE_HZ / FRAME
FIRST_BIN, CELL_BINS = 6, 2  # from 190 Hz, in steps of 62 Hz
TOP_HZ, USABLE_SHARE = 7000, 0.44  # the second of the device's rate, above which its own filter cuts in
TAPER = np.hanning(FRAME + 1)[:-1].astype(np.float32)

NO_POWER = 1e-16  # far below one bit of 24
SMOOTHING = 0.25  # of the power, a frame
FLOOR_RISE = HOP / RATE_HZ  # a frame: 4 dB a second
STARTING_FRAMES = 6  # in which the floor follows the power up as well as down
STIRRED, STIRRED_CELLS = 8.0, 6  # times the floor, which steady noise hardly reaches; and in how many cells


class Cells(NamedTuple):
    """One window. The arrays are (FRAMES, bands)."""

    spectra: np.ndarray  # (microphones, FRAMES, FRAME) in OpenCV's packing: bin k is at 2k - 1 (real) and 2k
    level: np.ndarray
    floor: np.ndarray  # the level of the steady noise, in its troughs
    is_steady: bool  # whether there is nothing else


class Spectrogram:
    def __init__(self, microphones: int, rate_hz: int) -> None:
        self.bands = int(min(TOP_HZ, USABLE_SHARE * rate_hz) / BIN_HZ - FIRST_BIN) // CELL_BINS
        self._samples = np.zeros((microphones, FRAME - HOP + SAMPLES), np.float32)
        self._frames = np.empty((microphones * FRAMES, FRAME), np.float32)
        self._smoothed, self._floor = np.zeros((2, self.bands), np.float32)
        self._heard_frames = np.zeros(1, np.intp)  # since the start, or since digital silence

    def __call__(self, samples: np.ndarray) -> Cells:
        """Takes (microphones, SAMPLES), which follow the last without a gap."""
        _cut(samples, self._samples, TAPER, self._frames)
        spectra = cv2.dft(self._frames, flags=cv2.DFT_ROWS).reshape(-1, FRAMES, FRAME)
        powers = np.empty((2, FRAMES, self.bands), np.float32)
        stirred = _measure(spectra, self._smoothed, self._floor, self._heard_frames, powers[0], powers[1])
        level, floor = np.log(powers)
        return Cells(spectra, level, floor, stirred < STIRRED_CELLS)


@kernel
def _cut(samples: np.ndarray, recent: np.ndarray, taper: np.ndarray, frames: np.ndarray) -> None:
    for m in range(len(samples)):
        for i in range(FRAME - HOP):
            recent[m, i] = recent[m, SAMPLES + i]
        for i in range(SAMPLES):
            recent[m, FRAME - HOP + i] = samples[m, i]
        for frame in range(FRAMES):
            source, row = recent[m, frame * HOP :], frames[m * FRAMES + frame]
            for i in range(FRAME):
                row[i] = taper[i] * source[i]


@kernel
def _measure(
    spectra: np.ndarray,
    smoothed: np.ndarray,
    floor: np.ndarray,
    heard_frames: np.ndarray,
    powers: np.ndarray,
    floors: np.ndarray,
) -> int:
    """The floor falls at once to the smoothed power, and rises slowly. Returns how many cells stand well above it."""
    bands, stirred = len(floor), 0
    squares = np.empty(2 * CELL_BINS * bands, np.float32)
    for frame in range(FRAMES):
        squares[:] = 0
        for m in range(len(spectra)):
            parts = spectra[m, frame, 2 * FIRST_BIN - 1 :]
            for i in range(len(squares)):
                squares[i] += parts[i] * parts[i]
        total = np.float32(0)
        for band in range(bands):
            power = np.float32(NO_POWER)
            for i in range(2 * CELL_BINS):
                power += squares[2 * CELL_BINS * band + i]
            powers[frame, band] = power
            total += power
        heard_frames[0] = heard_frames[0] + 1 if total > 2 * bands * NO_POWER else 0
        step = np.float32(max(SMOOTHING, 1 / max(heard_frames[0], 1)))
        rise = np.float32(math.exp(FLOOR_RISE) if heard_frames[0] > STARTING_FRAMES else np.inf)
        for band in range(bands):
            smoothed[band] += step * (powers[frame, band] - smoothed[band])
            smoothed[band] = max(smoothed[band], np.float32(NO_POWER))
            floors[frame, band] = floor[band] = min(smoothed[band], rise * max(floor[band], np.float32(NO_POWER)))
            stirred += smoothed[band] > STIRRED * floor[band]
    return stirred
