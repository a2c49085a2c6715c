"""Looks for new faces, in one vertical strip of the picture at a time, so that no window is slow.

A newcomer has to move to come in, or the head has to turn to them. So the search goes where something has changed and
where the room has slid into view, and elsewhere only now and then. *Deep* strips are enlarged, for faces that are both
small and dim; they go first to where a voice comes from.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge_avloc.observations.seen import FARTHEST_M
from edge_avloc.vision.allowance import Allowance
from edge_avloc.vision.backdrop import CELL_PX, PX_PER_RAD
from edge_avloc.vision.detectors import TILE_PX, Box, Detector
from edge_avloc.vision.optics import Optics
from edge_avloc.vision.ranging import FACE_HEIGHT_M
from edge_avloc.vision.view import View

COLUMN_RAD = CELL_PX / PX_PER_RAD
FINE_SPAN = 3.5  # a strip finds faces up to this many times the smallest; a coarse view finds the nearer ones
MARGIN, DEEP_MARGIN = 4, 2  # columns beside a strip, so that a face at its edge is whole
DEEPER = 1.5  # the scale of a deep strip, over that of a usual one
IDLE_PX = (35_000, 45_000)  # the least and the most for a strip that nothing has called for, or only a voice
LARGEST_PX = 110_000  # of one strip: the detector keeps the memory that its largest picture took
FAR_BEHIND = 0.3  # of the columns: so many unseen come only from a sudden turn
NARROWEST_PX = 64  # any narrower strip would be all margin
JITTER = (1.0, 0.9, 1.1, 0.95, 1.05, 0.93, 1.07)  # a face that one size hides from the detector, the next may show
IDLE_S, IDLE_GROWTH = (1.8, 4.0), 1.5  # between searches while nothing calls for one, and how that lengthens
COARSE_EVERY_S = 0.6
VOICE_S = (0.4, 5.0)  # between searches for a voice's face: at first, and once they have long been in vain
PATIENCE_S, PATIENCE_SHARE = (0.1, 1.0), 0.1  # a curtain that never stops moving is searched ever less often
GATHER_S = 0.1  # what slides into view waits a little longer, to be searched in one strip with what follows
SMEARING_RAD_S = 0.9  # a search during so fast a turn must be made again
MONOCHROME_LEVELS = 2.0


class Guess(NamedTuple):
    position: np.ndarray  # where the face would be if it had the usual size
    evidence: float


class Search:
    def __init__(self, detector: Detector, allowance: Allowance, optics: Optics, columns: int) -> None:
        self._detector, self._allowance, self._optics = detector, allowance, optics
        self._owed, self._unseen = np.ones((2, columns), bool)  # to be searched; and never yet, since they slid in
        self._searched_t = np.full((2, columns), -math.inf)  # in usual strips and in deep ones
        self._unrest_s = np.zeros(columns)
        self._searches, self._slid = 0, 0.0
        self._is_smeared = self._owes_coarse = self._has_searched = False
        self._t = self._idle_t = self._coarse_t = self._voice_t = self._rested_t = -math.inf
        self._idle_s, self._voice_wait_s = IDLE_S[0], VOICE_S[0]

    def note(self, t: float, changed: np.ndarray, left_rad: float) -> None:
        """Takes the columns that have changed, and the head's turn since the last picture."""
        self._searches, self._has_searched = self._searches + self._has_searched, False  # counted in pictures
        elapsed_s, self._t = min(t - self._t, 1.0), t
        self._slid += left_rad / COLUMN_RAD
        self._is_smeared = abs(left_rad) > SMEARING_RAD_S * elapsed_s
        if slid := int(self._slid):
            self._slid -= slid
            self._owed, self._unrest_s = _slide(self._owed, slid, True), _slide(self._unrest_s, slid, 0.0)
            self._unseen = _slide(self._unseen, slid, True)
            self._searched_t = _slide(self._searched_t, slid, t + GATHER_S)
            self._idle_s = IDLE_S[0]
        self._unrest_s = np.maximum(self._unrest_s + np.where(changed, elapsed_s, -elapsed_s), 0.0)
        self._unseen |= self._is_smeared  # the turn began, and blurred the last picture too, before it could be told
        self._owed |= changed | self._is_smeared

    def owe(self, position: np.ndarray) -> None:
        """Someone was lost there, and may be anywhere near."""
        near = slice(*(max(self._column(position) + side * 2 * MARGIN, 0) for side in (-1, 1)))
        self._owed[near], self._searched_t[0, near] = True, self._t - 2 * PATIENCE_S[1]

    @property
    def is_far_behind(self) -> bool:
        return not self._is_smeared and int(np.count_nonzero(self._unseen)) > FAR_BEHIND * len(self._unseen)

    def is_owed(self, t: float) -> bool:
        return bool(t >= self._rested_t and self._owed.any() and self._due(t).any())

    def is_idle_due(self, t: float) -> bool:
        return t >= self._idle_t

    def owed(self, view: View) -> list[Guess]:
        """The faces where something has changed or come into view."""
        guesses: list[Guess] = []
        is_rested = view.t >= self._rested_t
        while is_rested and self._owed.any() and (due := self._due(view.t)).any():
            self._owes_coarse |= view.t >= self._coarse_t
            if not (width := self._width(view, False, IDLE_PX[1] if self._is_smeared else LARGEST_PX)):
                break
            guesses += self._owed_strip(view, due, width)
            if self._is_smeared:
                break
        return guesses + self._coarse(view)

    def idle(self, view: View, voices: list[np.ndarray]) -> list[Guess]:
        """The faces that the usual search may have missed. `voices` are the places of talkers who have no face."""
        if self._is_smeared or view.t < self._rested_t or not self._allowance.has(IDLE_PX[0]):
            return []
        if voices and view.t >= self._voice_t:
            return self._voice_strip(view, voices[self._searches % len(voices)])
        return self._idle_strip(view) if self.is_idle_due(view.t) else []

    def _column(self, position: np.ndarray) -> int:
        return round((self._optics.cylinder.reach[0] - math.atan2(position[1], position[0])) / COLUMN_RAD)

    def _due(self, t: float) -> np.ndarray:
        patience_s = np.minimum(PATIENCE_S[0] + PATIENCE_SHARE * self._unrest_s, PATIENCE_S[1])
        return self._owed & (t - self._searched_t[0] > patience_s)

    def _owed_strip(self, view: View, due: np.ndarray, width: int) -> list[Guess]:
        """Over what has waited longest, and as much else as it reaches."""
        oldest = int(np.where(due, self._searched_t[0], math.inf).argmin())
        first = max(oldest - width + 1, 0)
        start = first + int(self._owed[first:].argmax())
        stop = start + int(np.flatnonzero(self._owed[start : start + width])[-1]) + 1
        return self._strip(view, start, stop, deep=False)

    def _voice_strip(self, view: View, voice: np.ndarray) -> list[Guess]:
        is_new = view.t > self._voice_t + VOICE_S[1]
        self._voice_wait_s = VOICE_S[0] if is_new else min(1.5 * self._voice_wait_s, VOICE_S[1])
        self._voice_t, width = view.t + self._voice_wait_s, self._width(view, True, IDLE_PX[1])
        middle = self._column(voice)
        return self._strip(view, middle - width // 2, middle + width // 2 + 1, deep=True)

    def _idle_strip(self, view: View) -> list[Guess]:
        deep, start = np.unravel_index(self._searched_t.argmin(), self._searched_t.shape)
        is_first = self._searched_t[deep, start] == -math.inf  # which should not wait
        width = self._width(view, bool(deep), LARGEST_PX if is_first else IDLE_PX[1])
        guesses = self._strip(view, int(start), int(start) + width, bool(deep))
        if self._searched_t.min() > -math.inf:
            self._idle_t, self._idle_s = view.t + self._idle_s, min(IDLE_GROWTH * self._idle_s, IDLE_S[1])
        self._owes_coarse |= not deep
        return guesses

    def _width(self, view: View, deep: bool, most_px: float) -> int:
        """In columns, of a strip that the detector can afford; 0 if it can afford none."""
        px_per_rad, margins = self._px_per_rad(view, deep) * self._jitter, 2 * (DEEP_MARGIN if deep else MARGIN)
        width_px = min(self._allowance.left_px, most_px) / (2 * self._optics.cylinder.reach[1] * px_per_rad)
        columns = int(round(width_px / TILE_PX) * TILE_PX / (COLUMN_RAD * px_per_rad)) - margins
        return max(columns, MARGIN) if width_px >= NARROWEST_PX or self._allowance.has(IDLE_PX[0]) else 0

    @property
    def _jitter(self) -> float:
        return JITTER[self._searches % len(JITTER)]

    def _px_per_rad(self, view: View, deep: bool) -> float:
        sample = view.thumbnail[::8, ::8]
        is_monochrome = cv2.norm(sample[..., 0], sample[..., 2], cv2.NORM_L1) < MONOCHROME_LEVELS * sample.size / 3
        enough = self._detector.smallest_px[is_monochrome] * FARTHEST_M / FACE_HEIGHT_M
        return min(enough, 2 * self._optics.focal_px) * DEEPER**deep

    def _strip(self, view: View, start: int, stop: int, deep: bool) -> list[Guess]:
        start, reach_rad, margin = max(start, 0), self._optics.cylinder.reach[0], DEEP_MARGIN if deep else MARGIN
        self._owed[start:stop] &= self._is_smeared
        self._unseen[start:stop] &= self._is_smeared
        self._searched_t[int(deep), start:stop] = view.t
        px_per_rad = self._px_per_rad(view, deep) * self._jitter
        self._rested_t, self._has_searched = view.t + self._detector.rest_s, True
        start_rad = max((start - margin) * COLUMN_RAD - reach_rad, -reach_rad)
        stop_rad = min((stop + margin) * COLUMN_RAD - reach_rad, reach_rad)
        largest_px = 1.2 * FINE_SPAN * FACE_HEIGHT_M / FARTHEST_M * px_per_rad
        return self._detect(view, start_rad, stop_rad, px_per_rad, largest_px) if start_rad < stop_rad else []

    def _coarse(self, view: View) -> list[Guess]:
        if not self._owes_coarse or not self._allowance.has(close_ups=1):
            return []
        self._owes_coarse, self._coarse_t, reach_rad = False, view.t + COARSE_EVERY_S, self._optics.cylinder.reach[0]
        px_per_rad = self._px_per_rad(view, deep=False) / FINE_SPAN
        return self._detect(view, -reach_rad, reach_rad, px_per_rad, 2 * reach_rad * px_per_rad)

    def _detect(
        self, view: View, start_rad: float, stop_rad: float, px_per_rad: float, largest_px: float
    ) -> list[Guess]:
        def place(box: Box) -> Guess:
            angle, height = start_rad + box.x / px_per_rad, box.y / px_per_rad - self._optics.cylinder.reach[1]
            ray = np.array([math.cos(angle), -math.sin(angle), -height])
            return Guess(self._optics.lens_m + ray * (FACE_HEIGHT_M * px_per_rad / box.height), box.evidence)

        strip = view.strip(start_rad, stop_rad, px_per_rad)
        self._allowance.spend(strip.shape[0] * strip.shape[1])
        return [place(box) for box in self._detector(strip, (0, largest_px), False)]


def _slide(columns: np.ndarray, by: int, fill: float) -> np.ndarray:
    slid = np.roll(columns, by, axis=-1)
    slid[..., slice(None, by) if by > 0 else slice(by, None)] = fill
    return slid
