"""One face, followed from frame to frame by its interest points.

Every patch is cut at the same size in metres, so a face looks alike at any range and costs the same in any picture.
A point's offset from the face's centre is known from the frame before, so each point, once found again and matched
in the other camera, is an observation of that centre. Clustering them is left to `fusion.gem`.
"""

import math

import cv2
import numpy as np

from edge_avloc.observations.seen import MAX_POINTS
from edge_avloc.vision.matching import interest_points, match
from edge_avloc.vision.optics import LEFT, RIGHT, Optics

FACE_HEIGHT_M = 0.19
PIXEL_M = 0.006
PATCH_PX = 80
MIDDLE = PATCH_PX // 2
INNER_PX = 20  # half the side of the square that holds the face
EDGE_M = 0.055  # any nearer to the picture's edge, the points would hold on to the edge
AROUND_M = np.array([[0, 0.19, 0], [0, -0.19, 0], [0, 0, 0.24]])  # clear of any head
MIN_POINTS = 6
FEATURES = cv2.ellipse(np.zeros((32, 32), np.uint8), (16, 16), (9, 13), 0, 0, 360, (255,), -1)  # brows to chin
_steps = np.arange(-14, 15) ** 2.0
SURPRISE = (0.001 * (_steps[:, None] + _steps)).astype(np.float32)  # prefers the nearer of two equal matches


