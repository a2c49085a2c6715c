"""Tells a person from a picture of one. A person stirs, if only by a blink, and a head is curved."""

import math

import cv2
import numpy as np

from edge_avloc.vision.matching import SQUARE_PX
from edge_avloc.vision.ranging import RangeSource, level_m
from edge_avloc.vision.view import PIXEL_M, View

SLACK_PX = 0.15  # edges flicker by this much in a still picture, from noise and compression
NOISE_MARGIN = 4.5  # standard deviations, for a change in one place
SHIFT_MARGIN = 14.0  # likewise for a shift, and three times as many since neighbouring pixels share their noise
LEAST_LEVELS = 3.0
FEATURES = np.s_[4:-4, 6:-6]
CLEAR_MOVE_M = 0.04  # well beyond the scatter of the detector's corrections
MAX_GAIN = 1.1  # beyond this change of exposure, two patches no longer compare
GLARE_LEVEL = 245
REST_PER_STIR_S, MAX_REST_S = 0.25, 2.0  # between tests of someone who has stirred again and again

HEAD_CURVATURE = 6.5  # per metre: the surface falls back by this times the square of the distance from the middle
SOLID_SHARE = 0.45  # of that, between a head and a screen
FRAME_EVERY_S = 2.0  # between looks for what surrounds a flat face
RELIEF_LOOKS = 40  # after so many, only errors are left that more looks would repeat
REPEATED_SHARE = 0.35  # of the variance of one look's estimate
RIDGE = 1e-9 * np.eye(5)  # for points that lie in a line, or exactly on the bowl
AROUND_M = np.array([[0, 0.19, 0], [0, -0.19, 0], [0, 0, 0.24]])  # clear of any head


class Stirring:
    """Compares a face with how the same place looked some time ago."""

    def __init__(self) -> None:
        self._place: np.ndarray | None = None
        self._then = np.empty(0, np.float32)
        self._stirs, self._next_t = 0, -math.inf

    def __call__(self, view: View, position: np.ndarray, tremor_rad: float | None) -> bool | None:
        """`tremor_rad` is how far the camera may have trembled; None if it has turned, and so nothing can be told."""
        stirs = None
        if tremor_rad is not None and self._place is not None:
            if view.t < self._next_t:
                return None
            stirs = self._has_changed(view, position, self._place, tremor_rad * position[0] / PIXEL_M)
            if stirs is False:
                return False
            self._stirs += bool(stirs)
            self._next_t = view.t + min(REST_PER_STIR_S * self._stirs, MAX_REST_S)
        self._place, self._then = position, _smooth_patch(view, position)
        return stirs

    def _has_changed(self, view: View, position: np.ndarray, place: np.ndarray, tremor_px: float) -> bool | None:
        if math.dist(view.optics.at_depth(position, place[0]), place) > CLEAR_MOVE_M:
            return True
        then, now = self._then, _smooth_patch(view, place)
        gain = (then.mean() + 1) / (now.mean() + 1)
        if not 1 / MAX_GAIN < gain < MAX_GAIN:
            return None
        change = gain * now - then
        change = (change - cv2.blur(change, (11, 11)))[FEATURES]  # a shadow that falls on it is smooth
        slopes = np.array([cv2.Sobel(then, cv2.CV_32F, *axis, scale=1 / 8)[FEATURES] for axis in ((1, 0), (0, 1))])
        usable = np.maximum(then, now)[FEATURES] < GLARE_LEVEL
        change, slopes = (change * usable).ravel(), (slopes * usable).reshape(2, -1)
        # The shift that best explains the change, as Lucas and Kanade find it; and then whatever that leaves.
        stiffness = slopes @ slopes.T + np.eye(2)
        shift_px = np.linalg.solve(stiffness, slopes @ change)
        rest = np.abs(change - shift_px @ slopes)
        noise = 1.5 * np.partition(rest, len(rest) // 2)[len(rest) // 2]  # a standard deviation, from the median
        is_certain = shift_px @ stiffness @ shift_px > (SHIFT_MARGIN * noise) ** 2
        has_shifted = is_certain and math.hypot(*shift_px) > SLACK_PX + tremor_px
        clipped = abs(gain - 1) * GLARE_LEVEL / 2  # one colour may have reached its limit, and not grown with the rest
        beyond_edges = rest - (SLACK_PX + tremor_px) * np.hypot(*slopes)
        return bool(has_shifted or beyond_edges.max() > max(NOISE_MARGIN * noise, LEAST_LEVELS) + clipped)


def _smooth_patch(view: View, position: np.ndarray) -> np.ndarray:
    return cv2.blur(view.patch(position, (SQUARE_PX, SQUARE_PX)).astype(np.float32), (3, 3))


class Relief:
    """Fits a tilted bowl to the depths of a face's points, look after look."""

    def __init__(self) -> None:
        self.looks, self._sum, self._precision = 0, 0.0, 1e-9
        self._is_framed, self._frame_t = False, -math.inf

    def add(self, offsets_m: np.ndarray, depths_m: np.ndarray, noise_m: float) -> None:
        if self.looks == RELIEF_LOOKS:
            return
        # The last two rows of the Cholesky factor are the bowl and the depths, less what a plane explains of them.
        _, across, up = offsets_m.T
        columns = np.array([np.ones(len(up)), across, up, HEAD_CURVATURE * (across**2 + up**2 / 2), depths_m])
        (bowl, _), (along, rest) = np.linalg.cholesky(columns @ columns.T + RIDGE)[3:, 3:].tolist()
        variance_m2 = max((along**2 + rest**2) / len(up), noise_m**2)
        self.looks += 1
        self._sum += bowl * along / variance_m2
        self._precision += bowl**2 / variance_m2

    @property
    def share(self) -> tuple[float, float]:
        """Of a head's curvature, and the standard deviation of that."""
        return self._sum / self._precision, math.sqrt((1 + REPEATED_SHARE * self.looks) / self._precision)

    def is_solid(self, view: View, source: RangeSource, position: np.ndarray, facing: bool) -> bool | None:
        """A flat face is on a screen only if something beside it is as far away. A cheek is flat too."""
        share, doubt = self.share
        if share > max(2.2 * doubt, SOLID_SHARE):
            return True
        if not facing or share + 2 * doubt > SOLID_SHARE:
            return None
        if view.t >= self._frame_t + FRAME_EVERY_S:
            self._frame_t, self._is_framed = view.t, source.is_level_beside(view, position)
        return False if self._is_framed else None


def lies_in_wall(view: View, source: RangeSource, position: np.ndarray) -> bool:
    """Whether what is beside and above a face is in one plane with it, as on a poster or a screen."""
    depths_m = []
    for offset in AROUND_M:
        if (surface := source.surface(view, position + offset)) is None:
            return False
        depths_m.append(surface[0] - position[0])
    left, right, above = depths_m
    return max(abs(left + right) / 2, abs(above)) < level_m(position[0])
