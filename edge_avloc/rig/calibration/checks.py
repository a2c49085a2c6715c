"""Whether a calibration can be that of a head. A ValueError gives the cause and the remedy, to follow its name."""

import math
from dataclasses import replace

import cv2
import numpy as np

from edge_avloc.rig.calibration.cameras import Calibration, Lens
from edge_avloc.rig.calibration.values import AGAIN

# Between these two ranges lie a head's baseline in centimetres, inches and chessboard squares.
METRES, MILLIMETRES = (0.015, 0.5), (30.0, 500.0)
MAX_TURN_DEG = 45
MAX_SLANT_DEG = 30
MAX_OFF_CENTRE = 0.2  # of the principal point, as a share of the picture


def check_geometry(calibration: Calibration, rotation_deg: int = 0) -> None:
    """The lenses must be real ones. A pair must look the same way, side by side once its pictures are upright."""
    if calibration.second:
        _check_baseline(calibration, sideways=rotation_deg in (90, 270))
        turn_deg = math.degrees(np.linalg.norm(cv2.Rodrigues(calibration.rotation)[0]))
        if turn_deg > MAX_TURN_DEG:
            raise ValueError(f"has the cameras turned {turn_deg:.0f} degrees apart. Align them, and calibrate again")
        if calibration.first.fisheye != calibration.second.fisheye:
            raise ValueError("has a fisheye model for only one camera. Calibrate both with the same model")
    if not all(map(_is_straight_near_axis, calibration.lenses)):
        raise ValueError(f"has distortion terms that no lens has. {AGAIN}")
    if calibration.size and calibration.off_centre(calibration.size) > MAX_OFF_CENTRE:
        width, height = calibration.size
        raise ValueError(
            f"gives the picture size {width}x{height}, whose middle is far from its principal point. "
            "Give the size of one camera's picture, or calibrate again"
        )


def unit_m(baseline: float) -> float:
    for (low, high), length_m in ((METRES, 1.0), (MILLIMETRES, 0.001)):
        if low <= baseline <= high:
            return length_m
    raise ValueError(
        f"has a baseline of {baseline:.4g}, which is implausible in metres and in millimetres. Measure between the "
        "lenses' centres, and give that as baseline_m under [camera] in the rig"
    )


def _check_baseline(calibration: Calibration, sideways: bool) -> None:
    if calibration.baseline_m < 1e-9:
        raise ValueError(f"has a baseline of zero, as if both cameras were one. {AGAIN}")
    across, down, ahead = np.abs(calibration.translation_m)
    if sideways:
        across, down = down, across
    if math.degrees(math.atan2(math.hypot(down, ahead), across)) <= MAX_SLANT_DEG:
        return
    if ahead >= down:
        raise ValueError("puts one camera behind the other. Mount them side by side, and calibrate again")
    if sideways:
        raise ValueError(
            "puts one camera above the other once the pictures are turned by rotation_deg, a vertical rig. "
            "Mount the pair level, and set rotation_deg to 0 or 180"
        )
    raise ValueError(
        "puts one camera above the other, a vertical rig. Mount them side by side, and calibrate again. "
        "If they are, but each lies on its side, set rotation_deg to 90 or 270 under [camera]"
    )


def _is_straight_near_axis(lens: Lens) -> bool:
    seen = replace(lens, matrix=np.eye(3)).project(np.array([[0.1, 0.1, 1.0]]))
    return np.allclose(seen, 0.1, atol=0.02)
