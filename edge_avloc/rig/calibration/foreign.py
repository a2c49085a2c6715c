"""Calibrations that are not read, but are known by sight, so that a refusal can say how to convert them."""

import re
from pathlib import Path

from edge_avloc.errors import InputError, read_bytes
from edge_avloc.rig.calibration.syntax import WHAT
from edge_avloc.rig.calibration.values import FROM_MATLAB

BY_HAND = "Write its numbers in OpenCV's layout, as docs/calibration.md shows"

# What gives a file away, what it is, and the remedy.
FORMATS = (
    (rb"\A\x1f\x8b", "a compressed file", "Unpack it. In ROS's calibrationdata.tar.gz, the calibration is ost.txt"),
    (rb"\AMATLAB \d|RadialDistortion|(Rotation|Pose)(Of)?Camera2", "MATLAB's calibration", FROM_MATLAB),
    (
        rb"\bCamera1?\.fx\b",
        "ORB-SLAM's settings",
        f"{BY_HAND}: R and T are those of the inverse of Stereo.T_c1_c2. Or name the file that they came from",
    ),
    (rb"\bT_BS\b", "a EuRoC sensor file", f"{BY_HAND}: R and T are those of inverse(right T_BS) times left T_BS"),
    (rb"\bT_imu_cam\b", "Basalt's calibration", f"{BY_HAND}, if its lens model is pinhole or kb4 (a fisheye)"),
    (rb"\bprojection_parameters\b", "a camera file of VINS or CamOdoCal", BY_HAND),
    (rb"\bP_rect_0\d\b|(?m:^P0: )", "KITTI's calibration", BY_HAND),
    (rb"(?m)^cam0=\[", "Middlebury's calibration", BY_HAND),
    (rb"CAMERA_ID, MODEL", "COLMAP's list of cameras", BY_HAND),
    (rb"\bppx\b", "a RealSense's calibration", f"{BY_HAND}: ppx and ppy are the principal point"),
    (rb"\bCalibrationInformation\b", "an Azure Kinect's calibration", "Save its ROS driver's camera_info instead"),
    (rb'"intrinsic_matrix"', "Open3D's calibration", f"{BY_HAND}: Open3D lists a matrix column by column"),
)


def refuse_if_foreign(paths: list[Path], how_to_calibrate: str) -> None:
    for path in paths:
        data = read_bytes(path, WHAT)
        for mark, name, remedy in FORMATS:
            if re.search(mark, data):
                raise InputError(f"{path} is {name}, which is not read. {remedy}.{how_to_calibrate}") from None
