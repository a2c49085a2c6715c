"""All of vision, behind one call. The detector starts faces and now and then confirms them; points do the rest."""

import itertools
import math
from pathlib import Path

import cv2
import numpy as np

from edge_avloc.monitors.pictures import PictureMonitor
from edge_avloc.observations.seen import MAX_FACES, Expectation, Seen, Sighting
from edge_avloc.rig.calibration import Calibration, Size
from edge_avloc.vision import appearance
from edge_avloc.vision.detectors import Detector, ViolaJones, YuNet
from edge_avloc.vision.face import PIXEL_M, Face, View, is_flat, measure_depth, moved
from edge_avloc.vision.optics import LEFT, RIGHT, Optics
from edge_avloc.vision.search import FARTHEST_M, Search
from edge_avloc.windows.window import Frame

HEIGHTS_M = (0.12, 0.30)  # any other "face" is a poster, a doll or a pattern
SAME_FACE_M = 0.11  # across the line of sight
SHOULDER_M = 0.28  # a face that peers over a shoulder is easily given the shoulder's depth
SAME_DEPTH = 0.12  # as a share of the depth
MATCH_PX, DISPARITY_PX = 0.2, 0.12  # the noise of one matched point
CANDIDATES_PER_WINDOW = 3
HINTS_PER_WINDOW = 2
SURVEY_EVERY_S = 0.3  # at least; the whole picture is decoded only then
BELOW_PATCH_M = np.array([0.0, 0.0, 0.17])
CHECK_EVERY_S = 0.5
CLOSE_UP_M, CLOSE_UP_PX, HINT_PX = 0.0042, 96, 128  # a pixel, and the sides of two squares
TRUST_S, MAX_TRUST_S = 2.5, 15.0  # how long each confirmation lets points alone hold a face
DETECTOR_GAIN = 0.3  # the detector's centre jitters, and the points' drifts slowly


