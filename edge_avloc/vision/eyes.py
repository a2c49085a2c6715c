"""All of vision. The detector starts faces and now and then checks them; points do the rest.

Decoding a picture is the dearest step of all, so a calm scene is looked at less often than the windows come.
"""

import itertools
import math
from pathlib import Path

import cv2
import numpy as np

from edge_avloc.observations.seen import MAX_FACES, Expectation, Misfit, Seen, Turn
from edge_avloc.rig.calibration import Calibration, Size
from edge_avloc.rig.settings import Camera
from edge_avloc.vision.backdrop import Backdrop, Shift
from edge_avloc.vision.close_up import HEIGHTS_M, WIDE_PX, close_up
from edge_avloc.vision.detectors import LIKELY, Detector, ViolaJones, YuNet
from edge_avloc.vision.face import Face
from edge_avloc.vision.liveness import lies_in_wall
from edge_avloc.vision.optics import LEFT, Optics
from edge_avloc.vision.ranging import FACE_HEIGHT_M, range_sources
from edge_avloc.vision.search import Guess, Search
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame

SAME_FACE_M = 0.11  # across the line of sight
SHOULDER_M = 0.28  # a face that peers over a shoulder is easily given the shoulder's depth
SAME_DEPTH = 0.12  # as a share of the depth
HEAD_MARGIN_M = 0.1
SIZE_SLACK = 1.15  # a search's boxes are rough
GUESSES_PER_LOOK, HINTS_PER_LOOK = 3, 2
MATCH_PX = 0.2  # the noise of one followed point
REST_S, EMPTY_REST_S = 0.17, 0.29  # so every second window is looked at, or with nobody in sight every third
SURPRISE_M = 0.04  # a face this far from where it was expected is looked at again at once
SMEAR_RAD, DIM_LEVEL = 0.2, 40.0  # the turn between two pictures, and the brightness, at which haze sets in


