"""Checks the pictures and samples that a program pushes, and makes them ours: the program may reuse its buffers."""

from contextlib import suppress
from typing import Any

import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.rig.settings import Camera, Microphones
from edge_avloc.windows.decoding import LazyPicture, Picture
from edge_avloc.windows.jpeg import START, Jpeg
from edge_avloc.windows.window import RATES_HZ, Frame, covers, is_too_large

Size = tuple[int, int]
MIN_PICTURE_PX = 32
MAX_CHANNELS = 64
LOUDEST = 8.0  # floats may overshoot 1 a little; far beyond that they are integers in disguise
NEAREST_SCENE_MM = 100  # if all is nearer than this, the depths are metres
PNG_START = b"\x89PNG"


class PushError(InputError, ValueError):
    """A push was refused, and changed nothing."""


def checked_rate(rate_hz: float | None, microphones: Microphones) -> int:
    if (rate_hz := rate_hz or microphones.rate_hz) is None:
        raise PushError("The samples' rate is not known. Pass rate_hz=, or set it in the rig's [microphones].")
    if not RATES_HZ[0] <= rate_hz <= RATES_HZ[1]:
        raise PushError(f"rate_hz is {rate_hz}. Give the samples a second, from {RATES_HZ[0]} to {RATES_HZ[1]}.")
    return round(rate_hz)


def checked_samples(given: Any, microphones: Microphones) -> np.ndarray:
    """Float32 in about [-1, 1], with a column for each channel up to the last that the rig names."""
    if isinstance(given, bytes | bytearray):
        raise PushError("Bytes do not tell their format. Pass np.frombuffer(data, np.int16).reshape(-1, channels).")
    samples, needed = np.asarray(given), microphones.channels_needed
    if samples.ndim == 1 and (needed == 1 or not samples.size):
        samples = samples.reshape(-1, needed)
    if samples.ndim != 2 or not needed <= samples.shape[1] <= MAX_CHANNELS:
        raise PushError(
            f"The samples have the shape {samples.shape}, but the rig needs (samples, {needed} or more channels). "
            "Use samples.reshape(-1, channels) if they are interleaved, or samples.T if each row is a channel."
        )
    samples = samples[:, :needed]
    if samples.dtype.kind in "iu" and samples.itemsize <= 4:
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        scaled = np.multiply(samples, 1 / full_scale, dtype=np.float32)
        return scaled - np.float32(1) if samples.dtype.kind == "u" else scaled
    if samples.dtype.kind != "f":
        raise PushError(f"Samples of type {samples.dtype} have no known scale. Pass int16, int32 or float32.")
    if not (peak := np.abs(samples).max(initial=0)) <= LOUDEST:
        raise PushError(f"A sample is {peak:g}, but floats must be finite and from -1 to 1. Scale them, or pass ints.")
    return samples.astype(np.float32)


def checked_frame(camera: Camera, t: float, pixels: Any, right: Any, depth_mm: Any, last_size: Size | None) -> Frame:
    """A JPEG whose header is damaged is taken to be of the `last_size`."""
    if right is not None and camera.kind != "stereo":
        raise PushError(f"right= is for a stereo camera, but the rig's `kind` is {camera.kind!r}. Correct either.")
    if depth_mm is not None and camera.kind != "depth":
        raise PushError(f"depth_mm= is for a depth camera, but the rig's `kind` is {camera.kind!r}. Correct either.")
    pictures = [_kept(picture) for picture in (pixels, right) if picture is not None]
    if pixels is None:
        raise PushError("The picture is None, as from a camera that gave nothing. Push only those that were read.")
    across = camera.lenses // len(pictures)
    sizes = [_picture_size(picture, last_size and (across * last_size[0], last_size[1])) for picture in pictures]
    if sizes[0] != sizes[-1]:
        raise PushError(f"The left picture is {_text(sizes[0])}, the right {_text(sizes[1])}. Push both at one size.")
    size = sizes[0][0] // across, sizes[0][1]
    if min(size) < MIN_PICTURE_PX or is_too_large(size):
        raise PushError(f"The picture is {_text(size)} a camera. Scale it to between 32x32 and 4096x2160.")
    depth = None if depth_mm is None else _millimetres(_checked_depth(_kept(depth_mm), size))
    return Frame(t, size, tuple(map(_bgr_or_grey, pictures)), cameras=camera.lenses, depth=depth)


