"""Rectified geometry. No whole picture is ever rectified: only small patches, each at the scale of its subject.

A *view point* (u, v) is a place on the rectified image plane at distance 1: u to the right, v down.
"""

import cv2
import numpy as np

from edge_avloc.rig.calibration import Calibration, Lens

LEFT, RIGHT = 0, 1
ENOUGH_FOCAL_PX = 380  # larger pictures are decoded smaller, down to this
WIDEST = 1.7  # the tangent of the widest angle used, 60 degrees: beyond it the plane stretches faces too far


class Eye:
    """One camera's mapping between view points and the pixels of its decoded picture."""

    def __init__(self, lens: Lens, rotation: np.ndarray, size: tuple[int, int], shrink: int) -> None:
        self._model = cv2.fisheye if lens.fisheye else cv2
        self._matrix = lens.matrix / [[shrink], [shrink], [1]]
        self._matrix[:2, 2] += 0.5 / shrink - 0.5  # pixel centres move when a picture shrinks
        self._distortion, self._rotation = lens.distortion, rotation
        self.focal_px = focal = float(self._matrix[0, 0])
        self.size = width, height = size[0] // shrink, size[1] // shrink
        # Barrel distortion packs up to a third more angle into the picture than its focal length suggests.
        self._reach = np.minimum(np.array([width, height]) / focal * (WIDEST if lens.fisheye else 0.68), WIDEST)
        self._table_px = min(focal, 200.0)  # the mapping is smooth, so a coarse table is exact enough
        (u0, v0), table_size = self._reach * self._table_px, (2 * self._reach * self._table_px).astype(int)
        plane = np.array([[self._table_px, 0, u0], [0, self._table_px, v0], [0, 0, 1]])
        maps = self._model.initUndistortRectifyMap(
            self._matrix, self._distortion, rotation, plane, table_size.tolist(), cv2.CV_32FC1
        )
        self._table = np.dstack(maps)

    def to_view(self, pixels: np.ndarray) -> np.ndarray:
        points = np.ascontiguousarray(pixels, float).reshape(-1, 1, 2)
        return self._model.undistortPoints(points, self._matrix, self._distortion, R=self._rotation).reshape(-1, 2)

    def to_pixel(self, u: float, v: float) -> tuple[float, float] | None:
        """None outside the picture."""
        column, row = (u + self._reach[0]) * self._table_px, (v + self._reach[1]) * self._table_px
        if not (0 <= column < self._table.shape[1] - 1 and 0 <= row < self._table.shape[0] - 1):
            return None
        top, left = int(row), int(column)
        (here, beside), (below, _) = self._table[top : top + 2, left : left + 2].tolist()
        x, y = (h + (column - left) * (r - h) + (row - top) * (b - h) for h, r, b in zip(here, beside, below))
        return (x, y) if 0 <= x < self.size[0] and 0 <= y < self.size[1] else None

    def patch(self, picture: np.ndarray, u: float, v: float, step: float, size: tuple[int, int]) -> np.ndarray:
        """A rectified patch whose first pixel is at (u, v), with pixels `step` apart. Black outside the picture."""
        fine = min(int(step * self.focal_px / 2) + 1, 4)  # samples across a patch pixel, against aliasing
        scale, first = step * self._table_px / fine, (1 - fine) / 2
        column, row = (u + self._reach[0]) * self._table_px, (v + self._reach[1]) * self._table_px
        to_table = np.array([[scale, 0, column + first * scale], [0, scale, row + first * scale]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(
            self._table, to_table, (fine * size[0], fine * size[1]), flags=flags, borderValue=OUTSIDE
        )
        patch = cv2.remap(picture, pixels, NO_MAP, cv2.INTER_LINEAR)
        return patch if fine == 1 else cv2.resize(patch, size, interpolation=cv2.INTER_AREA)


OUTSIDE = (-1e4, -1e4)
NO_MAP = np.empty(0, np.float32)


class Optics:
    def __init__(self, calibration: Calibration) -> None:
        assert calibration.size
        self.size, self.baseline_m = calibration.size, calibration.baseline_m
        lenses = calibration.first, calibration.second
        self.shrink = max(k for k in (1, 2, 4, 8) if k == 1 or lenses[0].matrix[0, 0] / k >= ENOUGH_FOCAL_PX)
        # The rectifying rotations depend on the cameras' relative pose alone, whatever the lenses.
        plain = (lenses[0].matrix, np.zeros(4)) * 2
        rotations = cv2.stereoRectify(*plain, self.size, calibration.rotation, calibration.translation_m[:, None])[:2]
        self.order = (0, 1) if (rotations[1] @ calibration.translation_m)[0] < 0 else (1, 0)  # left first
        self.eyes = [Eye(lenses[k], rotations[k], self.size, self.shrink) for k in self.order]

    def project(self, point: np.ndarray, side: int = LEFT) -> tuple[float, float]:
        """The view point of a point that lies ahead in the head frame."""
        x, y, z = point.tolist()
        return ((0.5 - side) * self.baseline_m - y) / x, -z / x

    def triangulate(self, view_points: np.ndarray, disparity: np.ndarray) -> np.ndarray:
        """Head-frame points from left view points, by way of the paper's cyclopean (u, v, d)."""
        points = np.empty((len(disparity), 3))
        points[:, 0] = depth = self.baseline_m / disparity
        points[:, 1] = (disparity / 2 - view_points[:, 0]) * depth
        points[:, 2] = -view_points[:, 1] * depth
        return points

    def pixel(self, point: np.ndarray, side: int) -> tuple[float, float] | None:
        """Where a camera's decoded picture shows a point of the head frame, if it does."""
        return self.eyes[side].to_pixel(*self.project(point, side)) if point[0] > 0.15 else None

    def sees(self, point: np.ndarray, margin_m: float = 0.0) -> bool:
        """Whether both cameras have `point` in view, with `margin_m` to spare on each side."""
        beside = np.array([0.0, margin_m, 0.0])
        return bool(self.pixel(point - beside, LEFT) and self.pixel(point + beside, RIGHT))

    def frame_pixels(self, point: np.ndarray) -> tuple[tuple[float, float], tuple[float, float]] | None:
        """Where the frame's first and second pictures show a point, at their full size."""
        first, second = (self.pixel(point, side) for side in self.order)
        if not first or not second:
            return None
        return (first[0] * self.shrink, first[1] * self.shrink), (second[0] * self.shrink, second[1] * self.shrink)
