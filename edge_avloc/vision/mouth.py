"""What a mouth does from one frame to the next, apart from what the whole head does."""

import math

import cv2
import numpy as np

from edge_avloc.observations.seen import MouthMove
from edge_avloc.vision.matching import MIDDLE, SQUARE_PX
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame

FRAME_S = 0.04  # the step to which an opening is scaled
LEAST_STEP_S = 0.028
STEP_POWER = 0.6  # a mouth turns back so soon that a step twice as long shows less than twice the opening
NOISE_LEVELS = 0.3
DAMPING = 20.0  # keeps a mouth without contrast from seeming to move

# Where a face that looks ahead has them. They serve for the quick measure, which every look takes.
MOUTH = np.s_[MIDDLE + 4 : MIDDLE + 14, MIDDLE - 6 : MIDDLE + 7]
NOSE = np.s_[MIDDLE - 5 : MIDDLE + 3, MIDDLE - 8 : MIDDLE + 9]

DOWN, ACROSS = (np.mgrid[:SQUARE_PX, :SQUARE_PX].reshape(2, -1) - MIDDLE).astype(np.float32)


def lip_motion(before: np.ndarray, after: np.ndarray) -> float:
    """How much more the mouth changed than the nose, as a log ratio. Noise, light and a turn change both alike."""
    change = cv2.subtract(after, before, dtype=cv2.CV_32F)
    mouth, nose = (cv2.meanStdDev(change[part])[1].item() for part in (MOUTH, NOSE))
    return math.log((mouth + 0.5) / (nose + 0.5))


def frames_to_read(view: View, frames: list[Frame], since_t: float) -> list[View]:
    """Those between the last look and this one, thinned to the pace of syllables."""
    views = []
    for frame in frames:
        is_spaced = since_t + LEAST_STEP_S < frame.t < view.t - LEAST_STEP_S and frame.size == view.frame.size
        if is_spaced and (pictures := frame.grey(view.optics.shrink)):
            views.append(View(view.optics, frame, pictures))
            since_t = frame.t
    return views


class Mouth:
    """The careful measure, for when lips alone must tell who speaks. `place_px` is from the middle of the face."""

    def __init__(self, place_px: tuple[float, float]) -> None:
        x, y = place_px
        self._lips = _oval(x, y + 1, 6, 4.5)
        self._rest = _oval(0, -1, 11, 14) * (1 - _oval(x, y + 3, 9, 7))  # all that no jaw moves
        self._parting = np.tanh((DOWN - y) / 1.5)  # how each pixel moves as the lips part

    def move(self, before: np.ndarray, after: np.ndarray, t: float, step_s: float) -> MouthMove:
        before, after = (cv2.GaussianBlur(square.astype(np.float32), (3, 3), 0.6) for square in (before, after))
        change, mean = (after - before).ravel(), (before + after) / 2
        dx, dy = (cv2.Sobel(mean, cv2.CV_32F, *axis, scale=1 / 8).ravel() for axis in ((1, 0), (0, 1)))
        head = np.array([dx, dy, dx * ACROSS, dx * DOWN, dy * ACROSS, dy * DOWN, mean.ravel(), np.ones_like(dx)])
        own = change - _fit(head, change, self._rest + 0.3 * self._lips, 1e-3) @ head
        lips, rest = (math.sqrt(own**2 @ part / part.sum()) + NOISE_LEVELS for part in (self._lips, self._rest))
        opening_px = -_fit(np.array([dx, dy, dy * self._parting]), own, self._lips, DAMPING)[2]
        return MouthMove(t, float(opening_px) * (FRAME_S / step_s) ** STEP_POWER, math.log(lips / rest))


def _oval(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    return np.exp(-((((ACROSS - x) / half_width) ** 2 + ((DOWN - y) / half_height) ** 2) ** 2))


def _fit(causes: np.ndarray, change: np.ndarray, weights: np.ndarray, damping: float) -> np.ndarray:
    """How much of each cause best explains the change, by weighted least squares."""
    weighted = (causes * weights).astype(float)
    return np.linalg.solve(weighted @ causes.T + damping * np.eye(len(causes)), weighted @ change)
