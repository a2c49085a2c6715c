"""One frame, decoded, and what is cut out of it.

A patch of a face has the same size in metres at any range, so a face looks alike and costs the same in any picture.
"""

import functools
import math

import cv2
import numpy as np

from edge_avloc.rig.calibration import Size
from edge_avloc.vision.optics import LEFT, Optics
from edge_avloc.windows.window import Frame

PIXEL_M = 0.006
REDUCED = 4  # the size of a thumbnail, against the decoded picture's


class View:
    def __init__(self, optics: Optics, frame: Frame, pictures: list[np.ndarray]) -> None:
        """`pictures` are the frame's, in BGR. Grey ones serve for `patch` alone."""
        self.optics, self.frame, self.t = optics, frame, frame.t
        self.pictures = [pictures[k] for k in optics.order]  # left first

    @functools.cached_property
    def thumbnail(self) -> np.ndarray:
        return thumbnail(self.pictures[LEFT])

    @functools.cached_property
    def depth_mm(self) -> np.ndarray | None:
        return self.frame.depth_mm()

    def patch(self, point: np.ndarray, size: Size, side: int = LEFT, pixel_m: float = PIXEL_M) -> np.ndarray:
        """A rectified grey patch with the head-frame `point` at its middle pixel."""
        return grey(self._cut(side, point, size, pixel_m))

    def colour_patch(self, point: np.ndarray, size: Size, pixel_m: float) -> np.ndarray:
        return self._cut(LEFT, point, size, pixel_m)

    def strip(self, start_rad: float, stop_rad: float, px_per_rad: float) -> np.ndarray:
        """In colour, the whole height of the cylinder between two angles."""
        cylinder = self.optics.cylinder
        size = math.ceil((stop_rad - start_rad) * px_per_rad), math.ceil(2 * cylinder.reach[1] * px_per_rad)
        is_coarse = px_per_rad * REDUCED < 1.2 * self.optics.focal_px
        picture, reduced = (self.thumbnail, REDUCED) if is_coarse else (self.pictures[LEFT], 1)
        return cylinder.cut(picture, start_rad, -cylinder.reach[1], 1 / px_per_rad, size, reduced)

    def _cut(self, side: int, point: np.ndarray, size: Size, pixel_m: float) -> np.ndarray:
        (u, v), step = self.optics.project(point, side), pixel_m / point.item(0)
        first = u - size[0] // 2 * step, v - size[1] // 2 * step
        return self.optics.cameras[side].plane.cut(self.pictures[side], *first, step, size)


def grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else picture


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """Halving averages, where one linear step would alias and `INTER_AREA` is slow."""
    return cv2.resize(cv2.resize(picture, None, fx=0.5, fy=0.5), None, fx=0.5, fy=0.5)


def moved(point: np.ndarray, shift_px: tuple[float, float] | np.ndarray) -> np.ndarray:
    """The point at the same depth that lies `shift_px` from `point` in its patch."""
    x, y, z = point.tolist()
    return np.array([x, y - PIXEL_M * shift_px[0], z - PIXEL_M * shift_px[1]])
