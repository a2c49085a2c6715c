"""The last second of a sound card's samples, placed on the monotonic clock."""

import math
import threading
from collections import deque

import numpy as np

from edge_avloc.capture.window import samples_per_window

BLOCK_S = 0.02  # a window waits up to this long for its last sample; shorter blocks cost more wake-ups
BLOCKS = 50
TOLERANCE_S = 0.002
SLIP_S = 0.0001  # a window: enough for a card 800 ppm out, too little to make a click
JUMP_S = 0.02


class SoundRing:
    """One thread writes blocks of float32 samples, and another reads windows.

    Time comes from counting samples. A block can arrive late but never early, so the promptest of the last second's
    blocks tells when sample 0 was taken. That moment moves as the card's clock drifts, and the windows follow it by
    repeating or skipping a few samples, the same in every channel.
    """

    def __init__(self, rate_hz: int, channel_count: int) -> None:
        self.rate_hz = rate_hz
        self.block = round(rate_hz * BLOCK_S)
        self.written = 0
        self._samples = np.zeros((BLOCKS * self.block, channel_count), np.float32)
        self._slots = [slot.data.cast("B") for slot in np.split(self._samples, BLOCKS)]
        self._origins_t: deque[float] = deque(maxlen=BLOCKS)
        self._read_end = -math.inf
        self._awaited = math.inf
        self._arrived = threading.Event()

    def write(self, data: bytes, arrival_t: float, after_gap: bool = False) -> None:
        self._slots[self.written // self.block % BLOCKS][:] = data
        self.written += self.block
        origin_t = arrival_t - self.written / self.rate_hz
        if after_gap:  # samples were lost, so the older blocks no longer tell the time
            self._origins_t = deque([origin_t], BLOCKS)
        else:
            self._origins_t.append(origin_t)
        if self.written >= self._awaited:
            self._awaited = math.inf
            self._arrived.set()

    def read(self, end_t: float, timeout_s: float) -> np.ndarray | None:
        """The window that ends at `end_t`, as soon as it is whole; None if it is not within `timeout_s`."""
        if not self._origins_t:
            return None
        count = samples_per_window(self.rate_hz)
        end = self._end_sample(end_t, self._read_end + count)
        self._arrived.clear()
        self._awaited = end
        if self.written < end:
            self._arrived.wait(timeout_s)
        if not max(0, self.written + self.block - len(self._samples)) + count <= end <= self.written:
            return None
        self._read_end = end
        start = (end - count) % len(self._samples)
        window = self._samples[start : start + count]
        return np.concatenate((window, self._samples[: count - len(window)]))

    def _end_sample(self, end_t: float, seamless_end: float) -> int:
        true_end = (end_t - min(self._origins_t.copy())) * self.rate_hz
        error_s = (true_end - seamless_end) / self.rate_hz
        if abs(error_s) > JUMP_S:
            return round(true_end)
        slip_s = math.copysign(SLIP_S, error_s) if abs(error_s) > TOLERANCE_S else 0.0
        return round(seamless_end + slip_s * self.rate_hz)
