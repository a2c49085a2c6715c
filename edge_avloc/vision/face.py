"""One face, followed from picture to picture by its interest points.

A point's offset from the face's centre is known from the picture before, so each point, once found again and given a
depth, is an observation of that centre. Clustering them is left to `fusion.gem`.
"""

import math

import cv2
import numpy as np

from edge_avloc.observations.seen import MouthMove, Sighting
from edge_avloc.vision import appearance
from edge_avloc.vision.close_up import Detection, close_up
from edge_avloc.vision.detectors import CERTAIN, Detector
from edge_avloc.vision.liveness import Relief, Stirring
from edge_avloc.vision.matching import MIDDLE, MIN_POINTS, SQUARE_PX, face_points, match
from edge_avloc.vision.mouth import Mouth, lip_motion
from edge_avloc.vision.optics import NEAREST_M
from edge_avloc.vision.placing import place
from edge_avloc.vision.ranging import FACE_HEIGHT_M, Followed, RangeSource
from edge_avloc.vision.view import PIXEL_M, View, moved

REACH_PX = 24  # how far from where it is expected a face can still be found: 14 cm
AROUND_SIZE = (REACH_PX + MIDDLE - 8, REACH_PX + MIDDLE - 4)  # at half size, of the face without its margins
LEAST_FOUND = 0.35  # of the points; fewer may be those beside the face, which stay when it goes
MOST_FOUND = 0.8  # with so many where they were expected, the face is sought no further
SAME_POINTS = 0.9  # the correlation down to which a face keeps its interest points
EDGE_M = 0.055  # any nearer to the picture's edge, the points would hold on to the edge
_steps = np.arange(-REACH_PX // 2, REACH_PX // 2 + 1) ** 2.0
SURPRISE = (0.001 * (_steps[:, None] + _steps)).astype(np.float32)  # prefers the nearer of two equal matches

DETECTOR_GAIN = 0.3  # the detector's centre jitters, and the points' drifts slowly
SIZE_NOISE, SIZE_DRIFT, GROWTH_ERROR = 0.03, 0.008, 0.5  # the same for its size: a check's, a look's, and a growth's
SIZE_GATE = 4.0  # standard deviations: a check that is further off shows that the points have drifted
CHECK_S = (0.4, 3.0)  # between checks: of a face that is new or has changed, and of one that stays as it was
LOOK_EVERY = 3  # checks, between descriptions of its appearance
INNER = np.s_[6:-6, 9:-9]  # of a square: the face without what is behind it
SLIPPED = 0.6
ALIKE = 0.8  # the correlation below which a face has turned or been covered since its last check


class Face:
    def __init__(self, key: int, view: View, position: np.ndarray, sources: list[RangeSource]) -> None:
        self.key, self._sources, self.source = key, sources, sources[0]
        self.confirmations, self.confirmed_t = 0, -math.inf  # by the detector
        self._stirring, self._relief = Stirring(), Relief()
        self._centres = self._offsets_m = np.empty((0, 3))
        self._evidence, self._is_clear, self._size_variance = 0.0, False, 1.0
        self._lips: float | None = None
        self._facing: bool | None = None
        self._appearance: np.ndarray | None = None
        self._t, self.position, self._square = view.t, position, view.patch(position, (SQUARE_PX, SQUARE_PX))
        self._points, self._points_square = face_points(self._square), self._square
        self._checked_t, self._checked_square = -math.inf, self._square
        self._then = self._t, position, self._square  # at the picture before the last
        self._mouth_px = (0.0, 0.0)
        self._mouth: Mouth | None = None  # made only if its lips are read
        self._moves: tuple[MouthMove, ...] = ()

    def follow(self, view: View, expected: np.ndarray) -> bool:
        """Finds the face near where it is `expected`. False if it is gone or hidden."""
        if expected[0] < NEAREST_M:
            return False
        if not self.source.measures:  # or the filter would take its own guess of their speed for a measurement
            expected = view.optics.at_depth(expected, math.sqrt(expected[0] * self.position[0]))
        before, then = self._square, (self._t, self.position, self._square)
        followed = self._match(view, expected)
        if len(followed.points_px) < MOST_FOUND * len(self._points):
            around = view.patch(expected, AROUND_SIZE, pixel_m=2 * PIXEL_M)
            followed = self._match(view, moved(expected, _rough_shift(before, around)))
        is_found = len(followed.points_px) >= max(MIN_POINTS, LEAST_FOUND * len(self._points))
        if not (is_found and view.optics.sees(followed.position, EDGE_M)):
            return False
        if not any(self._locate(view, followed, source) for source in self._sources):
            return False
        self._then, self._moves = then, ()
        self._lips = lip_motion(before, self._square) if self.confirmations else None
        return True

    @property
    def may_have_slipped(self) -> bool:
        """Just after `follow`: whether what it found is so unlike the face before that it may be something else."""
        return _likeness(self._square, self._then[2]) < SLIPPED

    def read_lips(self, between: list[View]) -> None:
        """Just after `follow`. `between` are frames since the picture before, in which the face is on its way."""
        then_t, then_position, then_square = self._then
        squares = [(then_t, then_square)]
        for view in between:
            position = then_position + (self.position - then_position) * (view.t - then_t) / (self._t - then_t)
            squares.append((view.t, view.patch(position, (SQUARE_PX, SQUARE_PX))))
        if not self._mouth or self._mouth.place_px != self._mouth_px:
            self._mouth = Mouth(self._mouth_px)
        self._moves = self._mouth.moves([*squares, (self._t, self._square)])

    def overdue_s(self, t: float) -> float:
        """How long ago the detector should have checked it again. A mouth that is read must be placed well."""
        since_s, is_size_stale = t - self._checked_t, not self.source.measures and self._size_variance > SIZE_NOISE**2
        is_missed = self.confirmed_t < self._checked_t
        if since_s > CHECK_S[0] and (is_missed or is_size_stale or self._moves or self._has_changed()):
            return since_s - CHECK_S[0]
        return since_s - min(CHECK_S[0] * self.confirmations / 2, CHECK_S[1])

    def check(self, view: View, detector: Detector, found: Detection | None = None) -> None:
        """Takes the detector's word, which also corrects the points' drift. It may have `found` the face already."""
        found = found or close_up(view, detector, self.position)
        self._checked_t, self._is_clear = view.t, bool(found and found.evidence == CERTAIN)
        self._evidence += found.evidence if found else detector.missed
        if found:
            self.confirmations, self.confirmed_t, self._facing = self.confirmations + 1, view.t, found.facing
            position = self.position + max(DETECTOR_GAIN, 1 / self.confirmations) * (found.position - self.position)
            if not self.source.measures:
                surprise = math.log(FACE_HEIGHT_M / found.height_m)
                self._size_variance = max(self._size_variance, (surprise / SIZE_GATE) ** 2)
                gain = self._size_variance / (self._size_variance + SIZE_NOISE**2)
                self._size_variance *= 1 - gain
                position = view.optics.at_depth(position, position[0] * math.exp(gain * surprise))
            self._centres = self._centres + (position - self.position)
            self._recentre(view, position)
            self._mouth_px = tuple(np.add(found.mouth_px, (position - found.position)[1:] / PIXEL_M).tolist())
            if self.confirmations % LOOK_EVERY == 1:
                self._appearance = appearance.describe(view, position)
        self._checked_square = self._square

    def watch(self, view: View) -> None:
        """In place of a first `sighting`, so that the next can tell whether it has stirred."""
        self._stirring(view, self.position, None)

    def sighting(self, view: View, tremor_rad: float | None) -> Sighting:
        """The detector's word is passed on once."""
        evidence, look, self._evidence, self._appearance = self._evidence, self._appearance, 0.0, None
        return Sighting(
            key=self.key,
            position_m=self.position,
            points_m=self._centres,
            offsets_m=self._offsets_m,
            range_doubt=self.source.doubt(self.position[0]),
            evidence=evidence,
            is_sure=self.confirmations > 1,
            is_clear=self._is_clear,
            stirs=self._stirring(view, self.position, tremor_rad),
            is_solid=self._relief.is_solid(view, self.source, self.position, bool(self._facing)),
            facing=self._facing,
            lips=self._lips,
            mouth=self._moves,
            appearance=look,
        )

    def _match(self, view: View, position: np.ndarray) -> Followed:
        """The points that are within a few pixels of where they would be, were the face at `position`."""
        square = view.patch(position, (SQUARE_PX, SQUARE_PX))
        shifts = match(self._square, square, self._points, (-3, 3), (-3, 3))
        found = np.isfinite(shifts[:, 0])
        return Followed(position, square, self._points[found], shifts[found])

    def _locate(self, view: View, followed: Followed, source: RangeSource) -> bool:
        position, centres, offsets = place(followed, source.depths_m(view, followed), view.optics.lens_m)
        if len(centres) < MIN_POINTS:
            return False
        self.source, self._centres, self._offsets_m = source, centres, offsets
        if source.measures:
            self._relief.add(offsets, centres[:, 0], source.nearness_noise * followed.position[0] ** 2)
        self._size_variance += SIZE_DRIFT**2 + (GROWTH_ERROR * math.log(position[0] / self.position[0])) ** 2
        self._recentre(view, position)
        return True

    def _recentre(self, view: View, position: np.ndarray) -> None:
        self._t, self.position, self._square = view.t, position, view.patch(position, (SQUARE_PX, SQUARE_PX))
        if _likeness(self._square, self._points_square) < SAME_POINTS:
            self._points, self._points_square = face_points(self._square), self._square

    def _has_changed(self) -> bool:
        return _likeness(self._square, self._checked_square) < ALIKE


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two squares' middles. `matchTemplate` would take ten times as long."""
    return cv2.compareHist(first[INNER].astype(np.float32), second[INNER].astype(np.float32), cv2.HISTCMP_CORREL)


def _rough_shift(square: np.ndarray, around: np.ndarray) -> tuple[int, int]:
    """The whole face's shift from the middle of what is `around` it, found at half size."""
    template = cv2.resize(square[4:-4, 8:-8], None, fx=0.5, fy=0.5)
    x, y = cv2.minMaxLoc(cv2.matchTemplate(around, template, cv2.TM_CCOEFF_NORMED) - SURPRISE)[3]
    return 2 * x - REACH_PX, 2 * y - REACH_PX
