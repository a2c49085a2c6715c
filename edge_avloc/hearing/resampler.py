"""Any sample rate to 16 kHz, a window at a time, with a fixed delay and no DC offset."""

import math

import numpy as np

from edge_avloc.runtime.jit import kernel
from edge_avloc.windows.window import samples_per_window

RATE_HZ = 16000
SAMPLES = samples_per_window(RATE_HZ)
DELAY_SAMPLES = 48  # room for the low-pass filter to ring out
ROLL_OFF = 0.12  # the top share of the band, over which that filter falls to zero
OFFSET_WINDOWS = 10  # over which the DC offset is averaged
LOUDEST = 4.0  # full scale is 1


class Resampler:
    """Overlap-save: each window is transformed with the end of the one before, and the wrapped edges are dropped."""

    def __init__(self, rate_hz: int, channels: int, delay_samples: int = DELAY_SAMPLES) -> None:
        self.rate_hz, self._delay = rate_hz, delay_samples
        count = samples_per_window(rate_hz)
        steps = math.gcd(count, SAMPLES)  # the overlap must be whole at both rates
        overlap_steps = math.ceil(128 * steps / SAMPLES)
        self._block = np.zeros((channels, count + overlap_steps * count // steps), np.float32)
        self._size = SAMPLES + overlap_steps * SAMPLES // steps
        share = np.linspace(0, 1, min(self._size, self._block.shape[1]) // 2 + 1)
        response = np.sin(np.pi / 2 * np.clip((1 - share) / ROLL_OFF, 0, 1)) ** 2
        self._response = (response * self._size / self._block.shape[1]).astype(np.float32)
        self._offsets = np.zeros(channels)
        self._windows = 0

    def __call__(self, samples: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Those `columns` of (samples at the device's rate, any channels), to (channels, SAMPLES)."""
        self._windows += 1
        samples = np.require(samples, np.float32, ("C", "W"))
        _shift_in(samples, columns, 1 / min(self._windows, OFFSET_WINDOWS), self._offsets, self._block)
        block: np.ndarray = self._block
        if self.rate_hz != RATE_HZ:
            block = np.fft.irfft(np.fft.rfft(block)[:, : len(self._response)] * self._response, self._size)
        return block[:, -SAMPLES - self._delay : -self._delay].astype(np.float32)


@kernel
def _shift_in(samples: np.ndarray, columns: np.ndarray, step: float, offsets: np.ndarray, block: np.ndarray) -> None:
    """A sample that is no number, or absurd, would stay in every filter after this."""
    count, kept = len(samples), block.shape[1] - len(samples)
    for m in range(len(columns)):
        row, column, total = block[m], columns[m], np.float32(0)
        for i in range(kept):
            row[i] = row[count + i]
        for i in range(count):
            row[kept + i] = samples[i, column] if abs(samples[i, column]) < LOUDEST else np.float32(0)
        for i in range(count):
            total += row[kept + i]
        offsets[m] += step * (total / count - offsets[m])
        offset = np.float32(offsets[m])
        for i in range(count):
            row[kept + i] -= offset
