"""Interest points, and finding them again: in the other camera, or in the next frame."""

import math

import cv2
import numpy as np

from edge_avloc.observations.seen import MAX_POINTS
from edge_avloc.runtime.jit import kernel

SIDE = 8  # of the square compared around a point; 64 contiguous floats suit every vector unit
BEFORE = SIDE // 2  # it spans this many pixels before the point, and one fewer after
MIN_CORRELATION = 0.6
UNIQUENESS = 1.7  # a rival peak must be this much further from a perfect correlation
SQUARE_PX = 40  # the side of the patch that holds a face
MIDDLE = SQUARE_PX // 2
MIN_POINTS = 6  # of a face
FEATURES = cv2.ellipse(np.zeros((32, 32), np.uint8), (16, 16), (9, 13), 0, 0, 360, (255,), -1)  # brows to chin


def interest_points(
    picture: np.ndarray, count: int, spacing_px: float, mask: np.ndarray | None = None, quality: float = 0.002
) -> np.ndarray:
    """Up to `count` corners, as whole (x, y), each at least `quality` times as strong as the best."""
    corners = cv2.goodFeaturesToTrack(picture, count, quality, spacing_px, mask=mask)
    return np.empty((0, 2), np.intp) if corners is None else corners.reshape(-1, 2).astype(np.intp)


def face_points(patch: np.ndarray) -> np.ndarray:
    """The interest points of the face in the middle of `patch`."""
    top, left = ((side - len(FEATURES)) // 2 for side in patch.shape)
    middle = patch[top : top + len(FEATURES), left : left + len(FEATURES)]
    return interest_points(middle, MAX_POINTS, 2, FEATURES) + np.array([left, top])


def match(
    source: np.ndarray,
    target: np.ndarray,
    points: np.ndarray,
    x_range: tuple[int, int],
    y_range: tuple[int, int] = (0, 0),
    both_ways: bool = False,
) -> np.ndarray:
    """Each point's sub-pixel shift (x, y) from `source` to `target`, strictly within the ranges, or NaN.

    A match must correlate well and have no near rival. With `both_ways` it must also lead back to its point.
    """
    shifts = np.empty((len(points), 2))
    columns, rows = x_range[1] - x_range[0] + 1, y_range[1] - y_range[0] + 1
    scratch = np.empty((3, (columns + SIDE) * SIDE), np.float32)
    _match(source, target, points, x_range[0], y_range[0], both_ways, scratch, np.empty((rows, columns)), shifts)
    return shifts


@kernel
def _match(
    source: np.ndarray,
    target: np.ndarray,
    points: np.ndarray,
    dx: int,
    dy: int,
    both_ways: bool,
    scratch: np.ndarray,
    scores: np.ndarray,
    shifts: np.ndarray,
) -> None:
    rows, columns = scores.shape
    for n in range(len(points)):
        shifts[n] = np.nan
        x, y = points[n, 0], points[n, 1]
        _correlate(source, x, y, target, x + dx, y + dy, scratch, scores)
        row, column = divmod(scores.argmax(), columns)
        if not _is_clear_peak(scores, row, column):
            continue
        shift_x = dx + column + _vertex(scores[row, column - 1], scores[row, column], scores[row, column + 1])
        shift_y = float(dy + row)
        if rows > 1:
            shift_y += _vertex(scores[row - 1, column], scores[row, column], scores[row + 1, column])
        if both_ways:
            back_x, back_y = x + column - columns + 1, y + row - rows + 1
            _correlate(target, x + dx + column, y + dy + row, source, back_x, back_y, scratch, scores)
            back_row, back_column = divmod(scores.argmax(), columns)
            if abs(back_x + back_column - x) > 1 or abs(back_y + back_row - y) > 1:
                continue
        shifts[n, 0], shifts[n, 1] = shift_x, shift_y


@kernel
def _correlate(
    source: np.ndarray, x: int, y: int, target: np.ndarray, x0: int, y0: int, scratch: np.ndarray, scores: np.ndarray
) -> None:
    """Zero-mean normalised correlation with each square of `target` from (x0, y0) on; -1 off the picture."""
    scores[:] = -1.0
    if not (BEFORE <= x <= source.shape[1] - BEFORE and BEFORE <= y <= source.shape[0] - BEFORE):
        return
    area, square, strip = SIDE * SIDE, scratch[0], scratch[1]
    _gather(source, x, y, SIDE, square)
    mean, energy = square[:area].mean(), 1e-3
    for k in range(area):
        square[k] -= mean
        energy += square[k] ** 2
    first, last = max(x0, BEFORE), min(x0 + scores.shape[1] - 1, target.shape[1] - BEFORE)
    for row in range(max(y0, BEFORE), min(y0 + scores.shape[0] - 1, target.shape[0] - BEFORE) + 1):
        _gather(target, first, row, last - first + SIDE, strip)
        for column in range(first, last + 1):
            start = np.uintp((column - first) * SIDE)  # unsigned: no test for negative indices in the loop
            cross = total = squares = np.float32(0)
            for k in range(area):
                value = strip[start + np.uintp(k)]
                cross += value * square[k]
                total += value
                squares += value * value
            spread = max(float(squares - total * total / area), 1.0)
            scores[row - y0, column - x0] = cross / math.sqrt(energy * spread)


@kernel
def _gather(picture: np.ndarray, x: int, y: int, columns: int, out: np.ndarray) -> None:
    """Copies column by column, so that the square at any x is one contiguous run."""
    for row in range(SIDE):
        line = picture[y - BEFORE + row, x - BEFORE :]
        for column in range(columns):
            out[column * SIDE + row] = np.float32(line[column]) - np.float32(128)


@kernel
def _is_clear_peak(scores: np.ndarray, row: int, column: int) -> bool:
    rows, columns = scores.shape
    if scores[row, column] < MIN_CORRELATION or not 0 < column < columns - 1 or (rows > 1 and not 0 < row < rows - 1):
        return False
    limit = 1 - UNIQUENESS * (1 - scores[row, column])
    for other in range(columns):
        if abs(other - column) > 2 and scores[row, other] > limit:
            return False
    return min(scores[row, column - 1], scores[row, column + 1]) > -1


@kernel
def _vertex(before: float, peak: float, after: float) -> float:
    return 0.5 * (before - after) / min(before - 2 * peak + after, -1e-9)
