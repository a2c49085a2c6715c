"""Watches the pictures for the faults that make positions wrong."""

import math

import cv2
import numpy as np

from edge_avloc.monitors.alignment import Verdict, judge
from edge_avloc.monitors.debounce import Debounced
from edge_avloc.vision.face import View
from edge_avloc.vision.optics import Optics
from edge_avloc.windows.window import Frame

DARK_SPREAD = 3.5  # grey levels: below this a picture is only its own noise
DIM_LEVEL = 16  # of the mean: faces are still found, but only just
FROZEN_S = 0.3
MAX_SKEW_S = 0.012  # a walker at 1 m/s moves a fifth of a 6 cm baseline in this time
# How long after each kind of verdict the pictures may be judged again. Judging costs as much as a whole window.
DOUBT_S, FAULT_S, FITS_S = 0.3, 3.0, 120.0

MESSAGES = {
    "corrupt_picture": "The camera's pictures are corrupt. Check its cable and USB bandwidth.",
    "dark": "The picture is too dark, or blank. Add light, or uncover the lenses.",
    "frozen": "The camera is frozen: it repeats one picture. Reconnect it.",
    "identical_pictures": "The left and right pictures are identical, so there is no depth. Set `device` to a stereo "
    "camera, in a mode that gives both pictures side by side.",
    "different_pictures": "The left and right pictures do not show the same scene. Uncover both lenses, and check "
    "that `device` is a stereo camera, in a mode that gives both pictures side by side.",
    "swapped_cameras": "The left and right cameras are swapped, compared with the calibration. Exchange their cables "
    "or their order in `device`, or run `edge-avloc calibrate camera`.",
    "calibration_mismatch": "The calibration does not fit the pictures: it is another camera's, or a lens has moved. "
    "Check `calibration` in the rig, or run `edge-avloc calibrate camera`.",
    "unsynchronised_cameras": f"The two cameras take their pictures over {MAX_SKEW_S * 1000:.0f} ms apart, which "
    "falsifies the range of anyone who moves. Synchronise them, or raise `fps`.",
}


class PictureMonitor:
    def __init__(self) -> None:
        self.faults: dict[str, str] = {}  # code: cause and remedy
        self.alignment: Verdict | None = None  # a fault counts once two verdicts in a row agree
        self._verdict: Verdict | None = None
        self._stereo: Optics | None = None
        self._t = self._judge_t = -math.inf
        self._undecided_s = DOUBT_S
        self._dim, self._skewed = Debounced(), Debounced(1.0, 5.0)
        self._glimpses: list[bytes] = [b"", b""]
        self._changed_t = [-math.inf, -math.inf]
        self._changes_in_a_row = 0
        self._was_moving = False

    def is_usable(self, frame: Frame, pictures: list[np.ndarray] | None) -> bool:
        """`pictures` are the left and the right one, in grey."""
        self.faults, self._t = {}, frame.t
        if not pictures or pictures[0].shape != pictures[1].shape:
            self._raise("corrupt_picture")
            return False
        glimpses = [np.ascontiguousarray(picture[::12, ::12]) for picture in pictures]
        levels, spreads = zip(*((mean.item(), spread.item()) for mean, spread in map(cv2.meanStdDev, glimpses)))
        if self._dim.update(min(levels) < DIM_LEVEL) or min(spreads) < DARK_SPREAD:
            self._raise("dark")
        if min(spreads) < DARK_SPREAD:
            return False
        if self._skewed.update(frame.skew_s > MAX_SKEW_S):
            self._raise("unsynchronised_cameras")
        is_frozen = self._is_frozen(frame.t, [glimpse.tobytes() for glimpse in glimpses])
        if self._glimpses[0] == self._glimpses[1]:
            self._raise("identical_pictures")
            return False
        if self._stereo and {self._verdict, self.alignment} - {"fits", None}:  # to confirm a fault, or to see it end
            self.judge(self._stereo, pictures)
        if self.alignment and self.alignment != "fits":
            self._raise(self.alignment)
        if is_frozen:
            self._raise("frozen")
        return not (is_frozen and self._was_moving)  # a recording of still photographs has nothing newer to wait for

    def check_stereo(self, view: View, guess: np.ndarray) -> None:
        """For when a face has no depth. It may be only a poster, so the rest of the picture decides."""
        self.judge(view.stereo, view.pictures)

    def judge(self, stereo: Optics, pictures: list[np.ndarray]) -> None:
        """Compares the left and right picture with the calibration, unless that was done lately."""
        self._stereo = stereo
        if self._t < self._judge_t or pictures[0].shape[::-1] != stereo.eyes[0].size:
            return
        verdict = judge(stereo, pictures)
        if verdict is None:
            self._undecided_s = wait_s = min(2 * self._undecided_s, 10 * FAULT_S)
        elif verdict in ("fits", self._verdict):
            self.alignment, wait_s = verdict, FITS_S if verdict == "fits" else FAULT_S
        else:
            wait_s = DOUBT_S
        self._verdict, self._judge_t = verdict or self._verdict, self._t + wait_s

    def _raise(self, code: str) -> None:
        self.faults[code] = MESSAGES[code]

    def _is_frozen(self, t: float, glimpses: list[bytes]) -> bool:
        self._changed_t = [
            t if new != old else then for new, old, then in zip(glimpses, self._glimpses, self._changed_t)
        ]
        self._glimpses = glimpses
        self._changes_in_a_row = self._changes_in_a_row + 1 if min(self._changed_t) == t else 0
        self._was_moving |= self._changes_in_a_row > 3
        return t - min(self._changed_t) > FROZEN_S
