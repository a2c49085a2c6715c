"""Blocks of samples of any length in, one window's worth at a time out, each with the time of its end."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound, samples_per_window

MEMORY_S = 1.0  # of blocks, among which the promptest tells the time
LATEST_BLOCK_S = 0.25  # a block that is later than this is taken to follow a gap


class Slice(NamedTuple):
    end_t: float
    sound: Sound
    slip_s: float  # how much more time has passed since the slice before than its samples account for
    has_gap: bool  # the source said that it lost samples


class SoundSlicer:
    """Time comes from counting samples, so that jittery timestamps neither repeat nor skip any.

    A block can be stamped late but hardly early, so the promptest of the last second's blocks tells when sample 0 was
    taken. That moment moves as the card's clock drifts, and the slices' ends move with it.
    """

    def __init__(self, microphones: Microphones, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self._microphones = microphones
        self._count = samples_per_window(rate_hz)
        self._blocks: list[np.ndarray] = []  # what is not yet sliced
        self._pushed = self._sliced = 0
        self._origins: deque[tuple[float, int]] = deque()  # when sample 0 was, by the block ending there; rising
        self._last_origin_t = math.nan
        self._has_gap = False

    def push(self, samples: np.ndarray, t: float, after_gap: bool = False) -> list[Slice]:
        """`samples` is float32 with a column for each of the device's channels, and must not change afterwards."""
        if self._origins and t - self._pushed / self.rate_hz > self._origins[0][0] + LATEST_BLOCK_S:
            self._blocks, self._pushed = [], self._sliced  # too little for a window, and nothing continues it
            self._origins.clear()
        if after_gap:
            self._origins.clear()
            self._has_gap = True
        self._learn_origin(t - self._pushed / self.rate_hz, self._pushed + len(samples))
        self._blocks.append(samples)
        self._pushed += len(samples)
        if self._pushed - self._sliced < self._count:
            return []
        waiting = np.concatenate(self._blocks) if len(self._blocks) > 1 else samples
        whole = len(waiting) - len(waiting) % self._count
        self._blocks = [waiting[whole:].copy()] if whole < len(waiting) else []
        return [self._slice(waiting[start : start + self._count]) for start in range(0, whole, self._count)]

    def _learn_origin(self, origin_t: float, block_end: int) -> None:
        """A sliding minimum: the first of `_origins` is the earliest."""
        origins, oldest = self._origins, self._pushed - MEMORY_S * self.rate_hz
        while origins and origins[-1][0] >= origin_t:
            origins.pop()
        origins.append((origin_t, block_end))
        while origins[0][1] < oldest:
            origins.popleft()

    def _slice(self, samples: np.ndarray) -> Slice:
        channel, origin_t = self._microphones.playback_channel, self._origins[0][0]
        playback = None if channel is None else samples[:, channel].copy()
        sound = Sound(samples.take(self._microphones.channels, axis=1), self.rate_hz, playback)
        slip_s = origin_t - self._last_origin_t if self._sliced else 0.0
        self._sliced += self._count
        piece = Slice(round(origin_t + self._sliced / self.rate_hz, 6), sound, slip_s, self._has_gap)
        self._last_origin_t, self._has_gap = origin_t, False
        return piece
