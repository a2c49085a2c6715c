"""Watches the pictures for the faults that make positions wrong."""

import math

import cv2
import numpy as np

from edge_avloc.capture.window import Frame
from edge_avloc.vision.face import View

DARK_SPREAD = 3.5  # grey levels: below this a picture is only its own noise
FROZEN_S = 0.4
MAX_SKEW_S = 0.012  # a walker at 1 m/s moves a fifth of a 6 cm baseline in this time


class PictureMonitor:
    def __init__(self) -> None:
        self.faults: dict[str, str] = {}  # code: cause and remedy
        self._glimpses: list[bytes] = [b"", b""]
        self._changed_t = [-math.inf, -math.inf]
        self._changes_in_a_row = 0
        self._was_moving = False

    def is_usable(self, frame: Frame, pictures: list[np.ndarray] | None) -> bool:
        self.faults = {}
        if not pictures or pictures[0].shape != pictures[1].shape:
            self.faults["corrupt_picture"] = "The camera's pictures are corrupt. Check its cable and USB bandwidth."
            return False
        glimpses = [np.ascontiguousarray(picture[::8, ::8]) for picture in pictures]
        if min(cv2.meanStdDev(glimpse)[1].item() for glimpse in glimpses) < DARK_SPREAD:
            self.faults["dark"] = "The picture is dark or blank. Add light, or uncover the lenses."
            return False
        if self._is_frozen(frame.t, [glimpse.tobytes() for glimpse in glimpses]):
            self.faults["frozen"] = "The camera is frozen: it repeats one picture. Reconnect it."
            return not self._was_moving  # a recording of still photographs has nothing newer to wait for
        return True

    def check_stereo(self, view: View, guess: np.ndarray) -> None:
        pass

    def _is_frozen(self, t: float, glimpses: list[bytes]) -> bool:
        self._changed_t = [
            t if new != old else then for new, old, then in zip(glimpses, self._glimpses, self._changed_t)
        ]
        self._glimpses = glimpses
        self._changes_in_a_row = self._changes_in_a_row + 1 if min(self._changed_t) == t else 0
        self._was_moving |= self._changes_in_a_row > 3
        return t - min(self._changed_t) > FROZEN_S
