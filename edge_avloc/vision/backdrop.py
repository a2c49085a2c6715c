"""The room behind the people: how it slides when the head turns, and where it has changed.

It is kept as a small panorama on the cylinder. Corners are matched against a *key* picture, which stays for as long
as the head does, so that a head at rest does not drift.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_avloc.observations.seen import Turn
from edge_avloc.vision.matching import SIDE, interest_points, match
from edge_avloc.vision.optics import LEFT, NO_MAP, Optics
from edge_avloc.vision.view import REDUCED, View, grey, thumbnail

PX_PER_RAD = 110.0
CELL_PX = 2  # of the map of changes: 7 cm at the farthest range
CORNERS, CORNER_SPACING_PX, MIN_CORNERS = 32, 8, 6
CORNER_QUALITY = 0.02  # of the best one's; any weaker is the noise on a plain wall
REACH_PX = 4  # of a match, about a guess
AGREE_PX = 1.0
CONVINCING_SHARE = 0.6  # of the corners; with so many agreeing, no other guess is tried
STILL_BONUS = 2.0  # whatever stays put is more surely the room than whatever moves
MIN_WIDTH_SHARE = 0.25  # of the picture; anything narrower that moves unannounced is someone walking by
STILL_RAD = math.radians(0.07)
KEY_S = 3.0  # after which a key picture is stale
FARTHEST_TURN_RAD = (math.radians(50), math.radians(16))  # between two pictures, across and up
BODY_M = (0.36, 0.22)  # how far a person reaches beside and above the centre of their face
CHANGED_LEVELS, CHANGED_SHARE = 4, 0.1  # a cell must change by so many grey levels, and so much of the mean


@dataclass(frozen=True, eq=False)
class Shift:
    """What has become of the room since the last picture."""

    turn: Turn | None  # None if the picture cannot tell
    tremor_rad: float | None  # how far the head is from its key picture; None if it has turned
    changed: np.ndarray  # for each column of cells, whether something has moved there that is nobody known


class Agreement(NamedTuple):
    """The corners that one rotation explains."""

    turn: Turn
    corners: int
    width_px: float


class Backdrop:
    def __init__(self, optics: Optics) -> None:
        self._optics, self._reach = optics, np.array(optics.cylinder.reach)
        self.columns, rows = (2 * self._reach * PX_PER_RAD / CELL_PX).astype(int).tolist()
        size = CELL_PX * self.columns, CELL_PX * rows
        pixels = optics.cylinder.pixels(-self._reach[0], -self._reach[1], 1 / PX_PER_RAD, size, REDUCED)
        self._maps = cv2.convertMaps(pixels, NO_MAP, cv2.CV_16SC2)
        inside = ((pixels > 0) & (pixels < np.array(optics.cameras[LEFT].size) / REDUCED - 1)).all(axis=2)
        self._inside = cv2.erode(inside.astype(np.uint8), np.ones((SIDE + 1, SIDE + 1)), borderValue=(0,))
        self._key, self._key_t = np.zeros(size[::-1], np.uint8), -math.inf
        self._corners = np.empty((0, 2), np.intp)
        self._cells: np.ndarray | None = None
        self._are_people = False  # whether the corners lie on them, for want of any other

    def forget(self) -> None:
        """After pictures that could not be used."""
        self._corners, self._cells = self._corners[:0], None

    def compare(self, view: View, guess: Turn, people: list[np.ndarray]) -> Shift:
        """`guess` is the turn that the robot believes in, and `people` are where faces were in the last picture."""
        panorama = cv2.remap(grey(view.thumbnail), *self._maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        free = self._free_of(people)
        agreement = self._measure(panorama, guess, len(people))
        turn = agreement and agreement.turn
        angle_rad = math.hypot(*(turn or guess))
        is_still = angle_rad < STILL_RAD
        if not (agreement and is_still and 2 * agreement.corners > len(self._corners) and view.t < self._key_t + KEY_S):
            self._take_key(panorama, free if is_still else self._free_of(people, turn or guess), view.t)
        changed = self._changed_columns(panorama, free, is_still)
        return Shift(Turn(0.0, 0.0) if turn and is_still else turn, angle_rad if is_still else None, changed)

    def _measure(self, panorama: np.ndarray, guess: Turn, people: int) -> Agreement | None:
        """Tries the likeliest shifts first, and lastly the best match anywhere."""
        if len(self._corners) < MIN_CORNERS:
            return None
        if math.hypot(*guess) < STILL_RAD and (still := self._stillness(panorama)):
            return still
        found = []
        for shift_px in _shifts_px(guess, self._key, panorama):
            found.append(agreement := self._agreement(panorama, shift_px))
            if agreement and agreement.corners > CONVINCING_SHARE * len(self._corners):
                break

        def support(agreement: Agreement) -> float:
            if math.hypot(*agreement.turn) < AGREE_PX / PX_PER_RAD / 2:
                return (
                    STILL_BONUS * agreement.corners * (not self._are_people or math.hypot(*agreement.turn) < STILL_RAD)
                )
            is_announced = math.dist(agreement.turn, guess) < math.hypot(*guess) / 2
            is_wide = agreement.width_px > MIN_WIDTH_SHARE * panorama.shape[1] and (people > 1 or not self._are_people)
            return agreement.corners * (is_announced or is_wide)

        return max((each for each in found if each and support(each)), key=support, default=None)

    def _stillness(self, panorama: np.ndarray) -> Agreement | None:
        """The usual case, at a fraction of the cost."""
        shifts = match(self._key, panorama, self._corners, (-1, 1), (-1, 1))
        shifts = np.sort(shifts[np.isfinite(shifts[:, 0])], axis=0)
        if len(shifts) < CONVINCING_SHARE * len(self._corners):
            return None
        turn = Turn(*(shifts[len(shifts) // 2] / PX_PER_RAD).tolist())
        return Agreement(turn, len(shifts), 0.0) if math.hypot(*turn) < STILL_RAD else None

    def _agreement(self, panorama: np.ndarray, about_px: tuple[int, int]) -> Agreement | None:
        x_range, y_range = ((centre - REACH_PX, centre + REACH_PX) for centre in about_px)
        shifts = match(self._key, panorama, self._corners, x_range, y_range)
        found = np.isfinite(shifts[:, 0])
        corners, shifts = self._corners[found], shifts[found]
        if len(corners) < MIN_CORNERS:
            return None
        together = np.abs(shifts[:, None] - shifts).max(axis=2) < AGREE_PX / 2
        agreeing = together[together.sum(axis=1).argmax()]
        then, now = self._rays(corners), self._rays(corners + shifts)
        for _ in range(2):  # a head that is tilted also rolls as it turns, which the first fit finds out
            left, _, right = np.linalg.svd(then[agreeing].T @ now[agreeing])
            rotation = left @ right
            agreeing = np.abs(now @ rotation.T - then).max(axis=1) < AGREE_PX / 2 / PX_PER_RAD
            if np.count_nonzero(agreeing) < MIN_CORNERS:
                return None
        x, y, z = rotation[:, 0].tolist()
        turn = Turn(math.atan2(y, x), math.atan2(z, math.hypot(x, y)))
        return Agreement(turn, int(np.count_nonzero(agreeing)), float(np.ptp(corners[agreeing, 0])))

    def _rays(self, pixels: np.ndarray) -> np.ndarray:
        angle, height = (pixels / PX_PER_RAD - self._reach).T
        return np.column_stack([np.cos(angle), -np.sin(angle), -height])

    def _take_key(self, panorama: np.ndarray, free: np.ndarray, t: float) -> None:
        self._key, self._key_t = panorama, t
        self._corners = _corners(panorama, free & self._inside)
        self._are_people = len(self._corners) <= MIN_CORNERS
        if self._are_people:
            self._corners = _corners(panorama, self._inside)

    def _free_of(self, people: list[np.ndarray], turn: Turn | None = None) -> np.ndarray:
        """1 where nobody's body is."""
        free, (left_rad, up_rad) = np.ones_like(self._key), turn or (0.0, 0.0)
        for x, y, z in (position.tolist() for position in people):
            px_per_m = PX_PER_RAD / math.hypot(x, y)
            column = (self._reach[0] - math.atan2(y, x) + left_rad) * PX_PER_RAD
            top = (self._reach[1] + up_rad) * PX_PER_RAD - (z + BODY_M[1]) * px_per_m
            start, stop = (max(round(column + side * BODY_M[0] * px_per_m), 0) for side in (-1, 1))
            free[max(int(top), 0) :, start:stop] = 0
        return free

    def _changed_columns(self, panorama: np.ndarray, free: np.ndarray, is_still: bool) -> np.ndarray:
        """While the head turns, parallax and blur change everything, so nothing counts."""
        before, self._cells = self._cells, cv2.resize(panorama, None, fx=1 / CELL_PX, fy=1 / CELL_PX)
        if before is None or not is_still:
            return np.full(self.columns, before is None)
        level = cv2.mean(self._cells)[0]
        before = cv2.convertScaleAbs(before, alpha=level / (cv2.mean(before)[0] + 1e-3))  # exposure is no change
        changed = cv2.absdiff(before, self._cells) > CHANGED_LEVELS + CHANGED_SHARE * level
        return (changed & (free[::CELL_PX, ::CELL_PX] > 0)).sum(axis=0) > 1


def _corners(panorama: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return interest_points(panorama, CORNERS, CORNER_SPACING_PX, mask, CORNER_QUALITY)


def _shifts_px(guess: Turn, before: np.ndarray, after: np.ndarray) -> Iterator[tuple[int, int]]:
    guess_px = round(guess.left_rad * PX_PER_RAD), round(guess.up_rad * PX_PER_RAD)
    yield guess_px
    if math.hypot(*guess_px) > REACH_PX / 2:
        yield 0, 0
    yield _best_shift(before, after)


def _best_shift(before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """Found on the coarse structure alone, which survives the blur of a fast turn."""
    small = [thumbnail(panorama).astype(np.float32) for panorama in (before, after)]
    before, after = (np.tanh((picture - cv2.blur(picture, (5, 5))) / 12) for picture in small)
    across, up = (round(angle_rad * PX_PER_RAD / REDUCED) for angle_rad in FARTHEST_TURN_RAD)
    x, y = cv2.minMaxLoc(cv2.matchTemplate(np.pad(after, ((up, up), (across, across))), before, cv2.TM_CCORR))[3]
    return REDUCED * (x - across), REDUCED * (y - up)
