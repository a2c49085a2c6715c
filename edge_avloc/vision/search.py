"""Spreads the search for new faces over windows, so that none is slow."""

import itertools
import math

import cv2
import numpy as np

from edge_avloc.vision.detectors import Detector
from edge_avloc.vision.face import FACE_HEIGHT_M, brighten
from edge_avloc.vision.stereo import Eye

FARTHEST_M = 4.0
FINE_SPAN = 3.0  # the strips find faces up to this many times the smallest; a coarse view finds the nearer ones


class Search:
    """Each call searches the next vertical strip of the picture. The first strip comes with the coarse view."""

    def __init__(self, detector: Detector, eye: Eye) -> None:
        self._detector, self._eye = detector, eye
        self._scale = min(detector.smallest_px / (eye.focal_px * FACE_HEIGHT_M / FARTHEST_M), 2.0)
        width, height = eye.size
        strips = math.ceil(width * height * self._scale**2 / detector.pixels_per_window)
        overlap = 0.75 * FINE_SPAN * detector.smallest_px / self._scale  # a face is narrower than it is high
        advance = (width - overlap) / strips
        self._strips = itertools.cycle(
            [(int(k * advance), math.ceil((k + 1) * advance + overlap)) for k in range(strips)]
        )

    def __call__(self, picture: np.ndarray) -> list[tuple[float, float, float]]:
        """The view point and the height on the view plane of each face found, the likeliest first."""
        start, stop = next(self._strips)
        faces = self._detect(picture[:, start:stop], self._scale, 1.2 * FINE_SPAN * self._detector.smallest_px)
        faces[:, 0] += start
        if start == 0:
            faces = np.vstack([faces, self._detect(picture, self._scale / FINE_SPAN, len(picture))])
        if not len(faces):
            return []
        faces = faces[np.argsort(-faces[:, 3])]
        half_height = faces[:, 2:3] * [0, 0.5]
        top, bottom = self._eye.to_view(faces[:, :2] - half_height), self._eye.to_view(faces[:, :2] + half_height)
        return [(u, v, height) for (u, v), height in zip((top + bottom) / 2, np.hypot(*(bottom - top).T))]

    def _detect(self, picture: np.ndarray, scale: float, largest_px: float) -> np.ndarray:
        if scale < 0.5:  # halving averages, where a single linear step would alias
            faces = self._detect(cv2.resize(picture, None, fx=0.5, fy=0.5), 2 * scale, largest_px)
            return faces * [2, 2, 2, 1] + [0.5, 0.5, 0, 0]
        faces = self._detector(brighten(cv2.resize(picture, None, fx=scale, fy=scale)), largest_px)
        faces[:, :2] = (faces[:, :2] + 0.5) / scale - 0.5
        faces[:, 2] /= scale
        return faces
