"""Tells a person whom stereo takes for a poster from a real poster: a person moves while the room stands still.

That is the only trace of a baseline that is wrong by half, or of a lens that has turned sideways.
"""

import cv2
import numpy as np

from edge_avloc.vision.detectors import Detector
from edge_avloc.vision.face import FACE_HEIGHT_M

NEAR_M = 3.0  # anyone nearer, and away from the picture's edges, should be tracked
STILL_LEVELS = 5  # the median change of a picture from a camera that stays put
MOVED_SHARE = 0.15  # of the face's height

MESSAGE = (
    "A face moves in view, but stereo gives it an impossible size. Unless it is on a screen, the baseline is wrong or "
    "a lens has turned. Check `baseline_m`, or run `edge-avloc calibrate camera` with the true --square-mm."
)


class RejectedFaces:
    """Give it left pictures in which nobody is tracked."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._first: tuple[np.ndarray, np.ndarray] | None = None  # a glimpse of the room, and the faces in it
        self.moves = 0  # in how many pictures a face had moved

    def look(self, picture: np.ndarray, focal_px: float) -> None:
        least_px, width = focal_px * FACE_HEIGHT_M / NEAR_M, picture.shape[1]
        faces = self._detector(picture, (least_px, len(picture)), True)
        x, _, heights, scores = faces.T
        faces = faces[(scores >= self._detector.sure[0]) & (heights > least_px) & (np.abs(x / width - 0.5) < 0.35)]
        room = cv2.resize(picture, (80, 60), interpolation=cv2.INTER_AREA)
        if not self._first or not len(self._first[1]) or np.median(cv2.absdiff(room, self._first[0])) > STILL_LEVELS:
            self._first = room, faces
        elif len(faces):
            shifts = np.linalg.norm(faces[:, None, :2] - self._first[1][:, :2], axis=2).min(axis=1) / faces[:, 2]
            self.moves += bool(((shifts > MOVED_SHARE) & (shifts < 2)).any())
