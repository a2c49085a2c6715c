"""What someone looks like, coarsely: enough to tell who has come back from a stranger, and no face recognition."""

import cv2
import numpy as np

from edge_avloc.vision.view import View

HEAD, CHEST = np.array([0.0, 0.0, 0.02]), np.array([0.0, 0.0, -0.33])
HEAD_CELLS, CHEST_CELLS = (4, 7), (4, 4)
CELL_M = 0.03
LEAST_INSIDE = 0.7  # of the head, in the picture
FINE = 3  # samples across a cell
TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [0, -2, 2], [-2, 1, 1]]).T  # log BGR to brightness and two hues


def describe(view: View, position: np.ndarray) -> np.ndarray | None:
    """(cells, 3) over the head and the chest, whatever the exposure; NaN off the picture, and None if the head is."""
    head = _cells(view, position + HEAD, HEAD_CELLS, CELL_M)
    if (inside := head[head > 0]).size < LEAST_INSIDE * head.size:
        return None
    return (np.vstack([head, _cells(view, position + CHEST, CHEST_CELLS, 2 * CELL_M)]) - inside.mean()) @ TO_OPPONENT


def _cells(view: View, point: np.ndarray, cells: tuple[int, int], cell_m: float) -> np.ndarray:
    fine = view.colour_patch(point, (FINE * cells[0], FINE * cells[1]), cell_m / FINE)
    means = cv2.resize(fine, cells, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    inside = fine[..., 1].reshape(cells[1], FINE, cells[0], FINE).all(axis=(1, 3)).reshape(-1, 1)
    return np.where(inside, np.log(means + 4.0), np.nan)
