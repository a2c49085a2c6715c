"""What OpenCV, ROS, Kalibr, DepthAI and the ZED call each part of a calibration.

Translations stay in the file's own unit. A ValueError gives the cause and the remedy, to follow the file's name.
"""

from dataclasses import replace

import numpy as np

from edge_avloc.rig.calibration import values
from edge_avloc.rig.calibration.cameras import FAR_OFF_CENTRE, Calibration, Lens, camera_matrix
from edge_avloc.rig.calibration.syntax import Entries, plain
from edge_avloc.rig.calibration.values import AGAIN, numbers, picture_size, section, word

MATRIX_NAMES = ("K", "M", "cameraMatrix", "mtx", "CM", "intrinsics")
DISTORTION_NAMES = ("D", "distCoeffs", "dist", "distortion", "distortion_coefficients")
SIDES = (("1", "left", "l"), ("2", "right", "r"))
# What a ROS file calls each matrix, then a CameraInfo message, then ost.txt.
ROS_NAMES = (
    ("camera_matrix", "K", "camera matrix"),
    ("distortion_coefficients", "D", "distortion"),
    ("rectification_matrix", "R", "rectification"),
    ("projection_matrix", "P", "projection"),
)
DEPTHAI_COLOUR_SOCKET = "0"
DEPTHAI_MAX_CAMERAS = 10
DEPTHAI_LENS_MODELS = {"0": "pinhole", "1": "fisheye", "2": "equirectangular", "3": "radial division"}
ZED_SIZES = {
    "2k": (2208, 1242), "fhd": (1920, 1080), "hd": (1280, 720), "vga": (672, 376),
    "fhd1200": (1920, 1200), "svga": (960, 600),
}  # fmt: skip


def interpret(files: list[Entries], stereo: bool) -> Calibration:
    """All that the files describe. `stereo` chooses where a device has both a pair and a camera of its own."""
    merged = {key: value for entries in files for key, value in entries.items()}
    if len(files) > 1 and all(_key(entries, *ROS_NAMES[0]) for entries in files):
        return _ros_pair([_in_ros_names(entries) for entries in files])
    if "cameradata" in merged:
        return _depthai(merged, stereo)
    if "cam0" in merged:
        return _kalibr(merged)
    if any(key.startswith("leftcam") and isinstance(merged[key], dict) and "fx" in merged[key] for key in merged):
        return _zed(merged)
    if _key(merged, *_spellings(MATRIX_NAMES, 0)):
        return _opencv_pair(merged)
    if _key(merged, *MATRIX_NAMES):
        return Calibration.single(_named_lens(merged, MATRIX_NAMES, DISTORTION_NAMES), picture_size(merged))
    if _key(merged, "R", "T"):
        return _opencv_pair(merged)  # to say what it lacks
    raise ValueError(
        "holds no calibration from OpenCV (K1 D1 K2 D2 R T, or camera_matrix and distortion_coefficients), ROS, "
        "Kalibr, DepthAI or a ZED. Check that it is the right file"
    )


def _key(entries: Entries, *names: str) -> str | None:
    return next((name for name in names if plain(name) in entries), None)


def _required_key(entries: Entries, *names: str) -> str:
    if name := _key(entries, *names):
        return name
    raise ValueError(
        f"has no {' or '.join(names[:2])}. If the calibration is in two files, list both, as "
        'calibration = ["intrinsics.yml", "extrinsics.yml"]. Otherwise add it, or calibrate again'
    )


def _spellings(names: tuple[str, ...], side: int) -> tuple[str, ...]:
    return tuple(each for mark in SIDES[side] for each in (*(n + mark for n in names), *(mark + n for n in names)))


def _named_lens(entries: Entries, matrix_names: tuple[str, ...], distortion_names: tuple[str, ...]) -> Lens:
    matrix = numbers(entries, _required_key(entries, *matrix_names), 9)
    return values.lens(matrix, numbers(entries, _required_key(entries, *distortion_names)), entries)


