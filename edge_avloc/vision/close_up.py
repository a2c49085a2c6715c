"""The detector's close look at one place, at a scale that suits a face at that range."""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.vision.detectors import Detector
from edge_avloc.vision.view import PIXEL_M, View, moved

HEIGHTS_M = (0.12, 0.30)  # any other "face" is a poster, a doll or a pattern
CLOSE_UP_M = 0.0042  # a pixel
NARROW_PX, WIDE_PX = 96, 128  # the side of the square: to check a face, and to find one that is missing
HALF_FACE_PX = 26  # a face any nearer to the square's edge is cut off


class Detection(NamedTuple):
    position: np.ndarray  # at the depth that was asked for
    height_m: float  # likewise
    evidence: float  # as log odds for a face
    facing: bool
    mouth_px: tuple[float, float]  # from `position`, in a patch

    def at(self, position: np.ndarray) -> "Detection":
        """The same face, were it elsewhere on its line of sight."""
        scale, (x, y) = position.item(0) / self.position.item(0), self.mouth_px
        return self._replace(position=position, height_m=scale * self.height_m, mouth_px=(scale * x, scale * y))


def close_up(view: View, detector: Detector, position: np.ndarray, side_px: int = NARROW_PX) -> Detection | None:
    """A face of a possible size near `position`, if there is one."""
    heights_px = HEIGHTS_M[0] / CLOSE_UP_M, HEIGHTS_M[1] / CLOSE_UP_M
    patch = view.colour_patch(position, (side_px, side_px), CLOSE_UP_M)
    for box in detector(patch, heights_px, thorough=side_px == NARROW_PX):
        shift_px = np.array([box.x, box.y]) - side_px // 2
        if math.hypot(*shift_px) < side_px / 2 - HALF_FACE_PX and heights_px[0] < box.height < heights_px[1]:
            found = moved(position, shift_px * CLOSE_UP_M / PIXEL_M)
            mouth = box.mouth * box.height * CLOSE_UP_M / PIXEL_M
            return Detection(found, box.height * CLOSE_UP_M, box.evidence, box.facing, (mouth.real, mouth.imag))
    return None
