"""From a face's followed points and their depths to where each of them puts the face."""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.runtime.jit import kernel
from edge_avloc.vision.matching import MIDDLE
from edge_avloc.vision.ranging import Followed
from edge_avloc.vision.view import PIXEL_M


class Placed(NamedTuple):
    """In the head frame. Only the points that have a depth count."""

    position_m: np.ndarray  # by the medians of their shifts and depths
    centres_m: np.ndarray  # (points, 3): where each puts the face
    offsets_m: np.ndarray  # (points, 3): where on the face each is


def place(face: Followed, depths_m: np.ndarray, lens_m: np.ndarray) -> Placed:
    centres_m, offsets_m, scratch = np.empty((3, len(depths_m) + 1, 3))
    known = _place(face.position, lens_m, face.points_px, face.shifts_px, depths_m, centres_m, offsets_m, scratch)
    return Placed(centres_m[known], centres_m[:known], offsets_m[:known])


@kernel
def _place(
    position: np.ndarray,
    lens: np.ndarray,
    points_px: np.ndarray,
    shifts_px: np.ndarray,
    depths: np.ndarray,
    centres: np.ndarray,
    offsets: np.ndarray,
    observed: np.ndarray,
) -> int:
    """Returns how many points have a depth. The row after theirs is the medians'."""
    known = 0
    for n in range(len(depths)):
        if math.isfinite(depths[n]):
            observed[known, 0], offsets[known, 0] = depths[n], 0.0
            for axis in range(2):
                observed[known, axis + 1] = shifts_px[n, axis]
                offsets[known, axis + 1] = (MIDDLE - points_px[n, axis]) * PIXEL_M
            known += 1
    for axis in range(3):
        observed[known, axis] = _median(observed, known, axis)
    for n in range(known + 1):
        centres[n, 0] = observed[n, 0]
        for axis in range(1, 3):
            beside_m = position[axis] - PIXEL_M * observed[n, axis] - lens[axis]
            centres[n, axis] = lens[axis] + beside_m * observed[n, 0] / position[0]
    return known


@kernel
def _median(table: np.ndarray, rows: int, column: int) -> float:
    """By counting: there are few, and numba takes a second to compile a sort."""
    median = 0.0
    for n in range(rows):
        value, rank = table[n, column], 0
        for other in range(rows):
            rank += table[other, column] <= value if other < n else table[other, column] < value
        median += value * ((rank == rows // 2) + (rank == (rows - 1) // 2)) / 2
    return median
