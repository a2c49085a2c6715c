"""A stereo calibration, whatever file it came from."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_avloc.errors import InputError, read_text
from edge_avloc.rig.settings import Rig

Size = tuple[int, int]  # width and height of one camera's picture


@dataclass(frozen=True)
class Lens:
    matrix: np.ndarray
    distortion: np.ndarray
    fisheye: bool = False


@dataclass(frozen=True)
class Calibration:
    """`rotation @ x + translation_m` takes a point from the first camera's axes to the second's.

    The first camera takes the first picture of a frame. It may sit on either side.
    """

    first: Lens
    second: Lens
    rotation: np.ndarray
    translation_m: np.ndarray
    size: Size | None

    @property
    def baseline_m(self) -> float:
        return float(np.linalg.norm(self.translation_m))

    def fitted_to(self, size: Size) -> "Calibration":
        """The same cameras delivering pictures of `size`. Raises InputError if they cannot be."""
        if self.size not in (None, size):
            raise InputError(f"The calibration is for {self.size}, but the pictures are {size}. Calibrate again.")
        return replace(self, size=size)


def load_calibration(rig: Rig) -> Calibration:
    flags = cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
    file = cv2.FileStorage(read_text(rig.calibration_paths[0], "calibration file"), flags)
    k1, d1, k2, d2, rotation, translation = (file.getNode(key).mat() for key in ("K1", "D1", "K2", "D2", "R", "T"))
    return Calibration(Lens(k1, d1.ravel()), Lens(k2, d2.ravel()), rotation, translation.ravel(), None)
