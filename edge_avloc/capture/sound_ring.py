"""The last second of a sound card's samples, placed on the monotonic clock."""

import math
import threading
from collections import deque

import numpy as np

from edge_avloc.windows.window import samples_per_window

BLOCK_S = 0.04  # a third of a window: a new stream moves the windows' ends by half of this at most
BLOCKS = 25


class SoundRing:
    """One thread writes blocks of float32 samples, and another reads windows.

    Time comes from counting samples. A block can arrive late but never early, so the promptest of the last second's
    blocks tells when sample 0 was taken. That moment moves as the card's clock drifts, and the windows' ends move with
    it, so no sample is ever repeated or skipped. They end where a block does, and so wait for nothing.
    """

    def __init__(self, rate_hz: int, channel_count: int) -> None:
        self.rate_hz = rate_hz
        self.block = round(rate_hz * BLOCK_S)
        self.written = 0
        self._samples = np.zeros((BLOCKS * self.block, channel_count), np.float32)
        self._slots = [slot.data.cast("B") for slot in np.split(self._samples, BLOCKS)]
        self._origins_t: deque[float] = deque(maxlen=BLOCKS)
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

    def read(self, due_t: float, timeout_s: float) -> tuple[np.ndarray, float] | None:
        """The window whose end is nearest to `due_t`, and that end. None if it is not whole within `timeout_s`."""
        if not self._origins_t:
            return None
        count = samples_per_window(self.rate_hz)
        end = round((due_t - self._origin_t) * self.rate_hz / self.block) * self.block
        self._arrived.clear()
        self._awaited = end
        if self.written < end:
            self._arrived.wait(timeout_s)
        if not max(0, self.written + self.block - len(self._samples)) + count <= end <= self.written:
            return None
        start = (end - count) % len(self._samples)
        head = self._samples[start : start + count]
        end_t = self._origin_t + end / self.rate_hz
        if abs(end_t - due_t) > BLOCK_S:  # samples were lost while we waited
            return None
        return np.concatenate((head, self._samples[: count - len(head)])), end_t

    @property
    def _origin_t(self) -> float:
        return min(self._origins_t.copy())
