"""Pictures and calibrations as ROS drivers send them. Plain objects with the messages' fields serve here."""

import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Calibration, Lens
from edge_avloc.ros.camera_info import calibration_entries, head_in_optical_frame, is_same_lens
from edge_avloc.ros.images import depth_mm, picture

BLUE, GREEN, RED = 40, 120, 200
Y, U, V = 132, 81, 168  # the same colour in BT.601
HEIGHT, WIDTH = 6, 8


def raw(encoding, pixels, padding=0, height=HEIGHT):
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    big = pixels.dtype.byteorder == ">"
    return SimpleNamespace(
        encoding=encoding, height=height, width=WIDTH, step=rows.shape[1], is_bigendian=big, data=rows.tobytes()
    )


def tiled(*rows, across=WIDTH, down=HEIGHT):
    return np.tile(np.array(rows, np.uint8), (down // len(rows), across))


def compressed(format, pixels, header=b""):
    return SimpleNamespace(format=format, data=header + cv2.imencode(".png", pixels)[1].tobytes())


ENCODED = {
    "bgr8": tiled([BLUE, GREEN, RED]),
    "rgb8": tiled([RED, GREEN, BLUE]),
    "bgra8": tiled([BLUE, GREEN, RED, 255]),
    "rgba8": tiled([RED, GREEN, BLUE, 255]),
    "yuv422": tiled([U, Y, V, Y], across=WIDTH // 2),
    "yuv422_yuy2": tiled([Y, U, Y, V], across=WIDTH // 2),
    "nv12": np.vstack([tiled([Y]), tiled([U, V], across=WIDTH // 2, down=HEIGHT // 2)]),
    "nv21": np.vstack([tiled([Y]), tiled([V, U], across=WIDTH // 2, down=HEIGHT // 2)]),
    "bayer_rggb8": tiled([RED, GREEN], [GREEN, BLUE], across=WIDTH // 2),
    "bayer_bggr8": tiled([BLUE, GREEN], [GREEN, RED], across=WIDTH // 2),
    "bayer_gbrg8": tiled([GREEN, BLUE], [RED, GREEN], across=WIDTH // 2),
    "bayer_grbg8": tiled([GREEN, RED], [BLUE, GREEN], across=WIDTH // 2),
}


@pytest.mark.parametrize("padding", [0, 8])
@pytest.mark.parametrize("encoding", ENCODED)
def test_every_encoding_gives_the_same_colour(encoding, padding):
    promise = picture(raw(encoding, ENCODED[encoding], padding))
    assert promise.shape == np.asarray(promise).shape == (HEIGHT, WIDTH, 3)
    assert np.abs(np.asarray(promise) - np.array([BLUE, GREEN, RED])).max() <= 3


def test_grey_and_compressed_pictures():
    grey = np.arange(HEIGHT * WIDTH, dtype=np.uint8).reshape(HEIGHT, WIDTH)
    colour = np.dstack([grey, grey + 1, grey + 2])
    assert np.array_equal(picture(raw("mono8", grey, padding=3)), grey)
    assert np.array_equal(picture(raw("mono16", (grey * 256.0).astype(">u2"))), grey)
    assert np.array_equal(picture(compressed("bgr8; png compressed bgr8", colour)), colour)
    jpeg = cv2.imencode(".jpg", colour)[1].tobytes()
    assert picture(SimpleNamespace(format="jpeg", data=jpeg)) == jpeg


def test_depth_is_millimetres_however_it_comes():
    truth_mm = np.linspace(0, 4700, HEIGHT * WIDTH).reshape(HEIGHT, WIDTH).round()
    scale, offset = 100 * 101, 1 - 100 * 101 / 10  # compressedDepth's defaults: 1 step a centimetre at 1 m, up to 10 m
    inverse = np.where(truth_mm > 200, scale / np.maximum(truth_mm / 1000, 0.2) + offset, 0).astype(np.uint16)
    for message, expected_mm in (
        (raw("16UC1", truth_mm.astype("<u2"), padding=4), truth_mm),
        (raw("16UC1", truth_mm.astype(">u2")), truth_mm),
        (raw("32FC1", (truth_mm / 1000).astype("<f4")), truth_mm),
        (compressed("16UC1; compressedDepth png", truth_mm.astype(np.uint16), bytes(12)), truth_mm),
        (
            compressed("32FC1; compressedDepth", inverse, struct.pack("<iff", 0, scale, offset)),
            truth_mm * (inverse > 0),
        ),
    ):
        assert depth_mm(message).shape == (HEIGHT, WIDTH)
        assert np.asarray(depth_mm(message)) == pytest.approx(expected_mm, abs=3)


def test_pictures_that_cannot_be_read_name_the_cause():
    cut_short = raw("rgb8", ENCODED["rgb8"])
    cut_short.data = cut_short.data[:-1]
    for read, message, cause in (
        (picture, raw("32FC1", np.zeros((HEIGHT, WIDTH), "f4")), "'32FC1' cannot be read"),
        (depth_mm, raw("rgb8", ENCODED["rgb8"]), "16UC1"),
        (picture, cut_short, "too short"),
        (picture, raw("rgb8", ENCODED["yuv422"]), "too short"),
        (picture, raw("nv12", ENCODED["nv12"], height=5), "even size"),
        (depth_mm, SimpleNamespace(format="16UC1; compressedDepth rvl", data=bytes(99)), "png"),
    ):
        with pytest.raises(InputError, match=cause):
            read(message)


def test_a_damaged_png_gives_unknown_depths():
    message = compressed("16UC1; compressedDepth png", np.full((HEIGHT, WIDTH), 900, np.uint16), bytes(12))
    message.data = message.data[:50]
    assert np.array_equal(depth_mm(message), np.zeros((HEIGHT, WIDTH)))


def camera_info(focal=500.0, **roi):
    return SimpleNamespace(
        width=640,
        height=480,
        distortion_model="plumb_bob",
        d=[-0.2, 0.05, 0.0, 0.0, 0.0],
        k=[focal, 0, 322, 0, focal, 238, 0, 0, 1],
        r=np.eye(3).ravel(),
        p=[450.0, 0, 320, -27, 0, 450, 240, 0, 0, 0, 1, 0],
        roi=SimpleNamespace(**{"x_offset": 0, "y_offset": 0, "width": 0, "height": 0} | roi),
    )


def test_camera_info_is_read_for_the_pictures_as_published():
    rectified = calibration_entries(camera_info(), rectified=True)
    assert rectified["camera_matrix"] == [450, 0, 320, 0, 450, 240, 0, 0, 1]
    assert not any(rectified["distortion_coefficients"])
    cropped = calibration_entries(camera_info(x_offset=20, y_offset=40, width=600, height=400), rectified=False)
    assert cropped["camera_matrix"] == [500, 0, 302, 0, 500, 198, 0, 0, 1]
    assert (cropped["image_width"], cropped["image_height"], cropped["distortion_coefficients"][0]) == (600, 400, -0.2)
    with pytest.raises(InputError, match="not calibrated"):
        calibration_entries(camera_info(focal=0.0), rectified=False)


def test_only_a_real_change_of_calibration_counts():
    first, refined, zoomed = (calibration_entries(camera_info(focal), False) for focal in (500.0, 500.4, 520.0))
    assert is_same_lens(refined, first)
    assert not is_same_lens(zoomed, first)
    assert not is_same_lens(first, {})


@pytest.mark.parametrize(
    ("rotation_deg", "up"), [(0, (0, -1, 0)), (90, (-1, 0, 0)), (180, (0, 1, 0)), (270, (1, 0, 0))]
)
def test_the_head_frame_is_upright_between_the_lenses(rotation_deg, up):
    """A picture that must be turned clockwise has the ceiling at its left."""
    lens = Lens.ideal(70, (640, 480))
    pair = Calibration(lens, lens, np.eye(3), np.array([-0.06, 0.0, 0.0]), (640, 480))
    origin_m, quaternion = head_in_optical_frame(pair, rotation_deg)
    assert origin_m == pytest.approx([0.03, 0, 0])
    assert Rotation.from_quat(quaternion).apply([[1, 0, 0], [0, 0, 1]]) == pytest.approx(np.array([(0, 0, 1), up]))
