"""A frame decodes to the same pictures, whatever form it came in."""

import cv2
import numpy as np
import pytest

from edge_avloc.windows.decoding import LazyPicture
from edge_avloc.windows.window import Frame

SIZE = (328, 250)  # not a whole number of JPEG blocks
PICTURE = cv2.resize(np.random.default_rng(0).integers(256, size=(8, 20, 3), dtype=np.uint8), (2 * SIZE[0], SIZE[1]))


def jpeg(picture, *options):
    return cv2.imencode(".jpg", picture, options)[1].ravel()


FORMS = {
    "pixels": (PICTURE,),
    "lazy pixels": (LazyPicture(PICTURE.shape, lambda colour: PICTURE),),
    "JPEG": (jpeg(PICTURE),),
    "two JPEGs": tuple(map(jpeg, np.hsplit(PICTURE, 2))),
    "restart markers": (jpeg(PICTURE, cv2.IMWRITE_JPEG_RST_INTERVAL, 5),),
    "progressive": (jpeg(PICTURE, cv2.IMWRITE_JPEG_PROGRESSIVE, 1),),
    "padded": (np.pad(jpeg(PICTURE), (0, 99)),),
    "padded before the end": (np.insert(jpeg(PICTURE), -2, [0] * 99),),
    "stray bytes in the header": (np.insert(jpeg(PICTURE), 20, [0, 1, 0xFF, 0]),),
    "no end marker": (jpeg(PICTURE)[:-2],),
}


@pytest.mark.parametrize("shrink", [1, 2, 4])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_both_pictures(form, shrink):
    frame = Frame(0.0, SIZE, FORMS[form])
    for colour, grey, half in zip(frame.colour(shrink), frame.grey(shrink), np.hsplit(PICTURE, 2)):
        expected = cv2.resize(half[:248], None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        assert cv2.absdiff(colour[: len(expected)], expected).mean() < 4
        assert cv2.absdiff(grey[: len(expected)], cv2.cvtColor(expected, cv2.COLOR_BGR2GRAY)).mean() < 2


@pytest.mark.parametrize("form", ["JPEG", "restart markers", "progressive", "stray bytes in the header"])
@pytest.mark.parametrize("ending", [[], [0xFF, 0xD9], [0] * 9999])
def test_half_a_jpeg_is_refused(form, ending):
    whole = FORMS[form][0]
    frame = Frame(0.0, SIZE, (np.append(whole[: len(whole) // 2], np.array(ending, np.uint8)),))
    assert frame.colour() is None and frame.grey(2) is None


def test_depth_is_decoded_only_from_a_whole_png_of_16_bits():
    depth_mm = np.arange(60_000, dtype=np.uint16).reshape(200, 300)
    whole, shallow = (cv2.imencode(".png", picture)[1].ravel() for picture in (depth_mm, PICTURE))
    np.testing.assert_array_equal(Frame(0.0, SIZE, (), depth=whole).depth_mm(), depth_mm)
    assert all(Frame(0.0, SIZE, (), depth=png).depth_mm() is None for png in (whole[:200], whole[:0], shallow))


def test_a_damaged_jpeg_is_refused_or_keeps_its_shape():
    rng = np.random.default_rng(1)
    for broken in (np.zeros(0, np.uint8), np.zeros(999, np.uint8), jpeg(PICTURE)[:90], jpeg(PICTURE[:99])):
        assert Frame(0.0, SIZE, (broken,)).colour() is None
    for _ in range(200):
        damaged = jpeg(PICTURE)
        damaged[rng.integers(700, size=2)] = rng.integers(256, size=2)
        pictures = Frame(0.0, SIZE, (damaged,)).grey()
        assert pictures is None or pictures[1].shape[1] == SIZE[0]
