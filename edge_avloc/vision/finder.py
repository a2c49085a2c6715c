"""Turns the detector's guesses into faces to follow: each needs a range, a possible size there, and a close look."""

import itertools
import math

import numpy as np

from edge_avloc.observations.seen import MAX_FACES, Misfit
from edge_avloc.vision.allowance import Allowance
from edge_avloc.vision.close_up import HEIGHTS_M, WIDE_PX, Detection, close_up
from edge_avloc.vision.detectors import CERTAIN, FAINT, LIKELY, Detector
from edge_avloc.vision.face import Face
from edge_avloc.vision.liveness import lies_in_wall
from edge_avloc.vision.ranging import FACE_HEIGHT_M, RangeSource
from edge_avloc.vision.search import Guess
from edge_avloc.vision.view import View

SAME_FACE_M = 0.11  # across the line of sight
SHOULDER_M = 0.28  # a face that peers over a shoulder is easily given the shoulder's depth
BODY_M = 0.45  # how far a head, a shoulder and a step reach to the side
SAME_DEPTH = 0.12  # as a share of the depth
SIZE_SLACK = 1.15  # a search's boxes are rough
WIDE_CLOSE_UPS, START_CLOSE_UPS = 1.5, 2.0  # what it costs to seek someone, and to range, check and follow a guess
FOOLED_S = 1.0  # faint guesses are passed over for so long after one has failed: nearly all do, again and again
WELL_IN_VIEW_M = 0.15  # nearer to the picture's edge, a face without a range is no sign of a fault


class Finder:
    def __init__(self, detector: Detector, allowance: Allowance, sources: list[RangeSource]) -> None:
        self._detector, self._allowance, self._sources = detector, allowance, sources
        self._keys = itertools.count()
        self._misfits: list[Misfit] = []
        self._fooled_t = -math.inf
        self.waiting: list[Guess] = []  # that `start` had no time for

    def find_again(self, view: View, places: list[np.ndarray], known: list[Face]) -> list[Face]:
        """Where someone was lost, or should have come back into sight. That cannot wait: they may be running."""
        back: list[Face] = []
        for place in places:
            is_sought = not is_covered(place, known + back) and self._allowance.take(close_ups=WIDE_CLOSE_UPS)
            if is_sought and (found := close_up(view, self._detector, place, WIDE_PX)):
                depth_m = found.position[0] * FACE_HEIGHT_M / found.height_m
                guess = Guess(view.optics.at_depth(found.position, depth_m), found.evidence)
                if not is_covered(guess.position, known + back):
                    self._allowance.spend(close_ups=START_CLOSE_UPS)
                    back += self._try(view, guess, known + back, found if found.evidence == CERTAIN else None)
        return back

    def start(self, view: View, guesses: list[Guess], known: list[Face]) -> list[Face]:
        """The likeliest guesses that are nobody `known`, and prove to be faces."""
        new: list[Face] = []
        self.waiting = []
        likeliest = sorted(guesses, key=lambda guess: -guess.evidence)
        uncovered = (guess for guess in likeliest if not is_covered(guess.position, known + new))
        for guess in itertools.islice(uncovered, MAX_FACES):
            is_faint = guess.evidence <= FAINT
            if is_faint and known and self._fooled_t < view.t < self._fooled_t + FOOLED_S:
                continue
            if self._allowance.take(close_ups=START_CLOSE_UPS):
                new += (found := self._try(view, guess, known + new))
                self._fooled_t = view.t if is_faint and not found else self._fooled_t
            else:
                self.waiting.append(guess)
        return new

    def _try(self, view: View, guess: Guess, known: list[Face], found: Detection | None = None) -> list[Face]:
        """Its face, if it has one. A close-up may have `found` it already, at some other range."""
        if (position := self._range(view, guess)) is None:
            return []
        found = found.at(position) if found else close_up(view, self._detector, position)
        if not found or found.evidence < LIKELY or is_covered(found.position, known, SHOULDER_M):
            return []
        face = Face(next(self._keys), view, found.position, self._sources)
        if not face.follow(view, found.position):
            return []
        face.check(view, self._detector, found._replace(position=face.position))
        return [face]

    def take_misfits(self) -> tuple[Misfit, ...]:
        """Those refused for their range since the last call."""
        misfits, self._misfits = tuple(self._misfits), []
        return misfits

    def _range(self, view: View, guess: Guess) -> np.ndarray | None:
        """Where the guess really is, unless that gives it an impossible size, or puts it in a wall."""
        height_m = None
        for source in self._sources:
            if (position := source.surface(view, guess.position)) is not None:
                height_m = FACE_HEIGHT_M * position[0] / guess.position[0]
                if HEIGHTS_M[0] / SIZE_SLACK < height_m < HEIGHTS_M[1] * SIZE_SLACK:
                    return None if source.measures and lies_in_wall(view, source, position) else position
                break
        if guess.evidence >= LIKELY and view.optics.sees(guess.position, WELL_IN_VIEW_M):
            range_m = math.hypot(*guess.position)
            self._misfits.append(Misfit(guess.position / range_m, FACE_HEIGHT_M / range_m, guess.evidence, height_m))
        return None


def across_m(point: np.ndarray, other: np.ndarray) -> float:
    """How far apart two points are across the line of sight, at the farther one's depth."""
    (x, y, z), (other_x, other_y, other_z) = point.tolist(), other.tolist()
    return math.hypot(y / x - other_y / other_x, z / x - other_z / other_x) * max(x, other_x)


def is_covered(point: np.ndarray, faces: list[Face], beside_m: float = SAME_FACE_M) -> bool:
    """Whether one of `faces` is on the line of sight to `point`, or at its depth and within `beside_m` of it."""
    for face in faces:
        is_level = abs(point[0] / face.position[0] - 1) < SAME_DEPTH
        if across_m(point, face.position) < (beside_m if is_level else SAME_FACE_M):
            return True
    return False


def is_hidden(point: np.ndarray, faces: list[Face]) -> bool:
    """Whether one of `faces` is at `point`, or their body may be in front of it."""
    return any(
        face.position[0] < (1 + SAME_DEPTH) * point[0] and across_m(point, face.position) < BODY_M for face in faces
    )
