"""What OpenCV, ROS, Kalibr and the ZED call each part of a calibration.

Translations stay in the file's own unit. A ValueError gives the cause and the remedy, to follow the file's name.
"""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from edge_avloc.rig.calibration.cameras import FAR_OFF_CENTRE, Calibration, Lens, Size, camera_matrix
from edge_avloc.rig.calibration.syntax import Entries, plain

AGAIN = "Correct it, or run `edge-avloc calibrate camera`"
LARGEST = 1e7
MATRIX_NAMES = ("K", "M", "cameraMatrix", "mtx", "CM", "intrinsics")
DISTORTION_NAMES = ("D", "distCoeffs", "dist", "distortion", "distortion_coefficients")
SIDES = (("1", "left", "l"), ("2", "right", "r"))
IS_FISHEYE = {
    **dict.fromkeys(("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "pinhole", "none"), False),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), True),
}
ZED_SIZES = {
    "2k": (2208, 1242), "fhd": (1920, 1080), "hd": (1280, 720), "vga": (672, 376),
    "fhd1200": (1920, 1200), "svga": (960, 600),
}  # fmt: skip


def interpret(files: list[Entries]) -> Calibration:
    merged = {key: value for entries in files for key, value in entries.items()}
    if all("cameramatrix" in entries for entries in files) and len(files) == 2:
        return _ros(*files)
    if "cam0" in merged:
        return _kalibr(merged)
    if any(key.startswith("leftcam") and isinstance(merged[key], dict) and "fx" in merged[key] for key in merged):
        return _zed(merged)
    if any(plain(name) in merged for name in (*_spellings(MATRIX_NAMES, 0), "R", "T")) and "k" not in merged:
        return _opencv(merged)
    if matrix := next((name for name in MATRIX_NAMES if plain(name) in merged), None):
        terms = next((name for name in DISTORTION_NAMES if plain(name) in merged), "distortion_coefficients")
        return Calibration.single(_lens(_numbers(merged, matrix, 9), _numbers(merged, terms), merged), _size(merged))
    raise ValueError(
        "holds no calibration from OpenCV (K1 D1 K2 D2 R T), ROS, Kalibr or a ZED. "
        "Check that it is the right file, or run `edge-avloc calibrate camera`"
    )


def _opencv(entries: Entries) -> Calibration:
    def find(*names: str) -> str:
        if name := next((name for name in names if plain(name) in entries), None):
            return name
        raise ValueError(
            f"has no {' or '.join(names[:2])}. If the calibration is in two files, list both, as "
            'calibration = ["intrinsics.yml", "extrinsics.yml"]. Otherwise run `edge-avloc calibrate camera`'
        )

    def lens(side: int) -> Lens:
        matrix = _numbers(entries, find(*_spellings(MATRIX_NAMES, side)), 9)
        return _lens(matrix, _numbers(entries, find(*_spellings(DISTORTION_NAMES, side))), entries)

    first, second = lens(0), lens(1)
    rotation = _rotation(_numbers(entries, find("R", "rotation", "rot", "rotation_matrix"), 9, 3))
    translation = _numbers(entries, find("T", "translation", "trans", "translation_vector"), 3).ravel()
    return Calibration(first, second, rotation, translation, _size(entries))


def _ros(*files: Entries) -> Calibration:
    """Each file turns its camera into a common frame, in which the second's projection holds the baseline."""

    def offset(entries: Entries) -> np.ndarray:
        projection = _numbers(entries, "projection_matrix", 12).reshape(3, 4)
        return np.linalg.lstsq(projection[:, :3], projection[:, 3], rcond=None)[0]

    if not all("projectionmatrix" in file for file in files) or np.array_equal(offset(files[0]), offset(files[1])):
        raise ValueError(
            "describes each as a single camera, with no baseline between them in projection_matrix. "
            "Calibrate them as a pair with `edge-avloc calibrate camera`"
        )
    left, right = sorted(files, key=lambda entries: bool(offset(entries).any()))
    if _size(left) != _size(right):
        raise ValueError(f"gives the cameras different picture sizes. {AGAIN}")
    first, second = (
        _lens(_numbers(file, "camera_matrix", 9), _numbers(file, "distortion_coefficients"), file)
        for file in (left, right)
    )
    turn, other_turn = (_rotation(_numbers(file, "rectification_matrix", 9)) for file in (left, right))
    return Calibration(first, second, other_turn.T @ turn, other_turn.T @ (offset(right) - offset(left)), _size(left))


def _kalibr(entries: Entries) -> Calibration:
    def lens(camera: Entries) -> Lens:
        if (model := _word(camera, "camera_model")) not in ("", "pinhole"):
            raise ValueError(f"has the camera_model `{model}`. Calibrate with pinhole-radtan or pinhole-equi")
        terms = np.zeros(5) if _word(camera, "distortion_model") == "none" else _numbers(camera, "distortion_coeffs")
        return _lens(camera_matrix(*_numbers(camera, "intrinsics", 4).ravel()), terms, camera)

    if "cam1" not in entries:
        return Calibration.single(lens(_section(entries, "cam0")), _size(entries["cam0"]))
    first, second = _section(entries, "cam0"), _section(entries, "cam1")
    if _size(first) != _size(second):
        raise ValueError(f"gives cam0 and cam1 different picture sizes. {AGAIN}")
    pose = _numbers(second, "T_cn_cnm1", 16).reshape(4, 4)
    return Calibration(lens(first), lens(second), _rotation(pose[:3, :3]), pose[:3, 3], _size(first))


def _zed(entries: Entries) -> Calibration:
    stereo = _section(entries, "STEREO")

    def values(section: Entries, *names: str, optional: bool = False) -> np.ndarray:
        return np.array([0 if optional and plain(n) not in section else _numbers(section, n, 1).item() for n in names])

    def lens(name: str) -> Lens:
        section = _section(entries, name)
        terms = values(section, "k1", "k2", "p1", "p2", "k3", optional=True)
        if f"{name.partition('_')[0].lower()}disto" in entries:  # newer models: a rational model for all modes
            section_of_terms = _section(entries, f"{name.partition('_')[0]}_DISTO")
            terms = values(section_of_terms, "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
        return _lens(camera_matrix(*values(section, "fx", "fy", "cx", "cy")), terms, {})

    def mode(name: str) -> Calibration:
        rotation = _rotation(values(stereo, f"RX_{name}", f"CV_{name}", f"RZ_{name}"))
        shifts = (f"{axis}_{name}" if plain(axis + name) in stereo else axis for axis in ("TY", "TZ"))
        translation = np.append(-values(stereo, "Baseline"), values(stereo, *shifts, optional=True))
        found = Calibration(lens(f"LEFT_CAM_{name}"), lens(f"RIGHT_CAM_{name}"), rotation, translation, None)
        size = ZED_SIZES.get(name.lower())
        return replace(found, size=size) if size and found.off_centre(size) <= FAR_OFF_CENTRE else found

    modes = tuple(mode(key.removeprefix("leftcam").upper()) for key in entries if key.startswith("leftcam"))
    return replace(modes[0], size=None, modes=modes)


def _spellings(names: tuple[str, ...], side: int) -> list[str]:
    return [spelling for mark in SIDES[side] for spelling in (*(n + mark for n in names), *(mark + n for n in names))]


def _section(entries: Entries, name: str) -> Entries:
    if not isinstance(section := entries.get(plain(name)), dict):
        raise ValueError(f"has no section {name}. {AGAIN}")
    return section


def _word(entries: Entries, name: str) -> str:
    value = entries.get(plain(name))
    return plain(value)[:40] if isinstance(value, str) else ""


def _numbers(entries: Entries, name: str, *counts: int) -> np.ndarray:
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


def _size(entries: Entries) -> Size | None:
    for names in (
        ("image_width", "image_height"),
        ("width", "height"),
        ("image_size",),
        ("img_size",),
        ("resolution",),
    ):
        if any(plain(name) in entries for name in names):
            width, height = np.concatenate([_numbers(entries, name, 2 // len(names)).ravel() for name in names])
            if min(width, height) < 1:
                raise ValueError(f"gives the picture size {width:g}x{height:g}. {AGAIN}")
            return round(width), round(height)
    return None


def _lens(matrix: np.ndarray, terms: np.ndarray, entries: Entries) -> Lens:
    matrix, model = matrix.reshape(3, 3), _word(entries, "distortion_model")
    if not np.allclose(matrix[2], (0, 0, 1)):
        raise ValueError("has a camera matrix whose last row is not 0 0 1. If it comes from MATLAB, transpose it")
    (fx, _, cx), (_, fy, cy), _ = matrix
    if min(fx, fy, cx, cy) < 10 or not 0.4 < fx / fy < 2.5:
        raise ValueError(
            f"has an impossible camera matrix: focal length {fx:g}, {fy:g}, centre {cx:g}, {cy:g}. {AGAIN}"
        )
    if model and model not in IS_FISHEYE:
        raise ValueError(f"has the distortion_model `{model}`. Calibrate with a radial-tangential or equidistant one")
    # OpenCV's pinhole calibration returns at least five terms, and its fisheye one a column of four.
    fisheye = IS_FISHEYE[model] if model else terms.shape == (4, 1)
    if terms.size == 4 and terms.any() and not (model or fisheye):
        raise ValueError("has four distortion terms, which suit two models. Add distortion_model: radtan or fisheye")
    if fisheye and terms.size == 5 and not terms.flat[4]:  # ROS pads them
        terms = terms.ravel()[:4]
    if terms.size not in ((4,) if fisheye else (4, 5, 8, 12, 14)):
        raise ValueError(f"has {terms.size} distortion terms, which its lens model cannot have. {AGAIN}")
    return Lens(matrix, terms.ravel(), fisheye)


def _rotation(numbers: np.ndarray) -> np.ndarray:
    """From a rotation vector, or the nearest rotation to a matrix that was rounded."""
    if numbers.size == 3:
        return cv2.Rodrigues(numbers.ravel())[0]
    left, stretch, right = np.linalg.svd(numbers.reshape(3, 3))
    if not np.allclose(stretch, 1, atol=0.01) or np.linalg.det(left @ right) < 0:
        raise ValueError(f"has a rotation matrix that is not a rotation. {AGAIN}")
    return left @ right
