"""Now and then keeps a stretch of sound for `delays` to judge, and holds the verdict steady."""

from collections import deque

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.delays import STRETCH_WINDOWS, DelayJudge, Verdict
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound

REST_WINDOWS, FAULTY_REST_WINDOWS = round(60 / WINDOW_S), round(5 / WINDOW_S)  # after a stretch that brought no news
FIRST_REST_WINDOWS = round(1 / WINDOW_S)  # for something loud, which tells more than the room's own noise
TO_RAISE, TO_CLEAR = 2, 4  # stretches in a row: a small delay shows only for sounds from one side
WILD = 4.0  # times full scale: samples beyond it, or not numbers at all, must not overflow a sum


class CoherenceMonitor:
    def __init__(self, microphones: Microphones) -> None:
        self.verdict = Verdict()
        self._judge = DelayJudge(microphones)
        self._recent: deque[Verdict] = deque(maxlen=TO_CLEAR)
        self._columns = list(range(len(microphones.channels)))
        self._stretch: list[np.ndarray] = []
        self._loud_windows = 0  # in the stretch
        self._rest, self._rest_if_loud = FIRST_REST_WINDOWS, 0  # windows until the next one
        self._back_off = 2 * STRETCH_WINDOWS

    def update(self, sound: Sound, is_loud: bool, columns: list[int]) -> bool:
        """Whether `verdict` has changed. Only those `columns` are judged."""
        if columns != self._columns:
            self._columns, self._rest = columns, 0
        self._rest, self._rest_if_loud = self._rest - 1, self._rest_if_loud - 1
        is_due = self._stretch or self._rest <= 0 or (is_loud and self._rest_if_loud <= 0)
        if not is_due or len(columns) < 2:
            return False
        if not self._stretch or self._stretch[0].shape[1] != len(sound.samples):
            self._stretch, self._loud_windows = [], 0
        self._stretch.append(tamed(sound))
        self._loud_windows += is_loud
        if len(self._stretch) < STRETCH_WINDOWS:
            return False
        samples, self._stretch = np.hstack(self._stretch), []
        return self._accept(self._judge.judge(samples, columns, self._loud_windows > STRETCH_WINDOWS / 2))

    def _accept(self, verdict: Verdict | None) -> bool:
        if verdict is None:  # try again when there is more to hear, but ever less eagerly
            self._rest, self._rest_if_loud = REST_WINDOWS, self._back_off
            self._back_off = min(4 * self._back_off, REST_WINDOWS)
            return False
        self._recent.append(verdict)
        is_sound, is_news = verdict == Verdict(), verdict != self.verdict
        self._rest = self._rest_if_loud = 0 if is_news else REST_WINDOWS if is_sound else FAULTY_REST_WINDOWS
        needed = TO_CLEAR if is_sound else TO_RAISE
        if is_changed := is_news and list(self._recent)[-needed:] == [verdict] * needed:
            self.verdict = verdict
        return is_changed


def tamed(sound: Sound) -> np.ndarray:
    """A copy, as (channels, time)."""
    samples = np.fmax(sound.samples.T, -WILD, order="C")
    return np.fmin(samples, WILD, out=samples)
