"""`Image` and `CompressedImage` as what `Localizer.push_frame` takes. Needs neither ROS nor cv_bridge."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from edge_avloc.errors import InputError

PNG_START = b"\x89PNG"
DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: a format, and two terms that undo its inverse depths


class Layout(NamedTuple):
    dtype: str
    channels: int = 1
    to_bgr: int | None = None
    rows_per_line: float = 1.0  # more where the colours follow the brightness as a plane of their own


COLOUR_LAYOUTS = {
    **dict.fromkeys(("bgr8", "8UC3"), Layout("u1", 3)),
    **dict.fromkeys(("mono8", "8UC1"), Layout("u1")),
    "mono16": Layout("u2"),
    "rgb8": Layout("u1", 3, cv2.COLOR_RGB2BGR),
    "bgra8": Layout("u1", 4, cv2.COLOR_BGRA2BGR),
    "rgba8": Layout("u1", 4, cv2.COLOR_RGBA2BGR),
    **dict.fromkeys(("yuv422", "uyvy"), Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12, 1.5),
    "nv21": Layout("u1", 1, cv2.COLOR_YUV2BGR_NV21, 1.5),
    "bayer_rggb8": Layout("u1", 1, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr8": Layout("u1", 1, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg8": Layout("u1", 1, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg8": Layout("u1", 1, cv2.COLOR_BayerGRBG2BGR),
}
DEPTH_LAYOUTS = {"16UC1": Layout("u2"), "mono16": Layout("u2"), "32FC1": Layout("f4")}


@dataclass(frozen=True)
class Promise:
    """Pixels that are made only if their frame is used, as about one in four is."""

    shape: tuple[int, ...]
    make: Callable[[], np.ndarray]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.make(), dtype)


def picture(image: Any) -> Promise | bytes:
    """BGR or grey pixels, or a JPEG's bytes."""
    if hasattr(image, "format"):
        data = bytes(image.data)
        return _png(data, cv2.IMREAD_COLOR) if data.startswith(PNG_START) else data
    layout, raw = _view(image, COLOUR_LAYOUTS)

    def make() -> np.ndarray:
        if raw.itemsize == 2:
            return (raw >> 8).astype(np.uint8)
        return raw if layout.to_bgr is None else cv2.cvtColor(raw, layout.to_bgr)

    if layout.to_bgr is not None and layout.channels < 3 and (image.width % 2 or image.height % 2):
        raise InputError(f"A {image.encoding} picture cannot be {image.width}x{image.height}. Choose an even size.")
    return Promise(raw.shape if layout.to_bgr is None else (image.height, image.width, 3), make)


def depth_mm(image: Any) -> Promise:
    """As REP-118 has it, integers are millimetres and floats are metres."""
    if not hasattr(image, "format"):
        _, raw = _view(image, DEPTH_LAYOUTS)
        return Promise(raw.shape, lambda: 1000 * raw if raw.dtype.kind == "f" else raw.astype(np.uint16, copy=False))
    data = bytes(image.data)
    if not data.startswith(PNG_START, DEPTH_HEADER.size):
        raise InputError(f"The depth is compressed as {image.format!r}. Set the driver's compressedDepth to png.")
    stored = _png(data[DEPTH_HEADER.size :], cv2.IMREAD_ANYDEPTH)
    if not image.format.startswith("32FC1"):
        return stored
    _, scale, offset = DEPTH_HEADER.unpack_from(data)

    def make() -> np.ndarray:
        inverse = stored.make().astype(np.float32)
        return np.divide(1000 * scale, inverse - offset, out=np.zeros_like(inverse), where=inverse > max(offset, 0))

    return Promise(stored.shape, make)


def _view(image: Any, layouts: dict[str, Layout]) -> tuple[Layout, np.ndarray]:
    """The message's own bytes, less any padding at the ends of its rows."""
    if not (layout := layouts.get(image.encoding)):
        raise InputError(f"The encoding {image.encoding!r} cannot be read here. Use one of {', '.join(layouts)}.")
    dtype = np.dtype((">" if image.is_bigendian else "<") + layout.dtype)
    rows, pixel_bytes = int(image.height * layout.rows_per_line), layout.channels * dtype.itemsize
    if not 0 < image.width * pixel_bytes <= image.step or len(image.data) < rows * image.step:
        raise InputError(
            f"The data is too short for {image.width}x{image.height} pixels of {image.encoding} in rows of "
            f"{image.step} bytes. Check the driver's encoding and step."
        )
    shape, strides = (rows, image.width, layout.channels), (image.step, pixel_bytes, dtype.itemsize)
    pixels = np.ndarray(shape, dtype, image.data, strides=strides)
    return layout, pixels[..., 0] if layout.channels == 1 else pixels


def _png(data: bytes, mode: int) -> Promise:
    """A damaged one gives black, or unknown depths."""
    width, height = (int.from_bytes(data[at : at + 4], "big") for at in (16, 20))
    shape, dtype = ((height, width, 3), np.uint8) if mode == cv2.IMREAD_COLOR else ((height, width), np.uint16)

    def make() -> np.ndarray:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
        return np.zeros(shape, dtype) if pixels is None else pixels

    return Promise(shape, make)
