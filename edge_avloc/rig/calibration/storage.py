"""Loads a rig's calibration, checked and in metres, and writes one."""

import math
from dataclasses import replace

import cv2
import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration.cameras import Calibration, Lens
from edge_avloc.rig.calibration.layouts import AGAIN, interpret
from edge_avloc.rig.calibration.syntax import read_entries
from edge_avloc.rig.settings import Rig

# Between these two ranges lie a head's baseline in centimetres, inches and chessboard squares.
METRES, MILLIMETRES = (0.015, 0.5), (30.0, 500.0)
STATED_BASELINE_M = (0.005, 2.0)
MAX_TURN_DEG = 45
MAX_SLANT_DEG = 30


def load_calibration(rig: Rig) -> Calibration:
    """A stereo camera's has two lenses. A single or depth camera's has one: of a pair's file, the first."""
    assert rig.camera
    if rig.camera.fov_deg:
        return Calibration.from_fov(rig.camera.fov_deg)
    paths, stated_m, stereo = rig.calibration_paths, rig.camera.baseline_m, rig.camera.kind == "stereo"
    if len(paths) not in (1, 2):
        raise InputError(f"{rig.path} names {len(paths)} calibration files. Give one, or a list of two.")
    if stated_m and not STATED_BASELINE_M[0] <= stated_m <= STATED_BASELINE_M[1]:
        raise InputError(f"{rig.path}: baseline_m = {stated_m:g} is implausible. Give it in metres, such as 0.06.")
    source = f"The calibration in {' and '.join(map(str, paths))}"

    def finished(found: Calibration) -> Calibration:
        if stereo and not found.second:
            raise ValueError(
                'describes a single camera. If the head has only one, add kind = "single" under [camera]. Otherwise '
                'list both files of a ROS pair, as calibration = ["left.yaml", "right.yaml"], or run '
                "`edge-avloc calibrate camera`"
            )
        used = found if stereo else Calibration.single(found.first, found.size)
        check_geometry(used)
        if stereo:
            unit_m = stated_m / used.baseline_m if stated_m else _unit_m(used.baseline_m)
            used = replace(used, translation_m=used.translation_m * unit_m)
        return replace(used, modes=tuple(map(finished, found.modes)), source=source)

    try:
        return finished(interpret([read_entries(path) for path in paths]))
    except ValueError as error:
        raise InputError(f"{source} {error}.") from None


def check_geometry(calibration: Calibration) -> None:
    """Raises ValueError unless the lenses are real ones, and a pair sits side by side and looks the same way."""
    if calibration.second:
        _check_pair(calibration)
    if not all(map(_is_straight_near_axis, calibration.lenses)):
        raise ValueError(f"has distortion terms that no lens has. {AGAIN}")
    if calibration.size and calibration.off_centre(calibration.size) > 0.2:
        width, height = calibration.size
        raise ValueError(
            f"gives the picture size {width}x{height}, whose middle is far from its principal point. "
            "Give the size of one camera's picture, or calibrate again"
        )


def _check_pair(calibration: Calibration) -> None:
    across, down, ahead = np.abs(calibration.translation_m)
    if calibration.baseline_m < 1e-9:
        raise ValueError(f"has a baseline of zero, as if both cameras were one. {AGAIN}")
    if math.degrees(math.atan2(math.hypot(down, ahead), across)) > MAX_SLANT_DEG:
        where = "above the other, a vertical rig" if down > ahead else "behind the other"
        raise ValueError(f"puts one camera {where}. Mount them side by side, and calibrate again")
    turn_deg = math.degrees(np.linalg.norm(cv2.Rodrigues(calibration.rotation)[0]))
    if turn_deg > MAX_TURN_DEG:
        raise ValueError(f"has the cameras turned {turn_deg:.0f} degrees apart. Align them, and calibrate again")
    if len({lens.fisheye for lens in calibration.lenses}) > 1:
        raise ValueError("has a fisheye model for only one camera. Calibrate both with the same model")


def _is_straight_near_axis(lens: Lens) -> bool:
    seen = replace(lens, matrix=np.eye(3)).project(np.array([[0.1, 0.1, 1.0]]))
    return np.allclose(seen, 0.1, atol=0.02)


def _unit_m(baseline: float) -> float:
    for (low, high), unit_m in ((METRES, 1.0), (MILLIMETRES, 0.001)):
        if low <= baseline <= high:
            return unit_m
    raise ValueError(
        f"has a baseline of {baseline:.4g}, which is implausible in metres and in millimetres. Measure between the "
        "lenses' centres, and give that as baseline_m under [camera] in the rig"
    )


def opencv_yaml(calibration: Calibration) -> str:
    """The text of a file that both `load_calibration` and `cv2.FileStorage` read."""
    file = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, pixels in zip(("image_width", "image_height"), calibration.size or ()):
        file.write(key, pixels)
    file.write("distortion_model", "fisheye" if calibration.first.fisheye else "pinhole")
    names = [("K1", "D1"), ("K2", "D2")] if calibration.second else [("camera_matrix", "distortion_coefficients")]
    for (matrix, distortion), lens in zip(names, calibration.lenses):
        file.write(matrix, lens.matrix)
        file.write(distortion, lens.distortion.reshape(1, -1))
    if calibration.second:
        file.write("R", calibration.rotation)
        file.writeComment("metres")
        file.write("T", calibration.translation_m.reshape(3, 1))
    return file.releaseAndGetString()
