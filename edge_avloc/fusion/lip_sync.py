"""How much a mouth looks like the one that is heard.

A talker's lips part and close several times a second, more than the rest of the face moves, and in step with the
sound. A smile or a grimace is slower, moves the whole face, and keeps no time with it.
"""

import math
from collections import deque

import numpy as np

from edge_avloc.observations.seen import MouthMove

FRAME_S, FRAME_SAMPLES = 0.04, 640
LAGS_S = np.array([0.0, 0.04, 0.08, 0.12, 0.16])  # of the sound behind the picture, which no two devices quite agree on
SYNC_KEPT = 0.98  # a frame: two seconds of memory
SYNC_WEIGHT = 4.0
MAX_CHANGE = 0.7  # any more is a hand or a yawn, and no likelier to be speech
SYNC_PRIOR = 1.5  # so that the first few frames do not correlate by luck
STILL_PX, WIDE_PX = 0.03, 0.33  # the opening that noise gives, and that beyond which more says nothing
QUIET_SHARE = 0.05  # of the loudest moment lately, under which sound is only the room's


class Loudness:
    """The last second of the sound's envelope."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=round(1 / FRAME_S))
        self._levels: deque[float] = deque(maxlen=round(1 / FRAME_S))

    def add(self, samples: np.ndarray, end_t: float) -> None:
        """The samples' slopes stress the formants, which the lips let out, over the hum of the voice."""
        frames = np.array_split(samples[1:] - 0.9 * samples[:-1], round(len(samples) / FRAME_SAMPLES))
        self._times.extend(end_t - FRAME_S * np.arange(len(frames))[::-1])
        self._levels.extend(float(frame.std()) + 1e-9 for frame in frames)

    def rises(self, t: float) -> np.ndarray:
        """How much louder it grew in the frame that began at `t`, at each lag."""
        levels = np.log(np.add(self._levels, QUIET_SHARE * max(self._levels)))
        return np.interp(t + LAGS_S + FRAME_S, self._times, levels) - np.interp(t + LAGS_S, self._times, levels)


class LipSync:
    def __init__(self) -> None:
        self._waiting: deque[MouthMove] = deque()  # for the sound at the longest lag
        self._sums = np.zeros((3, len(LAGS_S)))  # of opening × rise, opening² and rise²

    def __call__(self, moves: tuple[MouthMove, ...], loudness: Loudness, end_t: float) -> float:
        """About -1 for a talker, -2 for a lively listener and -3 for a still one."""
        self._waiting.extend(moves)
        while self._waiting and self._waiting[0].t + LAGS_S[-1] <= end_t + 1e-6:
            move = self._waiting.popleft()
            opening, rises = math.tanh(move.opening_px / WIDE_PX), loudness.rises(move.t - FRAME_S)
            self._sums = SYNC_KEPT * self._sums + [opening * rises, np.full_like(rises, opening**2), rises**2]
        both, openings, rises = self._sums
        sync = max(float((both / (np.sqrt(openings * rises) + SYNC_PRIOR)).max()), 0.0)
        return sum(map(_activity, moves)) / len(moves) + SYNC_WEIGHT * sync


def _activity(move: MouthMove) -> float:
    return math.log(min(abs(move.opening_px) + STILL_PX, WIDE_PX)) + min(move.change, MAX_CHANGE)
