"""Checked values from a file's entries. A ValueError gives the cause and the remedy, to follow the file's name."""

from typing import Any

import cv2
import numpy as np

from edge_avloc.rig.calibration.cameras import Lens, Size
from edge_avloc.rig.calibration.syntax import Entries, plain

AGAIN = "Correct it, or calibrate again"
# Transposing the camera matrices alone would pass every check, and leave the ranges wrong.
FROM_MATLAB = (
    "Convert it in MATLAB with stereoParametersToOpenCV, or cameraIntrinsicsToOpenCV for one camera, as "
    "docs/calibration.md shows. Do not mend it by hand: the rotation R is transposed too"
)
LARGEST = 1e7
IS_FISHEYE = {
    **dict.fromkeys(("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "pinhole", "none"), False),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), True),
}


def section(entries: Entries, name: str) -> Entries:
    if not isinstance(found := entries.get(plain(name)), dict):
        raise ValueError(f"has no section {name}. {AGAIN}")
    return found


def word(entries: Entries, name: str) -> str:
    value = entries.get(plain(name))
    return plain(value)[:40] if isinstance(value, str) else ""


def numbers(entries: Entries, name: str, *counts: int) -> np.ndarray:
    """The entry as an array, which has one of `counts` elements if any are given."""
    if plain(name) not in entries:
        raise ValueError(f"has no {name}. {AGAIN}")
    value = entries[plain(name)]
    try:
        stored_as_matrix = isinstance(value, dict)
        array = np.array(_floats(value["data"] if stored_as_matrix else value))
        if stored_as_matrix and "rows" in value:
            array = array.reshape(int(value["rows"]), int(value["cols"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(
            f"has a number missing from {name}, or something there that is not a number. {AGAIN}"
        ) from None
    if not (np.abs(array) < LARGEST).all():
        raise ValueError(f"has NaN or an impossibly large number in {name}. {AGAIN}")
    if counts and array.size not in counts:
        raise ValueError(f"has {array.size} numbers in {name}, not {counts[0]}. {AGAIN}")
    return array


def _floats(value: Any, depth: int = 3) -> Any:
    """Bounded in depth and length, since a few YAML aliases can stand for billions of numbers."""
    if isinstance(value, list) and depth and len(value) <= 16:
        return [_floats(item, depth - 1) for item in value]
    return float(value)


def picture_size(entries: Entries) -> Size | None:
    for names in (
        ("image_width", "image_height"),
        ("width", "height"),
        ("image_size",),
        ("img_size",),
        ("resolution",),
    ):
        if any(plain(name) in entries for name in names):
            width, height = np.concatenate([numbers(entries, name, 2 // len(names)).ravel() for name in names])
            if min(width, height) < 1:
                raise ValueError(f"gives the picture size {width:g}x{height:g}. {AGAIN}")
            return round(width), round(height)
    return None


def lens(matrix: np.ndarray, terms: np.ndarray, entries: Entries) -> Lens:
    matrix, model = matrix.reshape(3, 3), word(entries, "distortion_model")
    if not np.allclose(matrix[2], (0, 0, 1)):
        if not matrix.any():
            raise ValueError("has a camera matrix of zeros, as an uncalibrated camera's driver gives. Calibrate it")
        raise ValueError(f"has a camera matrix whose last row is not 0 0 1, as in MATLAB's layout. {FROM_MATLAB}")
    (fx, _, cx), (_, fy, cy), _ = matrix
    if min(fx, fy, cx, cy) < 10 or not 0.4 < fx / fy < 2.5:
        raise ValueError(
            f"has an impossible camera matrix: focal length {fx:g}, {fy:g}, centre {cx:g}, {cy:g}. {AGAIN}"
        )
    if model and model not in IS_FISHEYE:
        raise ValueError(f"has the distortion_model `{model}`. Calibrate with a radial-tangential or equidistant one")
    if not terms.size:  # a driver's way to say that there is no distortion
        terms = np.zeros(5)
    # OpenCV's pinhole calibration returns at least five terms, and its fisheye one a column of four.
    fisheye = IS_FISHEYE[model] if model else terms.shape == (4, 1)
    if terms.size == 4 and terms.any() and not (model or fisheye):
        raise ValueError("has four distortion terms, which suit two models. Add distortion_model: radtan or fisheye")
    if fisheye and terms.size == 5 and not terms.flat[4]:  # ROS pads them
        terms = terms.ravel()[:4]
    if terms.size not in ((4,) if fisheye else (4, 5, 8, 12, 14)):
        raise ValueError(f"has {terms.size} distortion terms, which its lens model cannot have. {AGAIN}")
    return Lens(matrix, terms.ravel(), fisheye)


def rotation(given: np.ndarray) -> np.ndarray:
    """From a rotation vector, or the nearest rotation to a matrix that was rounded."""
    if given.size == 3:
        return cv2.Rodrigues(given.ravel())[0]
    left, stretch, right = np.linalg.svd(given.reshape(3, 3))
    if not np.allclose(stretch, 1, atol=0.01) or np.linalg.det(left @ right) < 0:
        raise ValueError(f"has a rotation matrix that is not a rotation. {AGAIN}")
    return left @ right
