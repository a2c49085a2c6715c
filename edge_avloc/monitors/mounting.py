"""Watches the faces for what only they can show: a camera that is not upright, and ranges at the wrong scale."""

import math

import cv2
import numpy as np

from edge_avloc.observations.seen import Misfit, Seen
from edge_avloc.vision.detectors import CERTAIN, LIKELY, Detector
from edge_avloc.vision.ranging import FACE_HEIGHT_M
from edge_avloc.vision.view import View

TURNS = {180: cv2.ROTATE_180, 90: cv2.ROTATE_90_CLOCKWISE, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
PX_PER_RAD = 190.0  # enough for faces out to 2.5 m
WAIT_S = (0.5, 30.0)  # between tries: at first, and in a room that stays empty
VOTES = 2
CLEAR = (LIKELY + CERTAIN) / 2  # the evidence for a face that counts

STIRRED_RAD = (0.007, 0.1)  # a portrait's detections scatter by less than the first; beyond the second is another face
STIRS = 3
PLACES = 8

TURNED = "The camera is {how}: faces in its picture are upright only when it is turned. Set rotation_deg = {degrees}."
WRONG_SCALE = (
    "A face moves in view, but its range makes it {height_cm:.0f} cm high. Unless it is on a screen, {cause} "
    "{factor:.1f} times what it should be. {remedy}"
)
SCALE_CAUSES = {
    "stereo": (
        "the baseline is about",
        "Check `baseline_m`, or calibrate the camera again with the true size of the chessboard's squares.",
    ),
    "depth": ("the depth is about", "Give it in millimetres, and check `fov_deg` or the calibration."),
}


class OrientationMonitor:
    """Until it has seen a face upright, it now and then looks for one in the picture turned."""

    def __init__(self, detector: Detector, rotation_deg: int) -> None:
        self.faults: dict[str, str] = {}
        self._detector, self._rotation_deg = detector, rotation_deg
        self._is_upright = False
        self._votes = dict.fromkeys(TURNS, 0)
        self._tries, self._wait_s, self._try_t = 0, WAIT_S[0], math.inf

    def note(self, seen: Seen) -> None:
        """The detector is now and then certain of a face that is upside down, so that alone ends no suspicion."""
        if any(face.is_clear for face in seen.faces) or CERTAIN in [misfit.evidence for misfit in seen.misfits]:
            self._is_upright = not any(self._votes.values())

    def examine(self, view: View) -> None:
        self._try_t = min(self._try_t, view.t + self._wait_s)
        if view.t < self._try_t or self._is_upright:
            return
        degrees = (
            max(TURNS, key=self._votes.__getitem__) if any(self._votes.values()) else [*TURNS][self._tries % len(TURNS)]
        )
        self._tries += 1
        self._wait_s = min(self._wait_s * (1 if self._tries < len(TURNS) else 2), WAIT_S[1])
        reach_rad = view.optics.cylinder.reach[0]
        picture = view.strip(-reach_rad, reach_rad, PX_PER_RAD)
        turned = self._best_evidence(cv2.rotate(picture, TURNS[degrees]))
        if self.faults:
            if self._best_evidence(picture) > max(turned, CLEAR):  # it has been put upright
                self._votes[degrees], self.faults = 0, {}
        elif turned > CLEAR and turned > self._best_evidence(picture):
            self._votes[degrees], self._wait_s = self._votes[degrees] + 1, WAIT_S[0]
        else:
            self._votes[degrees] = 0
        self._try_t = view.t + self._wait_s
        if self._votes[degrees] == VOTES:
            how = "upside down" if degrees == 180 else "on its side"
            self.faults = {"camera_turned": TURNED.format(how=how, degrees=(self._rotation_deg + degrees) % 360)}

    def _best_evidence(self, picture: np.ndarray) -> float:
        return max((box.evidence for box in self._detector(picture, (0, len(picture)), False)), default=0.0)


class ScaleMonitor:
    """A face of an impossible size is a poster, unless it moves. One living face of a possible size ends all doubt."""

    def __init__(self, kind: str) -> None:
        self.faults: dict[str, str] = {}
        self._causes = SCALE_CAUSES.get(kind)
        self._places: list[np.ndarray] = []  # of misfits, since the camera last turned
        self._heights_m: list[float] = []  # of those that had moved

    def update(self, seen: Seen) -> None:
        if any(face.is_sure and face.stirs for face in seen.faces):
            self._causes, self.faults = None, {}
        if not self._causes or self.faults:
            return
        if not seen.is_steady:
            self._places = []
        self._heights_m += [each.height_m for each in seen.misfits if each.height_m and self._has_stirred(each)]
        if len(self._heights_m) >= STIRS:
            height_m, (cause, remedy) = float(np.median(self._heights_m)), self._causes
            words = {"height_cm": 100 * height_m, "factor": height_m / FACE_HEIGHT_M, "cause": cause, "remedy": remedy}
            self.faults = {"wrong_range_scale": WRONG_SCALE.format(**words)}

    def _has_stirred(self, misfit: Misfit) -> bool:
        assert misfit.height_m
        apart_rad = min((math.dist(misfit.direction, place) for place in self._places), default=math.inf)
        if apart_rad > STIRRED_RAD[1]:
            self._places = [*self._places, misfit.direction][-PLACES:]
        return max(STIRRED_RAD[0], misfit.size_rad / 10) < apart_rad < STIRRED_RAD[1]
