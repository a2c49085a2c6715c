"""Watches the pictures themselves: for darkness, a frozen camera, and a pair that is none."""

import math

import cv2
import numpy as np

from edge_avloc.monitors.debounce import Debounced
from edge_avloc.vision.view import View

GREEN = 1  # the channel that is most like grey
DARK_SPREAD = 3.5  # grey levels: below this a picture is only its own noise
DIM_LEVEL = 16  # of the mean: faces are still found, but only just
FROZEN_S = 0.3
LIVELY_PICTURES = 3  # that differ in a row, which a recording of still photographs never has
MAX_SKEW_S = 0.012  # a walker at 1 m/s moves a fifth of a 6 cm baseline in this time
LONGEST_STEP_S = 0.4  # that one picture stands for

MESSAGES = {
    "corrupt_picture": "The camera's pictures are corrupt. Check its cable and USB bandwidth.",
    "dark": "The picture is too dark, or blank. Add light, or uncover the lenses.",
    "frozen": "The camera is frozen: it repeats one picture. Reconnect it.",
    "identical_pictures": "The left and right pictures are identical, so there is no depth. Set `device` to a stereo "
    'camera, in a mode that gives both pictures side by side, or set kind = "single".',
    "unsynchronised_cameras": f"The two cameras take their pictures over {MAX_SKEW_S * 1000:.0f} ms apart, which "
    "falsifies the range of anyone who moves. Synchronise them, or raise `fps`.",
    "no_depth": "The depth pictures are missing, so range is guessed from the size of each face. Check that the camera "
    "gives depth, aligned to its picture.",
}


class PictureMonitor:
    def __init__(self, needs_depth: bool) -> None:
        self.faults: dict[str, str] = {}  # code: cause and remedy
        self._needs_depth = needs_depth
        self._dim, self._skewed, self._depthless = Debounced(), Debounced(1.0, 5.0), Debounced(1.0, 1.0)
        self._t = self._changed_t = -math.inf
        self._samples: list[bytes] = []
        self._changes_in_a_row, self._was_lively = 0, False

    def is_usable(self, view: View | None) -> bool:
        """`view` is None if the frame was corrupt."""
        self.faults = {}
        if not view:
            self._raise("corrupt_picture")
            return False
        elapsed_s, self._t = min(view.t - self._t, LONGEST_STEP_S), view.t
        samples = [np.ascontiguousarray(picture[::12, ::12, GREEN]) for picture in view.pictures]
        levels, spreads = zip(*((mean.item(), spread.item()) for mean, spread in map(cv2.meanStdDev, samples)))
        if self._dim.update(min(levels) < DIM_LEVEL, elapsed_s) or min(spreads) < DARK_SPREAD:
            self._raise("dark")
        if min(spreads) < DARK_SPREAD:
            return False
        if self._skewed.update(view.frame.skew_s > MAX_SKEW_S, elapsed_s):
            self._raise("unsynchronised_cameras")
        if self._depthless.update(self._needs_depth and view.frame.depth is None, elapsed_s):
            self._raise("no_depth")
        is_frozen = self._is_frozen([sample.tobytes() for sample in samples])
        if len(set(self._samples)) < len(self._samples):
            self._raise("identical_pictures")
            return False
        if is_frozen:
            self._raise("frozen")
        return not (is_frozen and self._was_lively)  # a recording of still photographs has nothing newer to wait for

    def _raise(self, code: str) -> None:
        self.faults[code] = MESSAGES[code]

    def _is_frozen(self, samples: list[bytes]) -> bool:
        has_changed, self._samples = all(new != old for new, old in zip(samples, self._samples)), samples
        self._changed_t = self._t if has_changed else self._changed_t
        self._changes_in_a_row = self._changes_in_a_row + 1 if has_changed else 0
        self._was_lively |= self._changes_in_a_row > LIVELY_PICTURES
        return self._t - self._changed_t > FROZEN_S
