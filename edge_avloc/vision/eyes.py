"""All of vision. The detector starts faces and now and then checks them; points do the rest."""

import math
from pathlib import Path

import cv2
import numpy as np

from edge_avloc.observations.seen import MAX_FACES, Expectation, Seen, Turn
from edge_avloc.rig.calibration import Calibration, Size
from edge_avloc.rig.geometry import Pose
from edge_avloc.rig.settings import Camera
from edge_avloc.vision.allowance import Allowance
from edge_avloc.vision.backdrop import Backdrop, Shift
from edge_avloc.vision.detectors import Detector, ViolaJones, YuNet
from edge_avloc.vision.face import Face
from edge_avloc.vision.finder import Finder, across_m, is_covered, is_hidden
from edge_avloc.vision.mouth import frames_to_read
from edge_avloc.vision.optics import Optics
from edge_avloc.vision.pace import Pace
from edge_avloc.vision.ranging import range_sources
from edge_avloc.vision.search import Guess, Search
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame

STROLL_MPS = 0.15
SURPRISE_M = 0.04  # a face this far from where it was expected is looked at again at once
LOOK_AGAIN_S = 0.3  # between looks for those who have been missing for a while
PATIENCE_S = 0.4  # how long the check of a face may wait for a window without a picture

HEAD_MARGIN_M = 0.1
MATCH_PX = 0.2  # the noise of one followed point
SMEAR_RAD = 0.2  # the turn between two pictures that makes the haze complete
DIM_LEVEL = 40.0  # the brightness under which haze sets in