def _kept(given: Any) -> Any:
    """A copy, unless it only stands for an array, with a `shape` and an `__array__` to call if it is needed."""
    if isinstance(given, bytes | bytearray):
        return np.frombuffer(given, np.uint8).copy()
    if not isinstance(given, np.ndarray) and hasattr(given, "shape") and hasattr(given, "__array__"):
        return given
    array = np.array(given, order="C")
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array  # as cv2.imencode and V4L2 give a file


def _picture_size(picture: Any, last_size: Size | None) -> Size:
    shape, dtype = tuple(picture.shape), getattr(picture, "dtype", np.uint8)
    if dtype == np.uint8 and len(shape) == 1:
        with suppress(ValueError):
            return Jpeg(np.asarray(picture)).size
        if last_size and np.asarray(picture)[:2].tobytes() == START:  # cameras do send one now and then
            return last_size
        raise PushError("The picture's bytes are not a JPEG. Decode it, or reshape raw pixels to (height, width, 3).")
    if dtype != np.uint8 or not (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))):
        raise PushError(
            f"The picture is {dtype} of the shape {shape}. Pass uint8 pixels as (height, width, 3) in BGR or "
            "(height, width) in grey, or a JPEG's bytes."
        )
    return shape[1], shape[0]


def _bgr_or_grey(picture: Any) -> Picture:
    if len(picture.shape) == 1:
        return np.asarray(picture)
    is_grey = picture.shape[2:] in ((), (1,))
    shape = tuple(picture.shape[:2]) if is_grey else (*picture.shape[:2], 3)

    def convert(_colour: bool) -> np.ndarray:
        pixels = np.asarray(picture)
        return np.require(
            pixels.reshape(shape) if is_grey else pixels[..., :3], requirements=["C_CONTIGUOUS", "WRITEABLE"]
        )

    return LazyPicture(shape, convert)


def _checked_depth(depth: Any, size: Size) -> Any:
    shape, is_array = tuple(depth.shape), isinstance(depth, np.ndarray)
    if len(shape) == 1 and np.asarray(depth)[:4].tobytes() == PNG_START:
        return depth
    if (
        len(shape) < 2
        or shape[2:] not in ((), (1,))
        or (is_array and (depth.dtype.kind not in "iuf" or depth.itemsize < 2))
    ):
        raise PushError(
            f"depth_mm has the shape {shape}, or holds no depths. Pass (height, width) millimetres as uint16 or "
            "float, or a 16-bit PNG's bytes."
        )
    if not covers(shape, size):
        raise PushError(f"depth_mm is {shape[1]}x{shape[0]}, but the picture {_text(size)}. Align it to the picture.")
    if is_array and depth.dtype.kind == "f":
        sample = depth[::8, ::8]
        if 0 < (farthest := sample[np.isfinite(sample)].max(initial=0)) < NEAREST_SCENE_MM:
            raise PushError(f"depth_mm reaches only {farthest:g}, so it seems to be in metres. Multiply it by 1000.")
    return depth


def _millimetres(depth: Any) -> Picture:
    if len(depth.shape) == 1:
        return np.asarray(depth)

    def convert(_colour: bool) -> np.ndarray:
        values = np.asarray(depth).reshape(depth.shape[:2])
        if values.dtype == np.uint16:
            return values
        return np.where((values > 0) & (values < 2**16 - 1), values + 0.5, 0).astype(np.uint16)

    return LazyPicture(tuple(depth.shape[:2]), convert, np.uint16)


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
