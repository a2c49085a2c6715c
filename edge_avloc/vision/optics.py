"""The cameras' geometry. No whole picture is ever rectified or turned: only what is cut out, at its subject's scale.

Cuts are made on two upright surfaces at distance 1. On the *plane*, a view point (u, v) runs right and down, and a
stereo pair's rows agree. On the *cylinder*, (angle, height) run likewise, and a turn of the head is a mere shift.
"""

import math

import cv2
import numpy as np

from edge_avloc.rig.calibration import Calibration, Lens, Size
from edge_avloc.runtime.jit import kernel

LEFT, RIGHT = 0, 1  # a single camera is the left one
ENOUGH_FOCAL_PX = 380  # larger pictures are decoded smaller, down to this
WIDEST = 1.7  # the tangent of the widest angle used, 60 degrees: beyond it the plane stretches faces too far
BARREL_REACH = 0.68  # of the picture's side: barrel distortion packs a third more angle in than a half would say
TABLE_PX = 200.0  # a lens's mapping is smooth, so a coarse table is exact enough
KNOT_ROWS = 4  # over so few rows of a cut, even a strong barrel bends by under a twentieth of a pixel
NEAREST_M = 0.15
OUTSIDE = -1e4
NO_MAP = np.empty(0, np.float32)


class Surface:
    """A table of the pixels at which a surface's points appear, from minus to plus `reach` about the optical axis."""

    def __init__(self, table: np.ndarray, reach: np.ndarray, focal_px: float) -> None:
        self.table, self._focal_px = table, focal_px
        self.reach: tuple[float, float] = tuple(reach.tolist())

    def pixels(self, x: float, y: float, step: float, size: Size, reduced: int = 1) -> np.ndarray:
        """The map of a grid that starts at (x, y), into a picture at 1/`reduced` of the decoded size."""
        column, row = (x + self.reach[0]) * TABLE_PX, (y + self.reach[1]) * TABLE_PX
        pixels = np.empty((size[1], 2 * size[0]), np.float32)
        _look_up(self.table, float(column), float(row), float(step * TABLE_PX), 1 / reduced, pixels)
        return pixels.reshape(size[1], size[0], 2)

    def cut(self, picture: np.ndarray, x: float, y: float, step: float, size: Size, reduced: int = 1) -> np.ndarray:
        """A patch whose first pixel is at (x, y), with pixels `step` apart. Black outside the picture."""
        fine = min(int(step * self._focal_px / reduced / 2) + 1, 4)  # samples across a pixel, against aliasing
        before = step * (fine - 1) / (2 * fine)
        pixels = self.pixels(x - before, y - before, step / fine, (fine * size[0], fine * size[1]), reduced)
        patch = cv2.remap(picture, pixels, NO_MAP, cv2.INTER_LINEAR)
        return patch if fine == 1 else cv2.resize(patch, size, interpolation=cv2.INTER_AREA)