class View:
    """One frame, decoded."""

    def __init__(self, stereo: Optics, pictures: list[np.ndarray]) -> None:
        """Takes the frame's first and second picture. Grey ones serve for following faces, but not for finding them."""
        pictures = [pictures[k] for k in stereo.order]
        self.stereo, self.colour = stereo, pictures[LEFT]
        self.pictures = [cv2.cvtColor(p, cv2.COLOR_BGR2GRAY) if p.ndim == 3 else p for p in pictures]

    def patch(self, point: np.ndarray, size: tuple[int, int], side: int = LEFT) -> np.ndarray:
        """A rectified grey patch with the head-frame `point` at its middle pixel."""
        return self._cut(self.pictures[side], side, point, size, PIXEL_M)

    def colour_patch(self, point: np.ndarray, size: tuple[int, int], pixel_m: float) -> np.ndarray:
        return self._cut(self.colour, LEFT, point, size, pixel_m)

    def _cut(
        self, picture: np.ndarray, side: int, point: np.ndarray, size: tuple[int, int], pixel_m: float
    ) -> np.ndarray:
        u, v = self.stereo.project(point, side)
        step = pixel_m / point[0]
        return self.stereo.eyes[side].patch(picture, u - size[0] // 2 * step, v - size[1] // 2 * step, step, size)


def moved(point: np.ndarray, shift_px: np.ndarray) -> np.ndarray:
    """The point at the same depth that lies `shift_px` from `point` in its patch."""
    return point - PIXEL_M * np.array([0.0, shift_px[0], shift_px[1]])


def measure_depth(view: View, guess: np.ndarray) -> np.ndarray | None:
    """The surface on the left camera's line of sight through `guess`, if it is at 0.45 to 2.5 times that depth."""
    disparity_px = view.stereo.baseline_m / PIXEL_M
    nearer, farther = math.ceil(1.2 * disparity_px) + 1, math.ceil(0.6 * disparity_px) + 1
    size = (2 * (INNER_PX + nearer), 2 * INNER_PX)
    left, right = view.patch(guess, size), view.patch(guess, size, RIGHT)
    points = _features(left, size[0] // 2, INNER_PX)
    # A row either way forgives a calibration that has aged.
    shifts = np.concatenate([match(left, right, points, (-nearer, farther), (dy, dy), True)[:, 0] for dy in (0, -1, 1)])
    agreeing = np.abs(shifts[:, None] - shifts) < 0.5 + 0.04 * disparity_px
    if not len(points) or agreeing.sum(axis=1).max() < max(MIN_POINTS, 0.7 * len(points)):
        return None
    share = 1 - np.median(shifts[agreeing[agreeing.sum(axis=1).argmax()]]) / disparity_px
    camera = np.array([0.0, view.stereo.baseline_m / 2, 0.0])
    return camera + (guess - camera) / share if share > 0.2 else None


def is_flat(view: View, position: np.ndarray) -> bool:
    """Whether what lies beside and above a face is in one plane with it, as on a poster or a screen."""
    depths_m = []
    for offset in AROUND_M:
        if (surface := measure_depth(view, position + offset)) is None:
            return False
        depths_m.append(surface[0] - position[0])
    left, right, above = depths_m
    return max(abs(left + right) / 2, abs(above)) < 0.05 + 0.015 * position[0]


def _features(patch: np.ndarray, x: int, y: int) -> np.ndarray:
    return interest_points(patch[y - 16 : y + 16, x - 16 : x + 16], MAX_POINTS, 2, FEATURES) + np.array(
        [x - 16, y - 16]
    )


class Face:
    def __init__(self, view: View, position: np.ndarray, key: int) -> None:
        self.key = key
        self.position = position  # in the head frame, at the last frame
        self.centres = np.empty((0, 3))  # each point's observation of `position`
        self.offsets_px = np.empty((0, 2))  # where on the face those points are
        self.lips: float | None = None  # how much more the mouth changed than the nose and cheeks, as a log ratio
        self.appearance: np.ndarray | None = None
        self.confirmations = 0  # by the detector
        self.confirmed_t = self.checked_t = -math.inf
        self.recentre(view, position)

    def recentre(self, view: View, position: np.ndarray) -> None:
        self.position = position
        self._square = view.patch(position, (2 * INNER_PX, 2 * INNER_PX))

    def follow(self, view: View, expected: np.ndarray) -> bool:
        """Finds the face near where it is `expected`. False if it is gone or hidden."""
        if expected[0] < 0.15:
            return False
        before, left = self._square, view.patch(expected, (PATCH_PX, PATCH_PX))
        x, y = _rough_shift(before, left)
        points = _features(before, INNER_PX, INNER_PX)
        square = np.ascontiguousarray(
            left[MIDDLE + y - INNER_PX :, MIDDLE + x - INNER_PX :][: 2 * INNER_PX, : 2 * INNER_PX]
        )
        shifts = match(before, square, points, (-3, 3), (-3, 3))
        found = shifts[:, 0] > -np.inf
        points, shifts = points[found], shifts[found]

        # The right patch is cut where the face should be, so what is left of the disparity is small.
        rough = moved(expected, np.array([x, y]))
        if not view.stereo.sees(rough, EDGE_M):
            return False
        disparity_px = view.stereo.baseline_m / PIXEL_M
        reach = 2 + int(0.15 * disparity_px)
        right = view.patch(rough, (2 * INNER_PX, 2 * INNER_PX), RIGHT)
        residuals = match(square, right, points + np.rint(shifts).astype(np.intp), (-reach, reach), both_ways=True)[
            :, 0
        ]
        found = residuals < 0.5 * disparity_px
        if np.count_nonzero(found) < MIN_POINTS:
            return False
        step = PIXEL_M / expected[0]
        seen = np.column_stack([shifts[found], disparity_px - residuals[found]]) * step
        ranked = np.sort(seen, axis=0)
        seen = np.vstack([seen, (ranked[len(seen) // 2] + ranked[(len(seen) - 1) // 2]) / 2])  # and their median
        centres = view.stereo.triangulate(seen[:, :2] + view.stereo.project(rough), seen[:, 2])
        self.centres, self.offsets_px = centres[:-1], points[found] - INNER_PX
        self.recentre(view, centres[-1])
        self.lips = _lip_motion(before, self._square)
        return True


def _rough_shift(square: np.ndarray, patch: np.ndarray) -> tuple[int, int]:
    """The whole face's shift from the middle of `patch`, found at half size."""
    template, area = (cv2.resize(picture, None, fx=0.5, fy=0.5) for picture in (square[4:-4, 8:-8], patch[4:-4, 8:-8]))
    scores = cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED)
    x, y = cv2.minMaxLoc(scores - SURPRISE[4:-4, 4:-4])[3]
    return 2 * x - (MIDDLE - INNER_PX), 2 * y - (MIDDLE - INNER_PX)


def _lip_motion(before: np.ndarray, after: np.ndarray) -> float:
    """Noise, light and a turning head change the whole face alike, and so cancel."""
    change = cv2.subtract(after, before, dtype=cv2.CV_32F)
    mouth = cv2.meanStdDev(change[INNER_PX + 4 : INNER_PX + 14, INNER_PX - 6 : INNER_PX + 7])[1].item()
    nose = cv2.meanStdDev(change[INNER_PX - 5 : INNER_PX + 3, INNER_PX - 8 : INNER_PX + 9])[1].item()
    return math.log((mouth + 0.5) / (nose + 0.5))