def _opencv_pair(entries: Entries) -> Calibration:
    first, second = (
        _named_lens(entries, _spellings(MATRIX_NAMES, side), _spellings(DISTORTION_NAMES, side)) for side in (0, 1)
    )
    turn = numbers(entries, _required_key(entries, "R", "rotation", "rot", "rotation_matrix"), 9, 3)
    shift = numbers(entries, _required_key(entries, "T", "translation", "trans", "translation_vector"), 3)
    return Calibration(first, second, values.rotation(turn), shift.ravel(), picture_size(entries))


def _in_ros_names(entries: Entries) -> Entries:
    return entries | {plain(names[0]): entries[plain(key)] for names in ROS_NAMES if (key := _key(entries, *names))}


def _ros_pair(files: list[Entries]) -> Calibration:
    """Each file turns its camera into a common frame, in which the projections' offsets give the baseline."""
    if len(files) > 2:
        raise ValueError(f"describes {len(files)} cameras. Name ost.txt alone, or the two cameras' own files")
    offsets = {tuple(_ros_offset(file)) for file in files if "projectionmatrix" in file}
    if len(offsets) < 2:
        raise ValueError(
            "describes each as a single camera, with no baseline between them in projection_matrix. "
            "Calibrate them as a pair"
        )
    left, right = _left_and_right(*files)
    if picture_size(left) != picture_size(right):
        raise ValueError(f"gives the cameras different picture sizes. {AGAIN}")
    shift = _ros_offset(right) - _ros_offset(left)
    if not _ros_offset(right).any():  # DepthAI's driver, whose versions disagree on the sign
        shift[0] = -abs(shift[0])
    first, second = (_named_lens(file, ROS_NAMES[0], ROS_NAMES[1]) for file in (left, right))
    turn, other_turn = (values.rotation(numbers(file, "rectification_matrix", 9)) for file in (left, right))
    return Calibration(first, second, other_turn.T @ turn, other_turn.T @ shift, picture_size(left))


def _ros_offset(entries: Entries) -> np.ndarray:
    projection = numbers(entries, "projection_matrix", 12).reshape(3, 4)
    return np.linalg.lstsq(projection[:, :3], projection[:, 3], rcond=None)[0]


def _left_and_right(one: Entries, other: Entries) -> tuple[Entries, Entries]:
    """ROS puts the offset in the right camera's file, and DepthAI in the left one's."""

    def name(entries: Entries) -> str:
        header = entries.get("header")
        return word(entries, "camera_name") + word(header if isinstance(header, dict) else entries, "frame_id")

    for left, right in ((one, other), (other, one)):
        if "left" in name(left) and "right" in name(right):
            return left, right
    # A negative offset puts a camera to the right of its partner. With a positive one, the order given stands.
    return (other, one) if _ros_offset(one)[0] < 0 and not _ros_offset(other).any() else (one, other)


def _kalibr(entries: Entries) -> Calibration:
    def lens(camera: Entries) -> Lens:
        if (model := word(camera, "camera_model")) not in ("", "pinhole"):
            raise ValueError(f"has the camera_model `{model}`. Calibrate with pinhole-radtan or pinhole-equi")
        terms = np.zeros(5) if word(camera, "distortion_model") == "none" else numbers(camera, "distortion_coeffs")
        return values.lens(camera_matrix(*numbers(camera, "intrinsics", 4).ravel()), terms, camera)

    first = section(entries, "cam0")
    if "cam1" not in entries:
        return Calibration.single(lens(first), picture_size(first))
    second = section(entries, "cam1")
    if picture_size(first) != picture_size(second):
        raise ValueError(f"gives cam0 and cam1 different picture sizes. {AGAIN}")
    pose = numbers(second, "T_cn_cnm1", 16).reshape(4, 4)
    return Calibration(lens(first), lens(second), values.rotation(pose[:3, :3]), pose[:3, 3], picture_size(first))


