"""The three sources of range: a stereo pair's disparity, a depth picture, and a face's size.

Nothing else knows which one is at work. Each gives depths, along the optical axis, and says how far to trust them.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edge_avloc.runtime.jit import kernel
from edge_avloc.vision.matching import MIDDLE, MIN_POINTS, SQUARE_PX, face_points, match
from edge_avloc.vision.optics import RIGHT, Optics
from edge_avloc.vision.view import PIXEL_M, View, moved

FACE_HEIGHT_M = 0.187  # from hairline to chin, as the detector draws its box in a close-up
WELL_APART_PX = 6  # for two points to show a change of size
BESIDE_M = (0.14, 0.4)  # from the middle of a face: clear of any head, and as far as a screen reaches


@dataclass(frozen=True, eq=False)
class Followed:
    """A face's points, found again in a new picture."""

    position: np.ndarray  # roughly; `square` is cut about it
    square: np.ndarray
    points_px: np.ndarray  # in the last picture's square
    shifts_px: np.ndarray  # from there to this one's

    @property
    def now_px(self) -> np.ndarray:
        return self.points_px + np.rint(self.shifts_px).astype(np.intp)


class RangeSource(Protocol):
    measures: bool  # if not, it only guesses, and cannot tell a face's true size or shape
    nearness_noise: float  # of one point's inverse range, per metre

    def surface(self, view: View, guess: np.ndarray) -> np.ndarray | None:
        """Where the left camera's line of sight through `guess` meets the scene, if that can be told."""

    def depths_m(self, view: View, face: Followed) -> np.ndarray:
        """Each point's; NaN where it is unknown."""

    def doubt(self, depth_m: float) -> float:
        """The error that all depths share, as a share of the range."""

    def is_level_beside(self, view: View, position: np.ndarray) -> bool:
        """Whether something next to a face is at its depth, as the rest of a screen is."""


def level_m(depth_m: float) -> float:
    """Within which two depths are the same."""
    return 0.05 + 0.015 * depth_m


class Disparity:
    """Lenses shift with heat and knocks. A shift up or down shows, and is learnt. One sideways passes for a change of
    range, and can only be admitted."""

    measures = True
    NOISE_PX = 0.12
    UNSEEN_SHIFT_RAD = 0.001  # 0.4 px at 640 px across
    SIDEWAYS_SHARE = 0.6  # of the shift up or down: whatever caused that will have caused some sideways too
    SHIFT_MEMORY = 30  # measurements
    LEARN_EVERY_S = 1.0
    EDGE_LEVELS = 12.0
    NEARER, FARTHER = 1.5, 0.7  # how far from a guess's disparity to search, as shares of it

    def __init__(self, optics: Optics) -> None:
        self._baseline_m = optics.baseline_m
        self._disparity_px = optics.baseline_m / PIXEL_M  # in a patch, of whatever lies at the patch's own depth
        self.nearness_noise = self.NOISE_PX / (optics.focal_px * optics.baseline_m)
        self.drop_rad = 0.0  # how much lower the right camera shows things than its calibration says
        self._measurements, self._learn_t = 0, -math.inf

    def surface(self, view: View, guess: np.ndarray) -> np.ndarray | None:
        nearer, farther = (math.ceil(share * self._disparity_px) + 1 for share in (self.NEARER, self.FARTHER))
        size = (SQUARE_PX + 2 * nearer, SQUARE_PX)
        left, right = view.patch(guess, size), self._right_patch(view, guess, size)
        points = face_points(left)
        # A row either way forgives a shift that is not yet learnt.
        shifts = np.concatenate(
            [match(left, right, points, (-nearer, farther), (y, y), True)[:, 0] for y in (0, -1, 1)]
        )
        agreeing = np.abs(shifts[:, None] - shifts) < 0.5 + 0.04 * self._disparity_px
        if not len(points) or agreeing.sum(axis=1).max() < max(MIN_POINTS, 0.7 * len(points)):
            return None
        share = 1 - np.median(shifts[agreeing[agreeing.sum(axis=1).argmax()]]) / self._disparity_px
        return view.optics.at_depth(guess, guess[0] / share) if share > 0.2 else None

    def depths_m(self, view: View, face: Followed) -> np.ndarray:
        """The right patch is cut where the face should be, so what is left of the disparity is small."""
        reach, points = 2 + int(0.15 * self._disparity_px), face.now_px
        right = self._right_patch(view, face.position, (SQUARE_PX, SQUARE_PX))
        residuals = match(face.square, right, points, (-reach, reach), both_ways=True)[:, 0]
        if view.t >= self._learn_t:
            self._learn(match(face.square, right, points, (-reach, reach), (-2, 2))[:, 1], face.position[0], view.t)
        return face.position[0] / np.where(
            residuals < 0.5 * self._disparity_px, 1 - residuals / self._disparity_px, np.nan
        )

    def doubt(self, depth_m: float) -> float:
        return math.hypot(self.UNSEEN_SHIFT_RAD, self.SIDEWAYS_SHARE * self.drop_rad) * depth_m / self._baseline_m

    def is_level_beside(self, view: View, position: np.ndarray) -> bool:
        """Then its upright edges, which are all that a plain frame has, lie alike in both patches."""
        near_px, far_px = (round(metres / PIXEL_M) for metres in BESIDE_M)
        size = (2 * far_px, SQUARE_PX)
        both = np.array([view.patch(position, size), self._right_patch(view, position, size)], float)
        edges = np.diff(both.reshape(2, 4, -1, size[0]).mean(axis=2))
        sides = edges[..., : far_px - near_px], edges[..., far_px + near_px :]
        return any(
            np.ptp(side[0]) > self.EDGE_LEVELS and np.corrcoef(side.reshape(2, -1))[0, 1] > 0.9 for side in sides
        )

    def _right_patch(self, view: View, point: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return view.patch(moved(point, (0, self.drop_rad * point[0] / PIXEL_M)), size, RIGHT)

    def _learn(self, drops_px: np.ndarray, depth_m: float, t: float) -> None:
        drops_px = drops_px[np.isfinite(drops_px)]
        if len(drops_px) >= MIN_POINTS:
            self._measurements = min(self._measurements + 1, self.SHIFT_MEMORY)
            self.drop_rad += float(np.median(drops_px)) * PIXEL_M / depth_m / self._measurements
            self._learn_t = t + self.LEARN_EVERY_S * (self._measurements == self.SHIFT_MEMORY)


class DepthPicture:
    measures = True
    nearness_noise = 0.005
    DOUBT, DOUBT_PER_M = 0.004, 0.002  # its makers promise 2% at 2 m as the worst case
    OFF_FACE_M = 0.15  # a point this far from the others has the depth of what is behind or before the face

    def surface(self, view: View, guess: np.ndarray) -> np.ndarray | None:
        steps = np.arange(MIDDLE - 8, MIDDLE + 9, 2)
        depths_m = self._read(view, guess, np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2))
        known_m = depths_m[np.isfinite(depths_m)]
        return view.optics.at_depth(guess, float(np.median(known_m))) if 3 * len(known_m) > len(depths_m) else None

    def depths_m(self, view: View, face: Followed) -> np.ndarray:
        depths_m = self._read(view, face.position, face.now_px)
        if len(known_m := depths_m[np.isfinite(depths_m)]):
            depths_m[np.abs(depths_m - np.median(known_m)) > self.OFF_FACE_M] = np.nan
        return depths_m

    def doubt(self, depth_m: float) -> float:
        return self.DOUBT + self.DOUBT_PER_M * depth_m

    def is_level_beside(self, view: View, position: np.ndarray) -> bool:
        beside = (self.surface(view, position + np.array([0, side * BESIDE_M[0] * 1.25, 0])) for side in (-1, 1))
        return any(each is not None and abs(each[0] - position[0]) < level_m(position[0]) for each in beside)

    def _read(self, view: View, position: np.ndarray, points_px: np.ndarray) -> np.ndarray:
        if view.depth_mm is None:
            return np.full(len(points_px), np.nan)
        camera, (u, v), step = view.optics.cameras[0], view.optics.project(position), PIXEL_M / position[0]
        pixels = camera.plane.pixels(u - MIDDLE * step, v - MIDDLE * step, step, (SQUARE_PX, SQUARE_PX))
        x, y = points_px.clip(0, SQUARE_PX - 1).T
        depth_size = np.array(view.depth_mm.shape[::-1])
        places = np.floor((pixels[y, x] + 0.5) * depth_size / camera.size).astype(int)
        inside = places.clip(0, depth_size - 1)
        depths_mm = view.depth_mm[inside[:, 1], inside[:, 0]] * (inside == places).all(axis=1)
        return np.where(depths_mm > 0, depths_mm / 1000, np.nan)