class Eyes:
    """For each picture: `open`, then `turn`, then `look`."""

    def __init__(self, camera: Camera, calibration: Calibration, model: Path | None) -> None:
        self._camera, self._calibration = camera, calibration
        self.detector: Detector = YuNet(model) if model else ViolaJones()
        self.detector(np.zeros((480, 192, 3), np.uint8), (0, 30), thorough=False)  # the first call allocates
        self.optics: Optics | None = None
        self._faces: list[Face] = []
        self._keys, self._due_t = itertools.count(), -math.inf
        self._shift = Shift(None, None, np.empty(0))

    def fit_to(self, size: Size) -> Optics:
        if not self.optics or self.optics.size != size:
            self.optics = optics = Optics(self._calibration.fitted_to(size), self._camera.rotation_deg)
            self._sources, self._backdrop = range_sources(self._camera.kind, optics), Backdrop(optics)
            self._search, self._faces = Search(self.detector, optics, self._backdrop.columns), []
        return self.optics

    def sees(self, point_m: np.ndarray) -> bool:
        """Whether a whole head there would be in view."""
        return bool(self.optics and self.optics.sees(point_m, HEAD_MARGIN_M))

    def is_due(self, t: float) -> bool:
        """Whether a picture taken at `t` could show anything that the last one did not foretell."""
        return t >= self._due_t

    def open(self, frame: Frame) -> View | None:
        """None if it is corrupt."""
        optics = self.fit_to(frame.size)
        needs_colour = self._faces or self._search.is_due(frame.t)
        pictures = frame.colour(optics.shrink) if needs_colour else frame.grey(optics.shrink)
        return View(optics, frame, pictures) if pictures and len({p.shape for p in pictures}) == 1 else None

    def blink(self) -> None:
        """Instead of `turn` and `look`, for a picture that cannot be used."""
        self._backdrop.forget()
        self._due_t = -math.inf

    def turn(self, view: View, guess: Turn) -> Turn | None:
        """How the head has turned since the last picture, if this one can tell. `guess` is the robot's belief."""
        self._shift = shift = self._backdrop.compare(view, guess, [face.position for face in self._faces])
        self._turn = shift.turn or guess
        self._search.note(view.t, shift.changed, self._turn.left_rad)
        return shift.turn

    def look(self, view: View, expectations: list[Expectation]) -> Seen:
        """The expected faces that are still there, and new ones."""
        known = {face.key: face for face in self._faces}
        expected = {known[each.key]: each for each in expectations if each.key in known}
        faces = _follow(view, expected)
        is_calm = all(face in faces and _is_foretold(face, each) for face, each in expected.items())
        self._check(view, faces, [face for face in faces if expected[face].is_doubted])

        lost = [each for face, each in expected.items() if face not in faces]
        missing = [
            each for each in lost + [e for e in expectations if e.key is None] if view.optics.sees(each.position_m)
        ]
        guesses = self._look_again(view, [each.position_m for each in missing if each.has_range], faces)
        guesses += self._search(view, [each.position_m for each in missing if not each.has_range])
        misfits, followed = self._start_all(view, guesses, faces), len(expected) - len(lost)

        self._faces = sorted(faces, key=lambda face: face.position @ face.position)[:MAX_FACES]
        is_calm = is_calm and len(faces) == followed and not self._search.is_busy(view.t + REST_S / 2)
        self._due_t = view.t + is_calm * (REST_S if faces or missing else EMPTY_REST_S)
        sightings = tuple(face.sighting(view, self._shift.tremor_rad) for face in self._faces)
        noise = np.array([MATCH_PX / view.optics.focal_px] * 2 + [self._sources[0].nearness_noise]) ** 2
        return Seen(view.t, sightings, noise, self._haze(view), self._shift.tremor_rad is not None, tuple(misfits))

    def _check(self, view: View, faces: list[Face], doubted: list[Face]) -> None:
        """The detector looks at those that are in doubt, or else at the one that is most overdue."""
        overdue_s = {face: face.overdue_s(view.t) for face in faces if not doubted}
        for face in doubted or [
            face for face in sorted(overdue_s, key=overdue_s.__getitem__)[-1:] if overdue_s[face] > 0
        ]:
            face.check(view, close_up(view, self.detector, face.position))

    def _look_again(self, view: View, places: list[np.ndarray], faces: list[Face]) -> list[Guess]:
        """Where someone was lost, or should have come back into sight."""
        places = [place for place in places if not _covered(place, faces)][:HINTS_PER_LOOK]
        found = filter(None, (close_up(view, self.detector, place, WIDE_PX) for place in places))
        return [
            Guess(view.optics.at_depth(each.position, each.position[0] * FACE_HEIGHT_M / each.height_m), each.evidence)
            for each in found
        ]

    def _start_all(self, view: View, guesses: list[Guess], faces: list[Face]) -> list[Misfit]:
        """Adds to `faces` the guesses that have a range, a possible size there, and pass a close look."""
        misfits, tries = [], GUESSES_PER_LOOK if faces else MAX_FACES
        for guess in itertools.islice((guess for guess in guesses if not _covered(guess.position, faces)), tries):
            position, height_m, source = None, None, self._sources[0]
            for source in self._sources:
                if (position := source.surface(view, guess.position)) is not None:
                    height_m = FACE_HEIGHT_M * position[0] / guess.position[0]
                    break
            if position is not None and height_m and HEIGHTS_M[0] / SIZE_SLACK < height_m < HEIGHTS_M[1] * SIZE_SLACK:
                self._start(view, position, source.measures and lies_in_wall(view, source, position), faces)
            elif guess.evidence >= LIKELY and view.optics.sees(guess.position, 1.5 * HEAD_MARGIN_M):
                range_m = math.hypot(*guess.position)
                misfits.append(Misfit(guess.position / range_m, FACE_HEIGHT_M / range_m, height_m))
        return misfits

    def _start(self, view: View, position: np.ndarray, is_in_wall: bool, faces: list[Face]) -> None:
        found = None if is_in_wall else close_up(view, self.detector, position)
        if found and found.evidence >= LIKELY and not _covered(found.position, faces, SHOULDER_M):
            face = Face(next(self._keys), view, found.position, self._sources)
            if face.follow(view, found.position):
                face.check(view, found._replace(position=face.position))
                faces.append(face)

    def _haze(self, view: View) -> float:
        level = cv2.mean(view.pictures[LEFT][::16, ::16])[0]
        return min(max(math.hypot(*self._turn) / SMEAR_RAD, 1 - level / DIM_LEVEL), 1.0)


def _follow(view: View, expected: dict[Face, Expectation]) -> list[Face]:
    """If two have slid onto one head, the one that the detector confirmed last keeps it."""
    faces: list[Face] = []
    for face in sorted(expected, key=lambda face: -face.confirmed_t):
        if face.follow(view, expected[face].position_m) and not _covered(face.position, faces):
            faces.append(face)
    return faces


def _is_foretold(face: Face, expectation: Expectation) -> bool:
    x, y, z = face.position.tolist()
    expected_x, expected_y, expected_z = expectation.position_m.tolist()
    across_m = math.hypot(y - expected_y * x / expected_x, z - expected_z * x / expected_x)
    return across_m < SURPRISE_M and not expectation.is_doubted


def _covered(point: np.ndarray, faces: list[Face], beside_m: float = SAME_FACE_M) -> bool:
    """Whether one of `faces` is on the line of sight to `point`, or at its depth and within `beside_m` of it."""
    x, y, z = point.tolist()
    for fx, fy, fz in (face.position.tolist() for face in faces):
        across_m = math.hypot(y / x - fy / fx, z / x - fz / fx) * max(x, fx)
        if across_m < (beside_m if abs(x - fx) < SAME_DEPTH * fx else SAME_FACE_M):
            return True
    return False
