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
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.geometry import Pose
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
LOOK_AGAIN_S = 0.3  # between looks for those who have been missing for longer than a moment
MATCH_PX = 0.2  # the noise of one followed point
REST_S, TALK_REST_S = 0.29, 0.17  # so every third window is looked at, or every second
LIP_STEP_S = 0.028  # at least, between frames whose lips are read
STROLL_MPS = 0.15
SURPRISE_M = 0.04  # a face this far from where it was expected is looked at again at once
SMEAR_RAD, DIM_LEVEL = 0.2, 40.0  # the turn between two pictures, and the brightness, at which haze sets in


class Eyes:
    """For each picture: `open`, `turn`, `look`, and then or in the next window `tidy_up`."""

    def __init__(self, camera: Camera, calibration: Calibration, model: Path | None) -> None:
        self._camera, self._calibration = camera, calibration
        self.detector: Detector = YuNet(model) if model else ViolaJones()
        self.detector(np.zeros((480, 192, 3), np.uint8), (0, 30), thorough=False)  # the first call allocates
        self.optics: Optics | None = None
        self._faces: list[Face] = []
        self._keys, self._looked_t, self._turn = itertools.count(), -math.inf, Turn(0.0, 0.0)
        self._is_calm = self._has_walkers = False
        self._missing: list[Expectation] = []  # those who should be in view, and are not
        self._look_again_t = -math.inf
        self._unannounced: list[Face] = []  # found since the last look
        self._misfits: list[Misfit] = []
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

    def is_due(self, t: float, is_talk: bool) -> bool:
        """Whether a picture taken at `t` could show anything that the last did not foretell. Talk makes lips matter."""
        rest_s = TALK_REST_S if self._has_company and (is_talk or self._has_walkers) else REST_S
        return not self._is_calm or t >= self._looked_t + rest_s

    def open(self, frame: Frame) -> View | None:
        """None if it is corrupt. Grey serves for following faces, but the detector does better in colour."""
        optics, t = self.fit_to(frame.size), frame.t
        will_detect = not self._is_calm or self._search.is_idle_due(t) or any(f.overdue_s(t) > 0 for f in self._faces)
        pictures = frame.colour(optics.shrink) if will_detect or self._missing else frame.grey(optics.shrink)
        return View(optics, frame, pictures) if pictures and len({p.shape for p in pictures}) == 1 else None

    def blink(self) -> None:
        """Instead of `turn` and `look`, for a picture that cannot be used."""
        self._backdrop.forget()
        self._is_calm = False

    def turn(self, view: View, guess: Turn) -> Turn | None:
        """How the head has turned since the last picture, if this one can tell. `guess` is the robot's belief."""
        self._shift = shift = self._backdrop.compare(view, guess, [face.position for face in self._faces])
        self._turn = shift.turn or guess
        self._search.note(view.t, shift.changed, self._turn.left_rad)
        return shift.turn

    def look(self, view: View, expectations: list[Expectation], lips_in: list[Frame] | None = None) -> Seen:
        """The expected faces that are still there, and new ones. With `lips_in`, the window's frames, it reads lips."""
        known, elapsed_s = {face.key: face for face in self._faces}, view.t - self._looked_t
        expected = {known[each.key]: each for each in expectations if each.key in known}
        expected |= {face: Expectation(self._turned(face.position), is_doubted=True) for face in self._unannounced}
        before = {face: self._turned(face.position) for face in expected}
        faces = _follow(view, expected, before)
        if lips_in and faces:
            between = self._between(view, lips_in) if len(faces) > 1 else []  # one mouth has no rival
            for face in faces:
                face.read_lips(between)
        lost = [each for face, each in expected.items() if face not in faces]
        is_calm = not lost and all(_across_m(face.position, expected[face].position_m) < SURPRISE_M for face in faces)
        self._has_walkers = any(_across_m(face.position, before[face]) > STROLL_MPS * elapsed_s for face in faces)
        for face in [face for face in faces if expected[face].is_doubted]:
            face.check(view, self.detector)
            is_calm = False

        for each in lost:
            self._search.owe(each.position_m)
        missing = lost + [each for each in expectations if each.key is None]
        self._missing = [each for each in missing if view.optics.sees(each.position_m)]
        guesses = self._look_again(view, faces) if lost or view.t >= self._look_again_t else []
        new = self._start_all(view, guesses + self._search.owed(view), faces)

        self._faces = sorted(faces + new, key=lambda face: face.position @ face.position)[:MAX_FACES]
        self._is_calm = is_calm and not new and not self._search.is_owed(view.t + WINDOW_S)
        sightings = tuple(face.sighting(view, self._shift.tremor_rad) for face in self._faces)
        noise = np.array([MATCH_PX / view.optics.focal_px] * 2 + [self._sources[0].nearness_noise]) ** 2
        misfits, self._misfits, self._unannounced, self._looked_t = tuple(self._misfits), [], [], view.t
        return Seen(view.t, sightings, noise, self._haze(view), self._shift.tremor_rad is not None, misfits)

    def tidy_up(self, view: View) -> None:
        """What can wait for a window with no picture: checking known faces, and searching where nothing changed."""
        overdue = sorted(
            (face for face in self._faces if face.overdue_s(view.t) > 0), key=lambda f: -f.overdue_s(view.t)
        )
        for face in overdue[: self.detector.close_ups_per_window]:
            face.check(view, self.detector)
        voices = [each.position_m for each in self._missing if not each.has_range]
        self._unannounced += self._start_all(view, self._search.idle(view, voices), self._faces + self._unannounced)
        self._is_calm = self._is_calm and not self._unannounced

    def _between(self, view: View, frames: list[Frame]) -> list[View]:
        """Those since the last look, thinned to the pace of syllables."""
        views, last_t = [], self._looked_t
        for frame in frames:
            is_spaced = last_t + LIP_STEP_S < frame.t < view.t - LIP_STEP_S and frame.size == view.frame.size
            if is_spaced and (pictures := frame.grey(view.optics.shrink)):
                views.append(View(view.optics, frame, pictures))
                last_t = frame.t
        return views

    @property
    def _has_company(self) -> bool:
        return bool(self._faces or self._missing)

    def _turned(self, point: np.ndarray) -> np.ndarray:
        """Where a point that stood still has gone since the last picture."""
        return Pose.facing(*self._turn).to_head(point) if any(self._turn) else point

    def _look_again(self, view: View, faces: list[Face]) -> list[Guess]:
        """Where someone was lost, or should have come back into sight."""
        self._look_again_t = view.t + LOOK_AGAIN_S * (self._shift.tremor_rad is not None)
        places = [each.position_m for each in self._missing if each.has_range and not _covered(each.position_m, faces)]
        places = places[: self.detector.close_ups_per_window]
        found = filter(None, (close_up(view, self.detector, place, WIDE_PX) for place in places))
        return [
            Guess(view.optics.at_depth(each.position, each.position[0] * FACE_HEIGHT_M / each.height_m), each.evidence)
            for each in found
        ]

    def _start_all(self, view: View, guesses: list[Guess], known: list[Face]) -> list[Face]:
        """The likeliest guesses that are nobody `known`, and prove to be faces."""
        new: list[Face] = []
        guesses = sorted(guesses, key=lambda guess: -guess.evidence)
        uncovered = (guess for guess in guesses if not _covered(guess.position, known + new))
        for guess in itertools.islice(uncovered, self.detector.close_ups_per_window + 1 if known else MAX_FACES):
            position = self._range(view, guess)
            found = None if position is None else close_up(view, self.detector, position)
            if found and found.evidence >= LIKELY and not _covered(found.position, known + new, SHOULDER_M):
                face = Face(next(self._keys), view, found.position, self._sources)
                if face.follow(view, found.position):
                    face.check(view, self.detector, found._replace(position=face.position))
                    new.append(face)
        return new

    def _range(self, view: View, guess: Guess) -> np.ndarray | None:
        """Where the guess really is, unless that gives it an impossible size, or puts it in a wall."""
        height_m = None
        for source in self._sources:
            if (position := source.surface(view, guess.position)) is not None:
                height_m = FACE_HEIGHT_M * position[0] / guess.position[0]
                if HEIGHTS_M[0] / SIZE_SLACK < height_m < HEIGHTS_M[1] * SIZE_SLACK:
                    return None if source.measures and lies_in_wall(view, source, position) else position
                break
        if guess.evidence >= LIKELY and view.optics.sees(guess.position, 1.5 * HEAD_MARGIN_M):
            range_m = math.hypot(*guess.position)
            self._misfits.append(Misfit(guess.position / range_m, FACE_HEIGHT_M / range_m, guess.evidence, height_m))
        return None

    def _haze(self, view: View) -> float:
        level = cv2.mean(view.pictures[LEFT][::16, ::16])[0]
        return min(max(math.hypot(*self._turn) / SMEAR_RAD, 1 - level / DIM_LEVEL), 1.0)