@kernel
def _look_up(table: np.ndarray, column: float, row: float, step: float, scale: float, pixels: np.ndarray) -> None:
    """Fills rows of (x, y), in a picture at that `scale`: every few from the table, and the rest from those."""
    one, gain, offset, done = np.uintp(1), np.float32(scale), np.float32(scale / 2 - 0.5), 0
    for wanted in range(0, len(pixels) + KNOT_ROWS - 1, KNOT_ROWS):
        j = min(wanted, len(pixels) - 1)
        y = row + j * step
        top, down = np.uintp(y), np.float32(y - int(y))  # unsigned: no test for negative indices in the loop
        for i in range(pixels.shape[1] // 2):
            x = column + i * step
            left, right = np.uintp(x), np.float32(x - int(x))
            if not (0 <= y < table.shape[0] - 1 and 0 <= x < table.shape[1] - 1):
                pixels[j, 2 * i] = pixels[j, 2 * i + 1] = OUTSIDE
                continue
            for axis in range(2):
                above, below = table[top, left, axis], table[top + one, left, axis]
                above += right * (table[top, left + one, axis] - above)
                below += right * (table[top + one, left + one, axis] - below)
                pixels[j, 2 * i + axis] = (above + down * (below - above)) * gain + offset
        for between in range(done + 1, j):
            share = np.float32((between - done) / (j - done))
            for i in range(pixels.shape[1]):
                pixels[between, i] = pixels[done, i] + share * (pixels[j, i] - pixels[done, i])
        done = j


class Projection:
    """One camera's mapping between view points and the pixels of its decoded picture."""

    def __init__(self, lens: Lens, rotation: np.ndarray, size: Size, shrink: int) -> None:
        self._model = cv2.fisheye if lens.fisheye else cv2
        self._matrix = lens.matrix / [[shrink], [shrink], [1]]
        self._matrix[:2, 2] += 0.5 / shrink - 0.5  # pixel centres move when a picture shrinks
        self._distortion, self._rotation = lens.distortion, rotation
        self.focal_px = float(self._matrix[0, 0])
        self.size = size[0] // shrink, size[1] // shrink
        upright_size = np.abs(rotation[:2, :2]) @ self.size
        reach = np.minimum(upright_size / self.focal_px * (WIDEST if lens.fisheye else BARREL_REACH), WIDEST)
        to_table = np.array([[TABLE_PX, 0, reach[0] * TABLE_PX], [0, TABLE_PX, reach[1] * TABLE_PX], [0, 0, 1]])
        table_size = (2 * reach * TABLE_PX).astype(int).tolist()
        maps = self._model.initUndistortRectifyMap(
            self._matrix, self._distortion, rotation, to_table, table_size, cv2.CV_32FC1
        )
        self.plane = Surface(np.dstack(maps), reach, self.focal_px)

    def to_view(self, pixels: np.ndarray) -> np.ndarray:
        points = np.ascontiguousarray(pixels, float).reshape(-1, 1, 2)
        return self._model.undistortPoints(points, self._matrix, self._distortion, R=self._rotation).reshape(-1, 2)

    def to_pixel(self, u: float, v: float) -> tuple[float, float] | None:
        """None outside the picture."""
        table, reach = self.plane.table, self.plane.reach
        column, row = (u + reach[0]) * TABLE_PX, (v + reach[1]) * TABLE_PX
        if not (0 <= column < table.shape[1] - 1 and 0 <= row < table.shape[0] - 1):
            return None
        top, left = int(row), int(column)
        ((x, y), beside), (below, _) = table[top : top + 2, left : left + 2].tolist()
        x += (column - left) * (beside[0] - x) + (row - top) * (below[0] - x)
        y += (column - left) * (beside[1] - y) + (row - top) * (below[1] - y)
        return (x, y) if 0 <= x < self.size[0] and 0 <= y < self.size[1] else None

    def cylinder(self) -> Surface:
        """As much of it as the picture covers."""
        table, plane_reach = self.plane.table, np.array(self.plane.reach)
        inside: np.ndarray = np.asarray(((table >= 0) & (table < self.size)).all(axis=2))
        middle_column, middle_row = (plane_reach * TABLE_PX).astype(int)
        widest = np.abs(np.flatnonzero(inside[middle_row]) - middle_column).max() / TABLE_PX
        highest = np.abs(np.flatnonzero(inside[:, middle_column]) - middle_row).max() / TABLE_PX
        reach = np.array([math.atan(widest), highest])
        angle, height = np.meshgrid(*(np.arange(-half, half + 2 / TABLE_PX, 1 / TABLE_PX) for half in reach))
        on_plane = ((np.dstack([np.tan(angle), height / np.cos(angle)]) + plane_reach) * TABLE_PX).astype(np.float32)
        table = cv2.remap(table, on_plane, NO_MAP, cv2.INTER_LINEAR, borderValue=(OUTSIDE, OUTSIDE))
        return Surface(table, reach, self.focal_px)


class Optics:
    """One camera, or a rectified pair. `rotation_deg` is how far clockwise their pictures are from upright."""

    def __init__(self, calibration: Calibration, rotation_deg: int = 0) -> None:
        assert calibration.size
        self.size, self.baseline_m, lenses = calibration.size, calibration.baseline_m, calibration.lenses
        self.shrink = max(k for k in (1, 2, 4, 8) if k == 1 or lenses[0].matrix[0, 0] / k >= ENOUGH_FOCAL_PX)
        upright = cv2.Rodrigues(np.array([0.0, 0.0, math.radians(rotation_deg)]))[0]
        rotations = [upright]
        self.order: tuple[int, ...] = (0,)  # of a frame's pictures, left first
        if len(lenses) == 2:
            # The rectifying rotations depend on the cameras' relative pose alone, whatever the lenses.
            plain = (lenses[0].matrix, np.zeros(4)) * 2
            between = upright @ calibration.rotation @ upright.T, upright @ calibration.translation_m[:, None]
            rotations = [rectify @ upright for rectify in cv2.stereoRectify(*plain, self.size, *between)[:2]]
            self.order = (0, 1) if (rotations[1] @ calibration.translation_m)[0] < 0 else (1, 0)
        self.cameras = [Projection(lenses[k], rotations[k], self.size, self.shrink) for k in self.order]
        self.focal_px = self.cameras[LEFT].focal_px
        self.cylinder = self.cameras[LEFT].cylinder()
        self.lens_m = np.array([0.0, self.baseline_m / 2, 0.0])  # the left one's place in the head frame

    def project(self, point: np.ndarray, side: int = LEFT) -> tuple[float, float]:
        """The view point of a point that lies ahead in the head frame."""
        x, y, z = point.tolist()
        return ((0.5 - side) * self.baseline_m - y) / x, -z / x

    def at_depth(self, point: np.ndarray, depth_m: float) -> np.ndarray:
        """`point`, slid along the left camera's line of sight."""
        return self.lens_m + (point - self.lens_m) * (depth_m / point[0])

    def pixel(self, point: np.ndarray, side: int = LEFT) -> tuple[float, float] | None:
        """Where a camera's decoded picture shows a point of the head frame, if it does."""
        return self.cameras[side].to_pixel(*self.project(point, side)) if point[0] > NEAREST_M else None

    def sees(self, point: np.ndarray, margin_m: float = 0.0) -> bool:
        """Whether every camera has `point` in view, with `margin_m` to spare on each side."""
        if (depth_m := point.item(0)) <= NEAREST_M:
            return False
        (u, v), margin = self.project(point), margin_m / depth_m
        rightmost_u = u - self.baseline_m / depth_m  # in the right camera, if there is one
        return bool(self.cameras[LEFT].to_pixel(u + margin, v) and self.cameras[-1].to_pixel(rightmost_u - margin, v))

    def frame_pixels(self, point: np.ndarray) -> list[tuple[float, float]] | None:
        """Where each of a frame's pictures shows a point, at their full size."""
        pixels = [self.pixel(point, side) for side in self.order]
        return [(x * self.shrink, y * self.shrink) for x, y in filter(None, pixels)] if all(pixels) else None
