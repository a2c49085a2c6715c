"""A recording's depth pictures: `depth/000000.png` and so on, one for each frame of its video."""

from pathlib import Path

import numpy as np

from edge_avloc.capture.text_files import Warn
from edge_avloc.errors import InputError
from edge_avloc.paths import in_any_case
from edge_avloc.windows.decoding import decode_depth
from edge_avloc.windows.window import covers


def depth_name(index: int, suffix: str = ".png") -> str:
    return f"{index:06}{suffix}"


class DepthFolder:
    def __init__(self, path: Path, picture_size: tuple[int, int], warn: Warn) -> None:
        self.path, self._warn = path, warn
        first = in_any_case(path / depth_name(0))
        self._suffix = first.suffix
        if (png := self.read(0)) is None:
            raise InputError(
                f"{first} is missing, and a depth camera needs a 16-bit PNG for each frame, numbered from 0. Add them, "
                'or set kind = "single" in the rig.'
            )
        if (depth_mm := decode_depth(png)) is None:
            raise InputError(f"{first} is not a PNG of one 16-bit channel. Save the depths in millimetres, uncoloured.")
        if not covers(depth_mm.shape, picture_size):
            raise InputError(
                f"{first} is {depth_mm.shape[1]}x{depth_mm.shape[0]}, but the video {picture_size[0]}x"
                f"{picture_size[1]}, another aspect ratio. Record the depth aligned to the picture."
            )

    def read(self, index: int) -> np.ndarray | None:
        """The PNG's bytes."""
        try:
            return np.frombuffer((self.path / depth_name(index, self._suffix)).read_bytes(), np.uint8)
        except OSError:
            self._warn(f"{self.path} lacks the pictures of some frames; those are used without depth.")
            return None
