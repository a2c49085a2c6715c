"""Looks for new faces, one vertical strip of the picture a window, so that no window is slow.

A newcomer has to move to come in. So strips where something changed, outside the people already known, go first,
and the others are searched only now and then. So are narrower *deep* strips, enlarged for the faces that are both
small and dim.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge_avloc.vision.detectors import Detector
from edge_avloc.vision.face import FACE_HEIGHT_M, Face, View
from edge_avloc.vision.optics import LEFT, Optics

FARTHEST_M = 4.0
FINE_SPAN = 3.5  # the strips find faces up to this many times the smallest; a coarse view finds the nearer ones
STILL_CALLS = 2  # between searches while nothing changes
DEEPER = 1.5  # the scale of the deep strips, over that of the usual ones
COARSE_EVERY = 3  # searches
CELL_M = 0.08  # of the map of changes, at the farthest range
CHANGED_SHARE = 0.1  # of the mean brightness
BODY_M = (0.33, 0.22)  # how far a person reaches beside and above the centre of their face
MONOCHROME_LEVELS = 2.0


@dataclass
class Strip:
    start: int  # columns
    stop: int
    deep: bool
    owed: bool = True  # at the start everyone is new
    searched: int = 0  # when, as a count of all searches


class Search:
    def __init__(self, detector: Detector, stereo: Optics) -> None:
        self._detector, self._stereo, self._eye = detector, stereo, stereo.eyes[LEFT]
        self._cell_px = max(round(self._eye.focal_px * CELL_M / FARTHEST_M), 1)
        width, height = self._eye.size
        self._searches, self._idle, self._coarse_search = 0, 0, -COARSE_EVERY
        self._cells: np.ndarray = np.zeros((height // self._cell_px, width // self._cell_px), np.uint8)
        self._plan(monochrome=False)

    def __call__(self, view: View, known: list[Face]) -> list[np.ndarray]:
        """Where each face found would be if it had the usual size, the likeliest first."""
        sample = view.colour[::32, ::32]
        monochrome = cv2.norm(sample[..., 0], sample[..., 2], cv2.NORM_L1) < MONOCHROME_LEVELS * sample.size / 3
        if monochrome != self._monochrome:
            self._plan(monochrome)
        changed = self._changed_columns(view.pictures[LEFT], known)
        for strip in self._strips:
            if not strip.deep and changed[strip.start // self._cell_px : strip.stop // self._cell_px].sum() > 1:
                strip.owed = True
        self._idle += 1
        if not self.is_busy and self._idle < STILL_CALLS:
            return []
        strip = min(self._strips, key=lambda strip: (not strip.owed, strip.searched))
        self._searches, self._idle = self._searches + 1, 0
        strip.owed, strip.searched = False, self._searches

        # A face that one size of picture hides from the detector, the next may show.
        scale = self._scale * (1.0, 0.9, 1.1, 0.95, 1.05, 0.93, 1.07)[self._searches % 7]
        faces = self._detect(view.colour[:, strip.start : strip.stop], scale * DEEPER**strip.deep, 1.2 * FINE_SPAN)
        faces[:, 0] += strip.start
        if not strip.deep and self._searches - self._coarse_search >= COARSE_EVERY:
            self._coarse_search = self._searches
            faces = np.vstack([faces, self._detect(view.colour, scale / FINE_SPAN, 20.0)])
        return self._place(faces[np.argsort(-faces[:, 3])]) if len(faces) else []

    @property
    def is_busy(self) -> bool:
        return any(strip.owed for strip in self._strips)

    def _plan(self, monochrome: bool) -> None:
        self._monochrome, (width, height) = monochrome, self._eye.size
        self._smallest_px = self._detector.smallest_px[monochrome]
        self._scale = min(self._smallest_px / (self._eye.focal_px * FACE_HEIGHT_M / FARTHEST_M), 2.0)
        self._strips: list[Strip] = []
        for deep in (False, True):
            scale = self._scale * DEEPER**deep
            count = math.ceil(width * height * scale**2 / self._detector.pixels_per_window)
            overlap = (0.5 if deep else 0.75) * FINE_SPAN * self._smallest_px / scale  # a face is narrower than high
            advance = (width - overlap) / count
            self._strips += [
                Strip(int(k * advance), math.ceil((k + 1) * advance + overlap), deep) for k in range(count)
            ]

    def _changed_columns(self, picture: np.ndarray, known: list[Face]) -> np.ndarray:
        """How many cells have changed in each column."""
        rows, columns = self._cells.shape
        finer = cv2.resize(picture, (2 * columns, 2 * rows))
        before, self._cells = self._cells, cv2.resize(finer, (columns, rows))
        changed = cv2.absdiff(before, self._cells) > 4 + CHANGED_SHARE * cv2.mean(self._cells)[0]
        for face in known:
            if pixel := self._stereo.pixel(face.position, LEFT):
                x, y = (value / self._cell_px for value in pixel)
                beside, above = (metres * self._eye.focal_px / face.position[0] / self._cell_px for metres in BODY_M)
                changed[max(int(y - above), 0) :, max(int(x - beside), 0) : int(x + beside) + 1] = False
        return changed.sum(axis=0)

    def _detect(self, picture: np.ndarray, scale: float, span: float) -> np.ndarray:
        if scale < 0.5:  # halving averages, where a single linear step would alias
            faces = self._detect(cv2.resize(picture, None, fx=0.5, fy=0.5), 2 * scale, span)
            return faces * [2, 2, 2, 1] + [0.5, 0.5, 0, 0]
        faces = self._detector(cv2.resize(picture, None, fx=scale, fy=scale), (0, span * self._smallest_px), False)
        faces[:, :2] = (faces[:, :2] + 0.5) / scale - 0.5
        faces[:, 2] /= scale
        return faces

    def _place(self, faces: np.ndarray) -> list[np.ndarray]:
        half_height = faces[:, 2:3] * [0, 0.5]
        top, bottom = self._eye.to_view(faces[:, :2] - half_height), self._eye.to_view(faces[:, :2] + half_height)
        disparity = self._stereo.baseline_m * np.hypot(*(bottom - top).T) / FACE_HEIGHT_M
        return list(self._stereo.triangulate((top + bottom) / 2, disparity))
