"""One calibrated camera or two, and how they fit the pictures that arrive."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_avloc.errors import InputError

Size = tuple[int, int]  # width and height of one camera's picture

# How far the principal point lies from the picture's middle, as a share of the picture.
CENTRED, FAR_OFF_CENTRE = 0.06, 0.13
ASPECT_TOLERANCE = 0.01
COMMON_SIZES = (
    *((width, width * 3 // 4) for width in (320, 640, 800, 1024, 1280, 1600, 2048, 2592, 3264)),
    *((width, width * 9 // 16) for width in (640, 960, 1280, 1920, 2560, 3840)),
    *((width, width * 10 // 16) for width in (640, 1280, 1920)),
)


@dataclass(frozen=True)
class Lens:
    matrix: np.ndarray
    distortion: np.ndarray
    fisheye: bool = False

    @classmethod
    def ideal(cls, fov_deg: float, size: Size) -> "Lens":
        """Square pixels and no distortion, with `fov_deg` across the picture's width."""
        width, height = size
        focal_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(camera_matrix(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2), np.zeros(5))

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels (n, 2) at which points (n, 3) in this camera's axes appear."""
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        return project(points[None], np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0].reshape(-1, 2)

    def scaled(self, old: Size, new: Size) -> "Lens":
        x, y = new[0] / old[0], new[1] / old[1]
        # Pixel coordinates start at the first pixel's centre, but pictures scale about its corner.
        return replace(self, matrix=np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ self.matrix)


@dataclass(frozen=True)
class Calibration:
    """`rotation @ x + translation_m` takes a point from the first camera's axes to the second's.

    The first camera takes the first picture of a frame. It may sit on either side. A single camera has no `second`.
    """

    first: Lens
    second: Lens | None
    rotation: np.ndarray
    translation_m: np.ndarray
    size: Size | None
    modes: tuple["Calibration", ...] = ()  # where the file has a calibration for each resolution
    source: str = "The calibration"  # how messages name it
    how_to_calibrate: str = ""  # the sentence that ends them
    fov_deg: float | None = None  # where that is all that is known, which suits pictures of any size

    @classmethod
    def single(cls, lens: Lens, size: Size | None) -> "Calibration":
        return cls(lens, None, np.eye(3), np.zeros(3), size)

    @classmethod
    def from_fov(cls, fov_deg: float) -> "Calibration":
        """The lens is a placeholder until `fitted_to` gives the size."""
        return replace(cls.single(Lens.ideal(fov_deg, (640, 480)), None), fov_deg=fov_deg)

    @property
    def lenses(self) -> tuple[Lens, ...]:
        return (self.first, self.second) if self.second else (self.first,)

    @property
    def baseline_m(self) -> float:
        return float(np.linalg.norm(self.translation_m))

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """The pixels (lenses, n, 2) at which the cameras see points (n, 3) in the first one's axes."""
        moved_m = points_m @ self.rotation.T + self.translation_m
        return np.stack([lens.project(own_m) for lens, own_m in zip(self.lenses, (points_m, moved_m))])

    def fitted_to(self, size: Size) -> "Calibration":
        """The same cameras delivering pictures of `size`. Raises InputError if they cannot be."""
        if self.fov_deg:
            return replace(self, first=Lens.ideal(self.fov_deg, size), size=size)
        if self.modes:
            return self._mode_for(size)
        own = self.size or self._unstated_size(size)
        if not _same_shape(own, size):
            raise InputError(
                f"{self.source} is for {_text(own)} a camera, but the pictures are {_text(size)}, another aspect "
                f"ratio. Set the camera to the calibrated size, or calibrate it at this one.{self.how_to_calibrate}"
            )
        second = self.second.scaled(own, size) if self.second else None
        return replace(self, first=self.first.scaled(own, size), second=second, size=size)

    def off_centre(self, size: Size) -> float:
        return float(np.abs(self._centre_px / size - 0.5).max())

    @property
    def _centre_px(self) -> np.ndarray:
        return np.mean([lens.matrix[:2, 2] for lens in self.lenses], axis=0)

    def _unstated_size(self, size: Size) -> Size:
        """The size that was calibrated, told from the principal point where that leaves no doubt."""
        if self.off_centre(size) <= CENTRED:
            return size
        fitting = [other for other in COMMON_SIZES if _same_shape(other, size) and self.off_centre(other) <= CENTRED]
        if len(fitting) == 1 and self.off_centre(size) > FAR_OFF_CENTRE:
            return fitting[0]
        width, height = (2 * self._centre_px).round()
        raise InputError(
            f"{self.source} stores no picture size. It suits about {width:.0f}x{height:.0f} a camera, but the pictures "
            f"are {_text(size)}, another size or aspect ratio. Add the calibrated image_width and image_height to "
            f"it, or calibrate again.{self.how_to_calibrate}"
        )

    def _mode_for(self, size: Size) -> "Calibration":
        """Modes crop the sensor differently, so a scaled stream could have come from any of them."""
        for mode in self.modes:
            if mode.size == size or (not mode.size and mode.off_centre(size) <= CENTRED):
                return replace(mode, size=size)
        sizes = ", ".join(_text(mode.size) for mode in self.modes if mode.size) or "other sizes"
        raise InputError(
            f"{self.source} is for {sizes} a camera, but the pictures are {_text(size)}. "
            "Set the camera to a calibrated size, and do not scale its pictures."
        )


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _same_shape(one: Size, other: Size) -> bool:
    return math.isclose(one[0] * other[1], other[0] * one[1], rel_tol=ASPECT_TOLERANCE)


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
