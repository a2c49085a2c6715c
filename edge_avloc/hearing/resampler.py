"""Any sample rate to 16 kHz, a window at a time, with a fixed delay and no DC offset."""

import math

import numpy as np

from edge_avloc.windows.window import samples_per_window

RATE_HZ = 16000
SAMPLES = samples_per_window(RATE_HZ)
DELAY_SAMPLES = 48  # room for the low-pass filter to ring out
ROLL_OFF = 0.12  # the top share of the band, over which that filter falls to zero


class Resampler:
    """Overlap-save: each window is transformed with the end of the one before, and the wrapped edges are dropped."""

    def __init__(self, rate_hz: int, channels: int) -> None:
        self.rate_hz = rate_hz
        count = samples_per_window(rate_hz)
        steps = math.gcd(count, SAMPLES)  # the overlap must be whole at both rates
        overlap_steps = math.ceil(128 * steps / SAMPLES)
        self._block = np.zeros((channels, count + overlap_steps * count // steps), np.float32)
        self._size = SAMPLES + overlap_steps * SAMPLES // steps
        share = np.linspace(0, 1, min(self._size, self._block.shape[1]) // 2 + 1)
        response = np.sin(np.pi / 2 * np.clip((1 - share) / ROLL_OFF, 0, 1)) ** 2
        self._response = (response * self._size / self._block.shape[1]).astype(np.float32)
        self._offset = np.zeros((channels, 1), np.float32)
        self._windows = 0

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(channels, samples at the device's rate) to (channels, SAMPLES)."""
        count = samples.shape[1]
        self._windows += 1
        self._offset += (samples.mean(axis=1, keepdims=True) - self._offset) / min(self._windows, 10)
        self._block[:, :-count] = self._block[:, count:]
        np.subtract(samples, self._offset, out=self._block[:, -count:])
        spectrum = np.fft.rfft(self._block)[:, : len(self._response)] * self._response
        return np.fft.irfft(spectrum, self._size)[:, -SAMPLES - DELAY_SAMPLES : -DELAY_SAMPLES]