def _follow(view: View, expected: dict[Face, Expectation], before: dict[Face, np.ndarray]) -> list[Face]:
    """A walker may have stopped short. If two have slid onto one head, the one that was confirmed last keeps it."""
    faces: list[Face] = []
    for face in sorted(expected, key=lambda face: -face.confirmed_t):
        places = [expected[face].position_m] + [before[face]] * (
            math.dist(expected[face].position_m, before[face]) > SURPRISE_M
        )
        if any(face.follow(view, place) for place in places) and not _covered(face.position, faces):
            faces.append(face)
    return faces


def _across_m(point: np.ndarray, other: np.ndarray) -> float:
    """How far apart two points are across the line of sight, at the farther one's depth."""
    (x, y, z), (other_x, other_y, other_z) = point.tolist(), other.tolist()
    return math.hypot(y / x - other_y / other_x, z / x - other_z / other_x) * max(x, other_x)


def _covered(point: np.ndarray, faces: list[Face], beside_m: float = SAME_FACE_M) -> bool:
    """Whether one of `faces` is on the line of sight to `point`, or at its depth and within `beside_m` of it."""
    return any(
        _across_m(point, face.position)
        < (beside_m if abs(point[0] / face.position[0] - 1) < SAME_DEPTH else SAME_FACE_M)
        for face in faces
    )
