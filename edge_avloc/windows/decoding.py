"""Turns a frame's picture, JPEG or not, into as few pixels as are wanted."""

import math

import cv2
import numpy as np
import simplejpeg

SEQUENTIAL_FRAME, START_OF_SCAN = 0xC0, 0xDA  # JPEG markers


def decode(picture: np.ndarray, size: tuple[int, int], shrink: int, colour: bool, top_share: float) -> np.ndarray:
    """At least the `top_share` of the rows, as BGR or grey, at 1/`shrink` of `size`. Raises ValueError if corrupt."""
    width, rows = size[0], min(16 * math.ceil(top_share * size[1] / 16), size[1])
    if picture.ndim == 1:
        stated_rows, stated_width, *_ = simplejpeg.decode_jpeg_header(picture, strict=False)
        if (stated_width // 2, stated_rows) != (width // 2, size[1]):
            raise ValueError("a picture of another size")
        # Half the time of OpenCV's decoder in colour. Not strict, since many webcams pad frames with stray bytes.
        pixels = simplejpeg.decode_jpeg(
            picture if rows == size[1] else _cropped(picture, rows),
            "BGR" if colour else "GRAY",
            fastdct=True,
            fastupsample=True,
            min_width=width // shrink,
            min_height=rows // shrink,
            strict=False,
        )
        return pixels if colour else pixels[..., 0]
    picture = picture[:rows]
    if shrink > 1:
        picture = cv2.resize(picture, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    if colour == (picture.ndim == 3):
        return picture
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR if colour else cv2.COLOR_BGR2GRAY)


def _cropped(jpeg: np.ndarray, rows: int) -> bytearray:
    """The same JPEG claiming fewer rows. They are stored top down, so the decoder simply stops early."""
    data, at = bytearray(jpeg.data), 2
    while at + 9 < len(data) and data[at] == 0xFF and data[at + 1] != START_OF_SCAN:
        if data[at + 1] == SEQUENTIAL_FRAME:
            data[at + 5 : at + 7] = rows.to_bytes(2, "big")
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data