def _depthai(entries: Entries, stereo: bool) -> Calibration:
    """The dump of an OAK's memory. Its cameras form a chain, each with its pose in the next one's axes."""
    listed = entries["cameradata"] if isinstance(entries["cameradata"], list) else []
    cameras = {
        f"socket{item[0]}": item[1]
        for item in listed
        if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)
    }

    def camera(socket: str) -> Entries:
        return section(cameras, f"socket {socket}")

    def lens(socket: str) -> Lens:
        model = DEPTHAI_LENS_MODELS.get(word(camera(socket), "cameraType"), "pinhole")
        terms = numbers(camera(socket), "distortionCoeff").ravel()[: 4 if model == "fisheye" else None]
        return values.lens(numbers(camera(socket), "intrinsicMatrix", 9), terms, {"distortionmodel": model})

    def pose_at_end_of_chain(socket: str) -> tuple[str, np.ndarray]:
        pose = np.eye(4)
        for _ in range(min(len(cameras), DEPTHAI_MAX_CAMERAS)):
            link = section(camera(socket), "extrinsics")
            if (next_socket := f"{numbers(link, 'toCameraSocket', 1).item():g}") == "-1":
                return socket, pose
            step = np.eye(4)
            step[:3, :3] = values.rotation(numbers(link, "rotationMatrix", 9))
            step[:3, 3] = [numbers(section(link, "translation"), axis, 1).item() / 100 for axis in "xyz"]  # from cm
            socket, pose = next_socket, step @ pose
        raise ValueError(f"links its cameras in a circle. {AGAIN}")

    if not stereo and f"socket{DEPTHAI_COLOUR_SOCKET}" in cameras:
        return Calibration.single(lens(DEPTHAI_COLOUR_SOCKET), picture_size(camera(DEPTHAI_COLOUR_SOCKET)))
    pair = section(entries, "stereoRectificationData")
    left, right = (f"{numbers(pair, f'{side}CameraSocket', 1).item():g}" for side in ("left", "right"))
    (left_end, from_left), (right_end, from_right) = map(pose_at_end_of_chain, (left, right))
    if left_end != right_end or picture_size(camera(left)) != picture_size(camera(right)):
        raise ValueError(f"does not link its left and right camera, or gives them different sizes. {AGAIN}")
    pose = np.linalg.solve(from_right, from_left)
    return Calibration(lens(left), lens(right), pose[:3, :3], pose[:3, 3], picture_size(camera(left)))


def _zed(entries: Entries) -> Calibration:
    stereo = section(entries, "STEREO")

    def read(part: Entries, *names: str, optional: bool = False) -> np.ndarray:
        return np.array([0.0 if optional and plain(n) not in part else numbers(part, n, 1).item() for n in names])

    def lens(side: str, mode: str) -> Lens:
        camera = section(entries, f"{side}_CAM_{mode}")
        terms = read(camera, "k1", "k2", "p1", "p2", "k3", optional=True)
        if plain(f"{side}_DISTO") in entries:  # newer models: a rational model for all modes
            terms = read(section(entries, f"{side}_DISTO"), "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
        return values.lens(camera_matrix(*read(camera, "fx", "fy", "cx", "cy")), terms, {})

    def mode(name: str) -> Calibration:
        rotation = values.rotation(read(stereo, f"RX_{name}", f"CV_{name}", f"RZ_{name}"))
        shifts = (f"{axis}_{name}" if plain(axis + name) in stereo else axis for axis in ("TY", "TZ"))
        translation = np.append(-read(stereo, "Baseline"), read(stereo, *shifts, optional=True))
        found = Calibration(lens("LEFT", name), lens("RIGHT", name), rotation, translation, None)
        size = ZED_SIZES.get(name.lower())
        return replace(found, size=size) if size and found.off_centre(size) <= FAR_OFF_CENTRE else found

    modes = tuple(mode(key.removeprefix("leftcam").upper()) for key in entries if key.startswith("leftcam"))
    return replace(modes[0], size=None, modes=modes)