class FaceSize:
    """Takes every face to be of the usual size. The detector says how large it looks, and the points how it grows."""

    measures = False
    nearness_noise = 0.01
    DOUBT = 0.07  # adults' faces differ by some 5%, and so do the detector's boxes; a child is put too far away
    MAX_GROWTH = 0.12  # between two pictures

    def surface(self, view: View, guess: np.ndarray) -> np.ndarray | None:
        return guess

    def depths_m(self, view: View, face: Followed) -> np.ndarray:
        """A face narrows as it turns, and lengthens as it talks. Only growth both ways is a change of range."""
        wider, taller = _growth(face, 0), _growth(face, 1)
        growth = math.copysign(min(abs(wider), abs(taller), self.MAX_GROWTH), wider) if wider * taller > 0 else 0.0
        return np.full(len(face.points_px), face.position[0] / (1 + growth))

    def doubt(self, depth_m: float) -> float:
        return self.DOUBT

    def is_level_beside(self, view: View, position: np.ndarray) -> bool:
        return False


def _growth(face: Followed, axis: int) -> float:
    """The median over all pairs of points that are well apart."""
    growths = np.empty(len(face.points_px) ** 2)
    growths = growths[: _pair_growths(face.points_px, face.shifts_px, axis, growths)]
    growths.sort()
    return growths.item(len(growths) // 2) if len(growths) >= MIN_POINTS else 0.0


@kernel
def _pair_growths(points_px: np.ndarray, shifts_px: np.ndarray, axis: int, growths: np.ndarray) -> int:
    count = 0
    for i in range(len(points_px)):
        for j in range(len(points_px)):
            apart_px = points_px[i, axis] - points_px[j, axis]
            if apart_px > WELL_APART_PX:
                growths[count] = (shifts_px[i, axis] - shifts_px[j, axis]) / apart_px
                count += 1
    return count


def range_sources(kind: str, optics: Optics) -> list[RangeSource]:
    """The best first. A depth picture has holes, where size serves; a stereo pair that finds no depth is at fault."""
    if kind == "stereo":
        return [Disparity(optics)]
    return [DepthPicture(), FaceSize()] if kind == "depth" else [FaceSize()]
