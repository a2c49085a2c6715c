"""Turns a frame's picture, in whatever form it came, into as few pixels as are wanted."""

import math
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import cv2
import numpy as np

from edge_avloc.windows.jpeg import Jpeg


@runtime_checkable
class Picture(Protocol):
    """An array or a `LazyPicture`: a file's bytes if it has one dimension, else pixels. `np.asarray` gives either."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def __array__(self) -> np.ndarray: ...


class LazyPicture:
    """Pixels that cost something to convert, and that most frames are never asked for.

    `convert(colour)` gives an array of `shape`, or may give it in grey if `colour` is false.
    """

    def __init__(self, shape: tuple[int, ...], convert: Callable[[bool], np.ndarray], dtype: type = np.uint8) -> None:
        self.shape, self.convert = shape, convert
        self.ndim, self.dtype = len(shape), np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.convert(True), dtype)


def decode(picture: Picture, size: tuple[int, int], shrink: int, colour: bool) -> np.ndarray:
    """BGR or grey, at 1/`shrink` of `size`. Raises ValueError if corrupt."""
    if picture.ndim == 1:
        jpeg = Jpeg(np.asarray(picture))
        if jpeg.size[1] != size[1] or not 0 <= jpeg.size[0] - size[0] <= 1:  # a pair may leave a column over
            raise ValueError("a picture of another size")
        return jpeg.decode(colour, shrink)
    pixels = picture.convert(colour) if isinstance(picture, LazyPicture) else np.asarray(picture)
    if pixels.ndim == 3 and not colour:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    for _ in range(shrink.bit_length() - 1):  # OpenCV halves several times faster than it shrinks by any other factor
        even = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
        pixels = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if colour and pixels.ndim == 2 else pixels


def decode_depth(depth: Picture) -> np.ndarray | None:
    """None unless it is a whole picture of one 16-bit channel."""
    if (data := np.asarray(depth)).ndim > 1:
        return data
    depth_mm = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    return depth_mm if depth_mm is not None and (depth_mm.ndim, depth_mm.dtype) == (2, np.uint16) else None