class Eyes:
    def __init__(self, calibration: Calibration, model: Path | None) -> None:
        cv2.setNumThreads(0)
        self._calibration = calibration
        self.detector: Detector = YuNet(model) if model else ViolaJones()
        self.detector(np.zeros((480, 192, 3), np.uint8), (0, 30), close_up=False)  # the first call allocates
        self.monitor = PictureMonitor()
        self.stereo: Optics | None = None
        self.faces: list[Face] = []
        self._survey_t, self._keys = -math.inf, itertools.count()

    def fit_to(self, size: Size) -> Optics:
        if not self.stereo or self.stereo.size != size:
            self.stereo = Optics(self._calibration.fitted_to(size))
            self._search = Search(self.detector, self.stereo)
        return self.stereo

    def sees(self, point_m: np.ndarray) -> bool:
        """Whether a whole head there would be in view."""
        return bool(self.stereo and self.stereo.sees(point_m, 0.1))

    def look(self, frame: Frame, expectations: list[Expectation]) -> Seen | None:
        """The faces in `frame`: the expected ones that are still there, then new ones. None if it is unusable."""
        stereo = self.fit_to(frame.size)
        known = {face.key: face for face in self.faces}
        expected = {known[each.key]: each.position_m for each in expectations if each.key in known}
        hints = [each.position_m for each in expectations if each.key is None and stereo.sees(each.position_m)]
        if hints or self._search.is_busy or self.monitor.faults or frame.t - self._survey_t > SURVEY_EVERY_S:
            faces = self._survey(frame, stereo, expected, hints)
        else:
            faces = self._glance(frame, stereo, expected)
        if faces is None:
            return None
        self.faces = sorted(faces, key=lambda face: face.position @ face.position)[:MAX_FACES]
        noise_px = np.array([MATCH_PX, MATCH_PX, DISPARITY_PX / stereo.baseline_m])
        sightings = tuple(self._describe(face, frame.t) for face in self.faces)
        return Seen(frame.t, sightings, (noise_px / stereo.eyes[0].focal_px) ** 2)

    def _describe(self, face: Face, t: float) -> Sighting:
        look, is_sure = (
            face.appearance if face.confirmed_t >= t else None,
            face.confirmations >= self.detector.confirmations,
        )
        return Sighting(face.key, face.position, face.centres, face.lips, look, is_sure)

    def _glance(self, frame: Frame, stereo: Optics, expected: dict[Face, np.ndarray]) -> list[Face] | None:
        """Only follows the known faces, for which grey is enough, and the rows down to the lowest of them."""
        if not expected:
            return []
        chins = [
            stereo.pixel(position - BELOW_PATCH_M, side) for position in expected.values() for side in (LEFT, RIGHT)
        ]
        pictures = frame.grey(stereo.shrink, max(chin[1] / stereo.eyes[0].size[1] if chin else 1.0 for chin in chins))
        return _follow(View(stereo, pictures), expected, frame.t) if pictures else None

    def _survey(
        self, frame: Frame, stereo: Optics, expected: dict[Face, np.ndarray], hints: list[np.ndarray]
    ) -> list[Face] | None:
        self._survey_t, pictures = frame.t, frame.colour(stereo.shrink)
        view = View(stereo, pictures) if pictures else None
        if not self.monitor.is_usable(frame, view.pictures if view else None) or not view:
            return None
        faces = _follow(view, expected, frame.t)
        self._check_one(view, faces, frame.t)
        lost = [position for face, position in expected.items() if face not in faces and stereo.sees(position)]
        hints = [hint for hint in lost + hints if not _covered(hint, faces)]
        for hint in hints[:HINTS_PER_WINDOW]:
            if (found := self._detect(view, hint, HINT_PX)) is not None:
                self._start(view, found, faces, frame.t)
        guesses = [guess for guess in self._search(view, faces) if not _covered(guess, faces)]
        for guess in guesses[:CANDIDATES_PER_WINDOW]:
            self._start(view, guess, faces, frame.t)
        return faces

    def _check_one(self, view: View, faces: list[Face], t: float) -> None:
        """Lets the detector look at the face that it has gone longest without."""
        face = min(faces, key=lambda face: face.checked_t, default=None)
        if not face or t - face.checked_t < CHECK_EVERY_S:
            return
        face.checked_t = t
        if (found := self._detect(view, face.position, CLOSE_UP_PX)) is not None:
            gain = max(DETECTOR_GAIN, 1 / (face.confirmations + 1))
            correction = gain * (found - face.position)
            face.centres += correction
            face.recentre(view, face.position + correction)
            _confirm(view, face, t)

    def _start(self, view: View, guess: np.ndarray, faces: list[Face], t: float) -> None:
        """Adds a face if stereo gives `guess` a depth, and a close look there finds a face of a possible size."""
        if _covered(guess, faces):
            return
        position = measure_depth(view, guess)
        if position is None:
            if not faces and view.stereo.sees(guess, 0.15):  # any face with a depth vouches for the cameras
                self.monitor.check_stereo(view, guess)
            return
        found = self._detect(view, position, CLOSE_UP_PX, self.detector.sure[int(position[0] > FARTHEST_M)])
        if found is not None and not _covered(found, faces, SHOULDER_M) and not is_flat(view, found):
            face = Face(view, found, next(self._keys))
            if face.follow(view, found):
                face.lips = None
                _confirm(view, face, t)
                faces.append(face)

    def _detect(self, view: View, position: np.ndarray, side_px: int, least_score: float = 0.0) -> np.ndarray | None:
        """The centre of a face of a possible size near `position`, if the detector finds one."""
        heights_px = HEIGHTS_M[0] / CLOSE_UP_M, HEIGHTS_M[1] / CLOSE_UP_M
        patch = view.colour_patch(position, (side_px, side_px), CLOSE_UP_M)
        faces = self.detector(patch, heights_px, close_up=side_px == CLOSE_UP_PX)
        for x, y, height, score in faces.tolist():
            shift_px = np.array([x, y]) - side_px // 2
            is_near = math.hypot(*shift_px) < side_px / 2 - 26  # so the whole face is in the patch
            if is_near and score >= least_score and heights_px[0] < height < heights_px[1]:
                return moved(position, shift_px * CLOSE_UP_M / PIXEL_M)
        return None


def _follow(view: View, expected: dict[Face, np.ndarray], t: float) -> list[Face]:
    """If two have slid onto one head, the one that the detector confirmed last keeps it."""
    faces: list[Face] = []
    for face in sorted(expected, key=lambda face: -face.confirmed_t):
        trusted = t - face.confirmed_t < min(TRUST_S * face.confirmations, MAX_TRUST_S)
        if trusted and face.follow(view, expected[face]) and not _covered(face.position, faces):
            faces.append(face)
    return faces


def _confirm(view: View, face: Face, t: float) -> None:
    face.confirmed_t = t
    face.confirmations += 1
    face.appearance = appearance.describe(view, face.position) if face.confirmations % 2 else None


def _covered(point: np.ndarray, faces: list[Face], beside_m: float = SAME_FACE_M) -> bool:
    """Whether one of `faces` is on the line of sight to `point`, or at its depth and within `beside_m` of it."""
    x, y, z = point.tolist()
    for fx, fy, fz in (face.position.tolist() for face in faces):
        across_m = math.hypot(y / x - fy / fx, z / x - fz / fx) * max(x, fx)
        if across_m < (beside_m if abs(x - fx) < SAME_DEPTH * fx else SAME_FACE_M):
            return True
    return False
