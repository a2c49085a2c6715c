"""What someone looks like, coarsely: enough to tell who has come back from a stranger, and no face recognition."""

import numpy as np

from edge_avloc.vision.face import View

CELL_M = 0.02
CHEST = np.array([0.0, 0.0, -0.36])


def describe(view: View, position: np.ndarray) -> np.ndarray | None:
    """Thumbnails of the head and the chest, as log brightness relative to the face. None at the picture's edge."""
    head = _thumbnail(view, position + np.array([0, 0, 0.02]), (7, 11))
    if np.isnan(head).any():
        return None
    return np.concatenate([head.ravel(), _thumbnail(view, position + CHEST, (11, 11)).ravel()]) - head[4:, 1:-1].mean()


def _thumbnail(view: View, point: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    fine = view.patch(point, (2 * size[0], 2 * size[1]), pixel_m=CELL_M / 2).reshape(size[1], 2, size[0], 2)
    return np.where(fine.min(axis=(1, 3)) > 0, np.log(fine.mean(axis=(1, 3)) + 2), np.nan)
