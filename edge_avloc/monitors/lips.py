"""How far each face's lips move beyond their own habit. Someone who chews seems to talk all the time, and so never."""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.observations.seen import Seen

MIN_LOOKS, MEMORY_LOOKS = 6, 250  # before a face's habit is known, and that it remembers
MIN_VARIANCE = 0.25**2  # of `lips`: twice the noise on a still face, which must not be blown up into speech
TALKING = 0.7  # standard deviations
MOST = 2.0  # a yawn or a hand before the mouth counts no more than a syllable


class Faces(NamedTuple):
    keys: list[int]
    positions_m: np.ndarray  # in the head frame
    lips: np.ndarray  # in standard deviations from each face's own mean


class Habit:
    def __init__(self) -> None:
        self._looks, self._mean, self._variance = 0, 0.0, 0.0

    def standardise(self, lips: float | None) -> float:
        if lips is None:
            return 0.0
        self._looks, step = min(self._looks + 1, MEMORY_LOOKS), lips - self._mean
        self._mean += step / self._looks
        self._variance += (step * (lips - self._mean) - self._variance) / self._looks
        score = (lips - self._mean) / math.sqrt(max(self._variance, MIN_VARIANCE))
        return min(max(score, -MOST), MOST) if self._looks >= MIN_LOOKS else 0.0


class LipReader:
    def __init__(self) -> None:
        self._habits: dict[int, Habit] = {}
        self._seen: Seen | None = None
        self._lips: list[float] = []

    def read(self, seen: Seen | None, is_speech: bool) -> Faces | None:
        """The faces, if there is speech. Call it in silence too, when it only learns their habits."""
        if not seen:
            return None
        faces = [face for face in seen.faces if face.is_sure]
        if seen is not self._seen:
            self._seen, self._habits = seen, {face.key: self._habits.get(face.key) or Habit() for face in faces}
            self._lips = [self._habits[face.key].standardise(face.lips) for face in faces]
        if not (faces and is_speech):
            return None
        return Faces(list(self._habits), np.array([face.position_m for face in faces]), np.array(self._lips))
