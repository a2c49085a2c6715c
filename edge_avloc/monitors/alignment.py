"""Whether two pictures agree with the calibration, judged on the whole scene and so not fooled by a poster.

Corners are paired by their looks alone. If the calibration is right, each pair then lies on one rectified row, and
in front of the cameras.
"""

import math
from typing import Literal

import cv2
import numpy as np

from edge_avloc.observations.seen import Seen
from edge_avloc.vision.optics import Optics
from edge_avloc.vision.view import View, grey

Verdict = Literal["fits", "swapped_cameras", "calibration_mismatch", "different_pictures"]

CORNERS, MIN_PAIRS = 300, 20
SEARCH_WIDTH_PX = 320
MAX_ROW_ERROR = 0.0045  # radians: 2 px at a focal length of 440 px, beyond which faces stop matching
CLEAR_ROW_ERROR = 0.0015  # more than matching alone leaves
MAX_BEHIND_SHARE = 0.25
# How long after each kind of verdict the pictures may be judged again. Judging costs as much as a whole window.
DOUBT_S, FAULT_S, FITS_S = 0.3, 3.0, 120.0
LONGEST_UNDECIDED_S = 30.0

MESSAGES = {
    "different_pictures": "The left and right pictures do not show the same scene. Uncover both lenses, and check "
    'that `device` is a stereo camera, in a mode that gives both pictures side by side; or set kind = "single".',
    "swapped_cameras": "The left and right cameras are swapped, compared with the calibration. Exchange their cables "
    "or their order in `device`, or calibrate the camera again.",
    "calibration_mismatch": "The calibration does not fit the pictures: it is another camera's, its rotation is "
    "transposed, or a lens has moved. Check `calibration` in the rig, or calibrate the camera again.",
}


class AlignmentMonitor:
    """Judges until it has a verdict, and again whenever the only faces have no range."""

    def __init__(self) -> None:
        self.verdict: Verdict | None = None  # a fault counts once two judgements in a row agree
        self._last: Verdict | None = None
        self._judge_t: float | None = None
        self._undecided_s = DOUBT_S

    @property
    def faults(self) -> dict[str, str]:
        return {self.verdict: MESSAGES[self.verdict]} if self.verdict in MESSAGES else {}

    def examine(self, view: View, seen: Seen) -> None:
        if self._judge_t is None:  # the first pictures have enough to do
            self._judge_t = view.t + 2 * DOUBT_S
        is_suspect = self._last != "fits" or (not seen.faces and any(not each.height_m for each in seen.misfits))
        if view.t < self._judge_t or not is_suspect or not seen.is_steady:
            return
        verdict = judge(view.optics, view.pictures)
        if verdict is None:
            self._undecided_s = wait_s = min(2 * self._undecided_s, LONGEST_UNDECIDED_S)
        elif verdict in ("fits", self._last):
            self.verdict, wait_s = verdict, FITS_S if verdict == "fits" else FAULT_S
        else:
            wait_s = DOUBT_S
        self._last, self._judge_t = verdict or self._last, view.t + wait_s


def judge(optics: Optics, pictures: list[np.ndarray]) -> Verdict | None:
    """Takes the left and right picture, and a few milliseconds. None if there is too little detail to tell."""
    left, right, corners = _pair_corners(*map(_levelled, pictures))
    if len(left) < MIN_PAIRS:
        return "different_pictures" if corners > 0.8 * CORNERS and len(left) < MIN_PAIRS / 2 else None
    as_wired, swapped = _row_error(optics, left, right), _row_error(optics, right, left)
    if swapped < MAX_ROW_ERROR and as_wired > max(2 * swapped, CLEAR_ROW_ERROR):
        return "swapped_cameras"
    return "fits" if as_wired < MAX_ROW_ERROR else "calibration_mismatch"


def _levelled(picture: np.ndarray) -> np.ndarray:
    picture = grey(picture)
    return cv2.convertScaleAbs(picture, alpha=110 / (cv2.mean(picture)[0] + 1e-3))


def _row_error(optics: Optics, left: np.ndarray, right: np.ndarray) -> float:
    """The median gap between the pairs' rows; infinite if they meet behind the cameras."""
    disparities, gaps = (optics.cameras[0].to_view(left) - optics.cameras[1].to_view(right)).T
    return math.inf if np.mean(disparities < -MAX_ROW_ERROR) > MAX_BEHIND_SHARE else float(np.median(np.abs(gaps)))


def _pair_corners(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The pixels of the pairs that some stereo geometry explains, and how many corners the plainer picture has."""
    shrink, none = max(round(left.shape[1] / SEARCH_WIDTH_PX), 1), np.empty((0, 2))
    orb = cv2.ORB.create(CORNERS, nlevels=1, edgeThreshold=16)
    small = (cv2.resize(p, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA) for p in (left, right))
    (lefts, left_looks), (rights, right_looks) = (orb.detectAndCompute(picture, None) for picture in small)
    corners = min(len(lefts), len(rights))
    if corners < MIN_PAIRS:
        return none, none, corners
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(left_looks, right_looks, 2)
    pairs = [(lefts[a.queryIdx].pt, rights[a.trainIdx].pt) for a, b in nearest if a.distance < 0.7 * b.distance]
    if len(pairs) < MIN_PAIRS / 2:
        return none, none, corners
    first, second = shrink * np.array(pairs, np.float32).transpose(1, 0, 2).copy()
    # ORB gives whole pixels of the small pictures. Optical flow refines them.
    second = cv2.calcOpticalFlowPyrLK(
        left, right, first, second, winSize=(11, 11), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )[0]
    agree = cv2.findFundamentalMat(first, second, cv2.FM_RANSAC, 1.0, 0.99, 100)[1]
    kept = np.ones(len(first), bool) if agree is None else agree.ravel() > 0
    return first[kept], second[kept], corners
