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
        """`pictures` are the frame's, decoded in colour or in grey."""
        self.optics, self.frame, self.t = optics, frame, frame.t
        pictures = [pictures[k] for k in optics.order]
        self.pictures = [cv2.cvtColor(p, cv2.COLOR_BGR2GRAY) if p.ndim == 3 else p for p in pictures]  # left first
        if pictures[LEFT].ndim == 3:
            self.colour = pictures[LEFT]

    @functools.cached_property
    def colour(self) -> np.ndarray:
        """The left picture. If it was decoded in grey, this costs a second decoding."""
        pictures = self.frame.colour(self.optics.shrink)
        return pictures[self.optics.order[LEFT]] if pictures else cv2.cvtColor(self.pictures[LEFT], cv2.COLOR_GRAY2BGR)

    @functools.cached_property
    def depth_mm(self) -> np.ndarray | None:
        return self.frame.depth_mm()

    def patch(self, point: np.ndarray, size: Size, side: int = LEFT, pixel_m: float = PIXEL_M) -> np.ndarray:
        """A rectified grey patch with the head-frame `point` at its middle pixel."""
        return self._cut(self.pictures[side], side, point, size, pixel_m)

    def colour_patch(self, point: np.ndarray, size: Size, pixel_m: float) -> np.ndarray:
        return self._cut(self.colour, LEFT, point, size, pixel_m)

    def strip(self, start_rad: float, stop_rad: float, px_per_rad: float) -> np.ndarray:
        """In colour, the whole height of the cylinder between two angles."""
        cylinder = self.optics.cylinder
        size = math.ceil((stop_rad - start_rad) * px_per_rad), math.ceil(2 * cylinder.reach[1] * px_per_rad)
        is_coarse = px_per_rad * REDUCED < 1.2 * self.optics.focal_px
        picture, reduced = (thumbnail(self.colour), REDUCED) if is_coarse else (self.colour, 1)
        return cylinder.cut(picture, start_rad, -cylinder.reach[1], 1 / px_per_rad, size, reduced)

    def _cut(self, picture: np.ndarray, side: int, point: np.ndarray, size: Size, pixel_m: float) -> np.ndarray:
        u, v = self.optics.project(point, side)
        step = pixel_m / point[0]
        return self.optics.cameras[side].plane.cut(
            picture, u - size[0] // 2 * step, v - size[1] // 2 * step, step, size
        )


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """Halving averages, where one linear step would alias and `INTER_AREA` is slow."""
    return cv2.resize(cv2.resize(picture, None, fx=0.5, fy=0.5), None, fx=0.5, fy=0.5)


def moved(point: np.ndarray, shift_px: tuple[float, float] | np.ndarray) -> np.ndarray:
    """The point at the same depth that lies `shift_px` from `point` in its patch."""
    return point - PIXEL_M * np.array([0.0, shift_px[0], shift_px[1]])