class Eyes:
    """Each window begins with `resume`. For a picture: `open`, `turn`, `look`. Any time left is for `tidy_up`."""

    def __init__(self, camera: Camera, calibration: Calibration, model: Path | None) -> None:
        self._camera, self._calibration = camera, calibration
        self.detector: Detector = YuNet(model) if model else ViolaJones()
        self.detector(np.zeros((352, 320, 3), np.uint8), (0, 30), thorough=False)  # the first call allocates
        self._allowance = Allowance(self.detector)
        self.optics: Optics | None = None
        self._faces: list[Face] = []
        self._unannounced: list[Face] = []  # found since the last look
        self._missing: list[Expectation] = []  # those who should be in view, and are not
        self._shift, self._turn = Shift(None, None, np.empty(0)), Turn(0.0, 0.0)
        self._pace, self._looked_t, self._look_again_t = Pace(), -math.inf, -math.inf

    def fit_to(self, size: Size) -> Optics:
        if not self.optics or self.optics.size != size:
            self.optics = optics = Optics(self._calibration.fitted_to(size), self._camera.rotation_deg)
            sources, self._backdrop = range_sources(self._camera.kind, optics), Backdrop(optics)
            self._search = Search(self.detector, self._allowance, optics, self._backdrop.columns)
            self._finder, self._faces, self._unannounced = Finder(self.detector, self._allowance, sources), [], []
            self._point_noise = np.array([MATCH_PX / optics.focal_px] * 2 + [sources[0].nearness_noise]) ** 2
        return self.optics

    @property
    def has_time(self) -> bool:
        """For any more work in this window."""
        return self._allowance.has(close_ups=1)

    def sees(self, point_m: np.ndarray) -> bool:
        """Whether a whole head there would be in view."""
        return bool(self.optics and self.optics.sees(point_m, HEAD_MARGIN_M))

    def resume(self, view: View | None) -> None:
        """Tries the guesses in the last picture, `view`, that the last window had no time for."""
        self._allowance.renew()
        if view and self._finder.waiting:
            self._start_late(view, self._finder.waiting)

    def is_due(self, frame: Frame, needs_lips: bool) -> bool:
        """Whether `frame` could show anything that the last picture did not foretell."""
        return not self._pace.is_calm or self._pace.is_due(frame, needs_lips, self._search)

    def open(self, frame: Frame) -> View | None:
        """None if it is corrupt."""
        optics = self.fit_to(frame.size)
        pictures = frame.colour(optics.shrink)
        self._allowance.spend(self.detector.look_px)
        return View(optics, frame, pictures) if pictures and len({p.shape for p in pictures}) == 1 else None

    def blink(self) -> None:
        """Instead of `turn` and `look`, for a picture that cannot be used."""
        self._backdrop.forget()
        self._pace.is_calm, self._unannounced = False, []

    def turn(self, view: View, guess: Turn) -> Turn | None:
        """How the head has turned since the last picture, if this one can tell. `guess` is the robot's belief."""
        self._shift = self._backdrop.compare(view, guess, [face.position for face in self._faces])
        self._turn = self._shift.turn or guess
        self._search.note(view.t, self._shift.changed, self._turn.left_rad)
        return self._shift.turn

    def look(self, view: View, expectations: list[Expectation], lips_in: list[Frame] | None = None) -> Seen:
        """The expected faces that are still there, and new ones. With `lips_in`, the window's frames, it reads lips."""
        known = {face.key: face for face in self._faces}
        expected = {known[each.key]: each for each in expectations if each.key in known}
        expected |= {face: Expectation(self._turned(face.position), is_doubted=True) for face in self._unannounced}
        faces = self._follow(view, expected)
        if lips_in and faces:
            between = frames_to_read(view, lips_in, self._looked_t) if len(faces) > 1 else []  # one mouth has no rival
            for face in faces:
                face.read_lips(between)
        slipped = [face for face in faces if face.may_have_slipped]
        doubted = [face for face in faces if expected[face].is_doubted or face in slipped]
        self._check(view, doubted or self._overdue(view.t, faces, PATIENCE_S)[:1])
        faces = [face for face in faces if face not in slipped or face.confirmed_t == view.t]
        lost = [each for face, each in expected.items() if face not in faces]
        new = self._find(view, lost, [each for each in expectations if each.key is None], faces)

        is_foretold = all(across_m(face.position, expected[face].position_m) < SURPRISE_M for face in faces)
        self._pace.is_calm = is_foretold and not (doubted or lost or new)
        self._faces = sorted(faces + new, key=lambda face: face.position @ face.position)[:MAX_FACES]
        self._unannounced, self._looked_t, tremor_rad = [], view.t, self._shift.tremor_rad
        self._pace.note(
            view, bool(self._faces or self._missing), tremor_rad is not None and not self._shift.changed.any()
        )
        return Seen(
            t=view.t,
            faces=tuple(face.sighting(view, tremor_rad) for face in self._faces),
            point_noise=self._point_noise,
            haze=self._haze(view),
            is_steady=tremor_rad is not None,
            misfits=self._finder.take_misfits(),
        )

    def tidy_up(self, view: View) -> None:
        """What can wait: the search that `look` had no time for, checking faces, and the idle search."""
        guesses = self._search.owed(view)
        for face in self._overdue(view.t, self._faces):
            if self.has_time:
                self._check(view, [face])
        guesses += self._search.idle(view, [each.position_m for each in self._missing if not each.has_range])
        self._start_late(view, self._finder.waiting + guesses)

    def _start_late(self, view: View, guesses: list[Guess]) -> None:
        """After the picture's `look`. They are announced with the next, and judged by both."""
        for face in self._finder.start(view, guesses, self._faces + self._unannounced):
            face.watch(view)
            self._unannounced.append(face)
            self._pace.is_calm = False

    def _overdue(self, t: float, faces: list[Face], by_s: float = 0.0) -> list[Face]:
        """Those whose check is late by more than that, the latest first."""
        late_s = {face: face.overdue_s(t) for face in faces}
        return sorted((face for face in faces if late_s[face] > by_s), key=late_s.__getitem__, reverse=True)

    def _check(self, view: View, faces: list[Face]) -> None:
        self._allowance.spend(close_ups=len(faces))
        for face in faces:
            face.check(view, self.detector)

    def _follow(self, view: View, expected: dict[Face, Expectation]) -> list[Face]:
        """If two have slid onto one head, the one that the detector confirmed last keeps it."""
        faces: list[Face] = []
        self._pace.has_walkers = False
        for face in sorted(expected, key=lambda face: -face.confirmed_t):
            ahead, before = expected[face].position_m, self._turned(face.position)
            may_have_stopped = math.dist(ahead, before) > SURPRISE_M
            is_found = face.follow(view, ahead) or (may_have_stopped and face.follow(view, before))
            if is_found and not is_covered(face.position, faces):
                faces.append(face)
                self._pace.has_walkers |= across_m(face.position, before) > STROLL_MPS * (view.t - self._looked_t)
        return faces

    def _find(self, view: View, lost: list[Expectation], missing: list[Expectation], known: list[Face]) -> list[Face]:
        for each in lost:
            self._search.owe(each.position_m)
        self._missing = [each for each in lost + missing if view.optics.sees(each.position_m)]
        back = []
        if lost or view.t >= self._look_again_t or self._shift.tremor_rad is None:
            self._look_again_t = view.t + LOOK_AGAIN_S
            back = self._finder.find_again(view, [each.position_m for each in self._missing if each.has_range], known)
        in_view = (each.position_m for each in lost if self.sees(each.position_m))
        has_run_off = not all(is_hidden(place, known + back) for place in in_view)
        if not known:
            self._allowance.lift()
        elif has_run_off or self._search.is_far_behind:
            self._allowance.hurry()
        return back + self._finder.start(view, self._search.owed(view), known + back)

    def _turned(self, point: np.ndarray) -> np.ndarray:
        """Where a point that stood still has gone since the last picture."""
        return Pose.facing(*self._turn).to_head(point) if any(self._turn) else point

    def _haze(self, view: View) -> float:
        level = cv2.mean(view.thumbnail)[1]
        return min(max(math.hypot(*self._turn) / SMEAR_RAD, 1 - level / DIM_LEVEL), 1.0)
