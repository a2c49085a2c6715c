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
        x, y = self.place_px = place_px
        self._lips = lips = _oval(x, y + 1, 6, 4.5)
        rest = _oval(0, -1, 11, 14) * (1 - _oval(x, y + 3, 9, 7))  # all that no jaw moves
        self._head, self._parts = rest + 0.3 * lips, np.array([lips / lips.sum(), rest / rest.sum()])
        self._parting = np.tanh((DOWN - y) / 1.5)  # how each pixel moves as the lips part

    def moves(self, squares: list[tuple[float, np.ndarray]]) -> tuple[MouthMove, ...]:
        """From each of a face's squares to the next. Each comes after its time."""
        times = [t for t, _ in squares]
        smooth = np.array([cv2.GaussianBlur(square.astype(np.float32), (3, 3), 0.6) for _, square in squares])
        change, means = np.diff(smooth.reshape(len(smooth), 1, -1), axis=0), (smooth[:-1] + smooth[1:]) / 2
        head = np.ones((len(means), 8, SQUARE_PX**2), np.float32)  # what its motion and the light could do
        for causes, mean in zip(head, means):
            causes[:2] = [cv2.Sobel(mean, cv2.CV_32F, *axis, scale=1 / 8).ravel() for axis in ((1, 0), (0, 1))]
            causes[2:4], causes[4:6], causes[6] = causes[:2] * ACROSS, causes[:2] * DOWN, mean.ravel() - mean.mean()
        own = change - _fit(head, change, self._head, 1e-3) @ head
        head[:, 2] = head[:, 1] * self._parting
        openings_px = -_fit(head[:, :3], own, self._lips, DAMPING)[:, 0, 2]
        levels = np.sqrt(own[:, 0] ** 2 @ self._parts.T) + NOISE_LEVELS
        return tuple(
            MouthMove(t, opening_px * (FRAME_S / (t - before_t)) ** STEP_POWER, math.log(lips / rest))
            for before_t, t, opening_px, (lips, rest) in zip(times, times[1:], openings_px.tolist(), levels.tolist())
        )


def _oval(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    """Never quite zero: the tiniest floats are slow."""
    distance2 = ((ACROSS - x) / half_width) ** 2 + ((DOWN - y) / half_height) ** 2
    return np.exp(-np.minimum(distance2**2, 20))


def _fit(causes: np.ndarray, change: np.ndarray, weights: np.ndarray, damping: float) -> np.ndarray:
    """For each step, a row: how much of each cause best explains the change, by weighted least squares."""
    weighted = causes * weights
    products = weighted @ causes.swapaxes(1, 2) + damping * np.eye(causes.shape[1])
    return np.linalg.solve(products, weighted @ change.swapaxes(1, 2)).swapaxes(1, 2).astype(np.float32)
