"""Loads a rig's calibration, checked and in metres, and writes one."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration.cameras import Calibration
from edge_avloc.rig.calibration.checks import check_geometry, unit_m
from edge_avloc.rig.calibration.foreign import refuse_if_foreign
from edge_avloc.rig.calibration.layouts import interpret
from edge_avloc.rig.calibration.syntax import Entries, given_entries, read_entries
from edge_avloc.rig.settings import Camera, Rig

STATED_BASELINE_M = (0.005, 2.0)


def load_calibration(rig: Rig, given: Sequence[Mapping[str, Any]] = ()) -> Calibration:
    """A stereo camera's has two lenses. A single or depth camera's has one: of a pair's file, the first.

    `given` stands in for what the rig says: the keys and values of one file or two, as a driver hands them over.
    """
    camera = rig.camera
    assert camera
    if camera.baseline_m and not STATED_BASELINE_M[0] <= camera.baseline_m <= STATED_BASELINE_M[1]:
        raise InputError(
            f"{rig.path}: baseline_m = {camera.baseline_m:g} is implausible. Give it in metres, such as 0.06."
        )
    if given:
        return _from_entries([*map(given_entries, given)], camera, "The calibration that was given", "")
    if camera.fov_deg:
        return Calibration.from_fov(camera.fov_deg)
    paths, how = rig.calibration_paths, _how_to_calibrate(rig.path)
    if not paths:
        lines = (
            'calibration = "stereo.yml"' if camera.kind == "stereo" else 'calibration = "camera.yml" or fov_deg = 70'
        )
        raise InputError(f"{rig.path}: [camera] has no `calibration`. Add {lines}.{how}")
    if len(paths) > 2:
        raise InputError(f"{rig.path} names {len(paths)} calibration files. Give one, or a list of two.")
    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError(f"The calibration file {missing} is not there. Correct `calibration`, or make one.{how}")
    paths.sort(key=lambda path: "right" in path.name.lower())  # for a pair whose contents do not tell
    try:
        files = [entries for path in paths for entries in read_entries(path)]
        return _from_entries(files, camera, f"The calibration in {' and '.join(map(str, paths))}", how)
    except InputError:
        refuse_if_foreign(paths, how)
        raise


def _how_to_calibrate(rig_path: Path) -> str:
    if not rig_path.is_file():  # a rig that a program made up
        return ""
    rig = shlex.quote(str(rig_path))
    return (
        f" To calibrate, run `edge-avloc calibrate camera --rig {rig} --board 9x6 --square-mm 25 --out new.yml`, "
        "with the sizes of your chessboard."
    )


def _from_entries(files: list[Entries], camera: Camera, source: str, how_to_calibrate: str) -> Calibration:
    stereo = camera.kind == "stereo"

    def finished(found: Calibration) -> Calibration:
        if stereo and not found.second:
            raise ValueError(
                'describes a single camera. If the head has only one, add kind = "single" under [camera]. '
                'For a ROS pair, list both files, as calibration = ["left.yaml", "right.yaml"]'
            )
        used = found if stereo else Calibration.single(found.first, found.size)
        check_geometry(used, camera.rotation_deg)
        if stereo:
            scale = camera.baseline_m / used.baseline_m if camera.baseline_m else unit_m(used.baseline_m)
            used = replace(used, translation_m=used.translation_m * scale)
        return replace(used, modes=tuple(map(finished, found.modes)), source=source, how_to_calibrate=how_to_calibrate)

    try:
        return finished(interpret(files, stereo))
    except ValueError as error:
        raise InputError(f"{source} {error}.{how_to_calibrate}") from None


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
