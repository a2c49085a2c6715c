"""Poses and coordinates. Axes are x forward, y left, z up; angles are radians unless named otherwise.

A *bearing* is (azimuth, elevation, inverse range): the paper's cyclopean (u, v, d), made to work all round the head.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from edge_avloc.runtime.jit import kernel

NEAREST_M = 0.05  # keeps a bearing finite for a point on top of the head


@dataclass(frozen=True)
class Pose:
    """The head in the world, a frame that stays put when the head turns or the base drives."""

    rotation: np.ndarray
    origin: np.ndarray
    yaw: float

    @classmethod
    @functools.lru_cache(maxsize=8)  # a head is mostly at rest
    def facing(
        cls, yaw: float, pitch: float = 0.0, x_m: float = 0.0, y_m: float = 0.0, z_m: float = 0.0, roll: float = 0.0
    ) -> "Pose":
        """Turned to the left by `yaw`, then up by `pitch`, and then leaning to its right by `roll`."""
        cy, sy, cp, sp = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
        rotation = np.array([[cy * cp, -sy, -cy * sp], [sy * cp, cy, -sy * sp], [sp, 0.0, cp]])
        if roll:
            rotation = rotation @ [[1, 0, 0], [0, math.cos(roll), -math.sin(roll)], [0, math.sin(roll), math.cos(roll)]]
        return cls(rotation, np.array([x_m, y_m, z_m]), yaw)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points @ self.rotation.T + self.origin

    def to_head(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.rotation


def wrap_degrees(angle: float) -> float:
    """Into (-180, 180]."""
    return 180.0 - (180.0 - angle) % 360.0


def angles_deg(point: np.ndarray) -> tuple[float, float]:
    """Azimuth and elevation."""
    x, y, z = point.tolist()
    return wrap_degrees(math.degrees(math.atan2(y, x))), math.degrees(math.atan2(z, math.hypot(x, y)))


@kernel
def wrap(value: float, period: float) -> float:
    """The alias of `value` that is nearest to zero."""
    return value - period * np.rint(value / period)


@kernel
def to_bearings(points: np.ndarray, bearings: np.ndarray) -> None:
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        bearings[n, 0] = math.atan2(y, x)
        bearings[n, 1] = math.atan2(z, math.hypot(x, y))
        bearings[n, 2] = 1.0 / max(math.sqrt(x * x + y * y + z * z), NEAREST_M)


@kernel
def fill_axes(bearing: np.ndarray, axes: np.ndarray) -> None:
    """Rows: the unit vectors leftward, upward and outward, as seen along `bearing`."""
    ca, sa, ce, se = math.cos(bearing[0]), math.sin(bearing[0]), math.cos(bearing[1]), math.sin(bearing[1])
    axes[0, 0], axes[0, 1], axes[0, 2] = -sa, ca, 0.0
    axes[1, 0], axes[1, 1], axes[1, 2] = -ca * se, -sa * se, ce
    axes[2, 0], axes[2, 1], axes[2, 2] = ca * ce, sa * ce, se


@kernel
def bearing_per_metre(bearing: np.ndarray, axis: int) -> float:
    """How much one coordinate of a bearing changes for a metre along the matching row of its axes."""
    if axis == 0:
        return bearing[2] / max(math.cos(bearing[1]), 0.05)
    return bearing[2] if axis == 1 else -(bearing[2] ** 2)
