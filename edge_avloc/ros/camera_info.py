"""`CameraInfo` as a calibration, and where that puts the head frame. Needs no ROS."""

import math
from typing import Any

import cv2
import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Calibration

TOLERANCE = 0.005  # a third of a degree, whether as a share of the focal length or as a turn


def calibration_entries(info: Any, rectified: bool) -> dict[str, Any]:
    """What the camera's calibration file would hold, for the pictures as they are published."""
    if not info.k[0]:
        raise InputError("The camera is not calibrated. Calibrate it, or give the rig a `calibration` or `fov_deg`.")
    matrix, projection = np.array(info.k).reshape(3, 3), np.array(info.p).reshape(3, 4)
    for each in (matrix, projection):
        each[:2, 2] -= info.roi.x_offset, info.roi.y_offset
    return {
        "image_width": info.roi.width or info.width,  # binning only scales the pictures, which any calibration allows
        "image_height": info.roi.height or info.height,
        "camera_matrix": (projection[:, :3] if rectified else matrix).ravel().tolist(),
        "distortion_model": "plumb_bob" if rectified or not any(info.d) else info.distortion_model,
        "distortion_coefficients": [0.0] * 5 if rectified or not any(info.d) else list(info.d),
        "rectification_matrix": np.ravel(np.eye(3) if rectified else info.r).tolist(),
        "projection_matrix": projection.ravel().tolist(),
    }


def is_same_lens(new: dict[str, Any], old: dict[str, Any]) -> bool:
    """Some drivers refine their calibration as they run, by too little to start tracking anew."""

    def is_close(one: Any, other: Any) -> bool:
        if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            return np.allclose(one, other, rtol=TOLERANCE, atol=TOLERANCE)
        return one == other

    return new == old or all(is_close(value, old.get(key)) for key, value in new.items())


def head_in_optical_frame(calibration: Calibration, rotation_deg: float) -> tuple[list[float], list[float]]:
    """Its origin and its quaternion (x, y, z, w), in the first camera's axes: x right, y down, z ahead."""
    origin_m = -calibration.rotation.T @ calibration.translation_m / 2
    cos, sin = math.cos(math.radians(rotation_deg)), math.sin(math.radians(rotation_deg))
    forward, left, up = (0, 0, 1), (-cos, sin, 0), (-sin, -cos, 0)
    turn = cv2.Rodrigues(np.column_stack([forward, left, up]))[0].ravel()
    angle = float(np.linalg.norm(turn))
    return origin_m.tolist(), [*(turn / angle * math.sin(angle / 2)).tolist(), math.cos(angle / 2)]
