"""How far each face's lips move beyond their own habit. Someone who chews seems to talk all the time, and so never."""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.observations.seen import Seen

MIN_LOOKS, MEMORY_LOOKS = 6, 250  # before a face's habit is known, and that it remembers
# `lips` is 0 at rest and speech only raises it, so what falls below 0 shows how lively or how badly seen a face is.
FIRST_NOISE, LEAST_NOISE = 0.3, 0.13
SYLLABLE = 2.2  # times that noise: the unit of `Faces.lips`
TALKING, MOST = 0.7, 2.0  # in that unit; a yawn or a hand before the mouth counts no more than the second


class Faces(NamedTuple):
    keys: list[int]
    positions_m: np.ndarray  # in the head frame
    lips: np.ndarray  # how far each is from its own mean, against its own noise


class Habit:
    def __init__(self) -> None:
        self._looks, self._mean = 0, 0.0
        self._dips, self._dip_square = 1, FIRST_NOISE**2

    def standardise(self, lips: float | None) -> float:
        if lips is None:
            return 0.0
        self._looks = min(self._looks + 1, MEMORY_LOOKS)
        self._mean += (lips - self._mean) / self._looks
        if lips < 0:
            self._dips = min(self._dips + 1, MEMORY_LOOKS)
            self._dip_square += (lips * lips - self._dip_square) / self._dips
        score = (lips - self._mean) / (SYLLABLE * max(math.sqrt(self._dip_square), LEAST_NOISE))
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
