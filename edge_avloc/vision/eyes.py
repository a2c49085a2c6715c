"""All of vision, behind one call. The detector starts faces and now and then confirms them; points do the rest."""

from pathlib import Path

import cv2
import numpy as np

from edge_avloc.capture.window import Frame
from edge_avloc.messages import MAX_PEOPLE
from edge_avloc.rig.calibration import Calibration, Size
from edge_avloc.vision import appearance
from edge_avloc.vision.detectors import Detector, ViolaJones, YuNet
from edge_avloc.vision.face import FACE_HEIGHT_M, PIXEL_M, Face, View, brighten, measure_depth, moved
from edge_avloc.vision.pictures import PictureMonitor
from edge_avloc.vision.search import Search
from edge_avloc.vision.stereo import Stereo

HEIGHTS_M = (0.12, 0.30)  # any other "face" is a poster, a doll or a pattern
SAME_FACE_M = 0.11  # across the line of sight
MAX_FACES = MAX_PEOPLE + 2
CANDIDATES_PER_WINDOW = 4
HINTS_PER_WINDOW = 2
CHECK_EVERY_S = 0.3
TRUST_S, MAX_TRUST_S = 0.7, 10.0  # how long each confirmation lets points alone hold a face
DETECTOR_GAIN = 0.3  # the detector's centre jitters, and the points' drifts slowly


class Eyes:
    def __init__(self, calibration: Calibration, model: Path | None) -> None:
        cv2.setNumThreads(0)
        self._calibration = calibration
        self.detector: Detector = YuNet(model) if model else ViolaJones()
        self.monitor = PictureMonitor()
        self.stereo: Stereo | None = None
        self.faces: list[Face] = []

    def fit_to(self, size: Size) -> Stereo:
        if not self.stereo or self.stereo.size != size:
            self.stereo = Stereo(self._calibration.fitted_to(size))
            self._search = Search(self.detector, self.stereo.eyes[0])
        return self.stereo

    def look(self, frame: Frame, expected: dict[Face, np.ndarray], hints: list[np.ndarray]) -> list[Face] | None:
        """The faces in `frame`: the `expected` ones that are still there, then new ones. None if it is unusable.

        `hints` are places where someone may have reappeared. All positions are in the head frame.
        """
        stereo = self.fit_to(frame.size)
        pictures = frame.grey(stereo.shrink)
        if not self.monitor.is_usable(frame, pictures) or not pictures:
            return None
        view = View(stereo, [pictures[k] for k in stereo.order])
        faces: list[Face] = []
        lost = []
        for face in sorted(expected, key=lambda face: -face.confirmed_t):
            trusted = frame.t - face.confirmed_t < min(TRUST_S * face.confirmations, MAX_TRUST_S)
            if trusted and face.follow(view, expected[face]) and not _covered(face.position, faces):
                faces.append(face)
            else:
                lost.append(expected[face])
        self._check_one(view, faces, frame.t)

        for hint in [hint for hint in lost + hints if stereo.sees(hint) and not _covered(hint, faces)][
            :HINTS_PER_WINDOW
        ]:
            if found := self._close_up(view, hint, 96):
                self._start(view, found[0], faces, frame.t)
        guesses = [_guess(stereo, *detection) for detection in self._search(view.pictures[0])]
        for guess in [guess for guess in guesses if not _covered(guess, faces)][:CANDIDATES_PER_WINDOW]:
            self._start(view, guess, faces, frame.t)
        self.faces = sorted(faces, key=lambda face: face.position @ face.position)[:MAX_FACES]
        return self.faces

    def _check_one(self, view: View, faces: list[Face], t: float) -> None:
        """Lets the detector look at the face that it has gone longest without."""
        face = min(faces, key=lambda face: face.checked_t, default=None)
        if not face or t - face.checked_t < CHECK_EVERY_S:
            return
        face.checked_t = t
        if found := self._close_up(view, face.position, 64):
            gain = max(DETECTOR_GAIN, 1 / (face.confirmations + 1))
            correction = gain * (found[0] - face.position)
            face.centres += correction
            face.recentre(view, face.position + correction)
            _confirm(view, face, t)

    def _start(self, view: View, guess: np.ndarray, faces: list[Face], t: float) -> None:
        """Adds a face if stereo gives `guess` a depth, and a close look there finds a face of a possible size."""
        if _covered(guess, faces):
            return
        position = measure_depth(view, guess)
        found = None if position is None else self._close_up(view, position, 64)
        if position is None and view.stereo.sees(guess, 0.15):
            self.monitor.check_stereo(view, guess)
        if found and HEIGHTS_M[0] < found[1] < HEIGHTS_M[1] and not _covered(found[0], faces):
            face = Face(view, found[0])
            if face.follow(view, found[0]):
                face.lips, face.checked_t = None, t
                _confirm(view, face, t)
                faces.append(face)

    def _close_up(self, view: View, position: np.ndarray, side_px: int) -> tuple[np.ndarray, float] | None:
        """The centre and the height in metres of the detected face that is nearest to `position`."""
        faces = self.detector(brighten(view.patch(position, (side_px, side_px))), HEIGHTS_M[1] / PIXEL_M)
        shifts = faces[:, :2] - side_px // 2
        distances = np.hypot(*shifts.T)
        if not len(faces) or distances.min() > side_px / 2 - 18:
            return None
        return moved(position, shifts[distances.argmin()]), faces[distances.argmin(), 2] * PIXEL_M


def _confirm(view: View, face: Face, t: float) -> None:
    face.confirmed_t = t
    face.confirmations += 1
    face.appearance = appearance.describe(view, face.position)


def _guess(stereo: Stereo, u: float, v: float, height: float) -> np.ndarray:
    """Where a detection would be if it were a face of the usual size."""
    return stereo.triangulate(np.array([[u, v]]), np.array([stereo.baseline_m * height / FACE_HEIGHT_M]))[0]


def _covered(point: np.ndarray, faces: list[Face]) -> bool:
    """Whether one of `faces` is on the line of sight to `point`."""
    x, y, z = point.tolist()
    return any(
        np.hypot(y / x - fy / fx, z / x - fz / fx) * max(x, fx) < SAME_FACE_M
        for fx, fy, fz in (face.position.tolist() for face in faces)
    )
