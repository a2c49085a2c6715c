"""The microphones' geometry: the time differences (ITDs) that a source at some point causes, and what they can tell."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from edge_avloc.runtime.jit import kernel

SOUND_MPS = 343.0
FLAT_SHARE = 0.1  # an array this much thinner than it is long has no such dimension
LEVEL_COSINE = 0.94  # a flat array within 20 degrees of level hears every azimuth alike
USUAL_ELEVATION = math.radians(10)  # of a mouth, from a robot's head
FRONT_BONUS = math.radians(24)  # how much less usual a voice's elevation may be, if that puts it in front


class MicrophoneArray:
    def __init__(self, positions_m: np.ndarray, on_head: bool, working: Sequence[int] | None = None) -> None:
        """Only the microphones that are `working` count, but the others still say where a solid head is."""
        every_m = np.array(positions_m, float)
        working = list(range(len(every_m)) if working is None else working)
        self.positions_m, self.on_head = every_m[working], on_head
        self.mounted_m = np.vstack([self.positions_m, np.delete(every_m, working, axis=0)])  # the working ones first
        self.centre_m = self.positions_m.mean(axis=0)
        self.pairs = _choose_pairs(len(working))
        _, extents, self._axes = np.linalg.svd(self.positions_m - self.centre_m)
        self.dimensions = int((extents > FLAT_SHARE * extents[0]).sum())  # 1: a line, 2: flat, 3: neither
        self.is_level = self.dimensions == 2 and abs(self._axes[2, 2]) > LEVEL_COSINE
        self.aperture_m = max(math.dist(*pair) for pair in itertools.combinations(self.positions_m, 2))
        self.longest_itd_s = self.aperture_m / SOUND_MPS * ((1 + math.pi / 2) / 2 if on_head else 1.0)

    def itds_s(self, points_m: np.ndarray) -> np.ndarray:
        """(points, pairs): how much later each pair's second microphone hears a point of the head frame."""
        return all_itds(np.ascontiguousarray(points_m, float), self.mounted_m, self.pairs, self.on_head)

    def stretch(self, frequency_hz: np.ndarray) -> np.ndarray:
        """Long waves take half as long again to pass a solid head as its geometry says (Kuhn 1977)."""
        return 1 + 0.5 * self.on_head / (1 + (frequency_hz / 750) ** 2)

    def likelier(self, point_m: np.ndarray) -> np.ndarray:
        """`point_m`, or its mirror image if that sounds the same and is a likelier place for a mouth."""
        if self.dimensions == 3 or self.is_level:
            return point_m
        blind = self._axes[self.dimensions :]  # the directions in which the array has no extent
        normal = blind[0] if self.dimensions == 2 else blind[:, 0] @ blind  # a line is mirrored front to back
        if normal @ normal < 0.5:
            return point_m
        mirrored_m = point_m - 2 * normal * ((point_m - self.centre_m) @ normal) / (normal @ normal)
        return min(point_m, mirrored_m, key=oddness if self.dimensions == 2 else lambda each: -each[0])


def oddness(point_m: np.ndarray) -> float:
    """How unusual a direction is for a mouth, in radians."""
    x, y, z = point_m.tolist()
    return abs(math.atan2(z, math.hypot(x, y)) - USUAL_ELEVATION) + FRONT_BONUS * (x < 0)


def _choose_pairs(count: int) -> np.ndarray:
    """Every pair of up to four microphones. Of more, neighbours and opposites, so that cost grows linearly."""
    pairs = itertools.combinations(range(count), 2)
    return np.array([(i, j) for i, j in pairs if count <= 4 or j - i in (1, count - 1, count // 2)])


@kernel
def all_itds(points: np.ndarray, microphones: np.ndarray, pairs: np.ndarray, on_head: bool) -> np.ndarray:
    itds_s, gradients = np.empty((len(points), len(pairs))), np.empty((len(pairs), 3))
    for n in range(len(points)):
        fill_itds(points[n], microphones, pairs, on_head, itds_s[n], gradients)
    return itds_s


@kernel
def fill_itds(
    point: np.ndarray,
    microphones: np.ndarray,
    pairs: np.ndarray,
    on_head: bool,
    itds_s: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """The paper's G(s) for each pair, and its gradient in s/m. A solid head is centred among `microphones`."""
    for p in range(len(pairs)):
        first, second = _path(point, microphones, pairs[p, 0], on_head), _path(point, microphones, pairs[p, 1], on_head)
        itds_s[p] = (second[0] - first[0]) / SOUND_MPS
        for axis in range(3):
            gradients[p, axis] = (second[axis + 1] - first[axis + 1]) / SOUND_MPS


@kernel
def _path(point: np.ndarray, microphones: np.ndarray, m: int, on_head: bool) -> tuple[float, float, float, float]:
    """The metres from `point` to microphone `m`, up to a constant, and their gradient."""
    mx, my, mz = microphones[m, 0], microphones[m, 1], microphones[m, 2]
    cx, cy, cz = mx, my, mz
    if on_head:
        cx = cy = cz = 0.0
        for other in range(len(microphones)):
            cx, cy, cz = cx + microphones[other, 0], cy + microphones[other, 1], cz + microphones[other, 2]
        cx, cy, cz = cx / len(microphones), cy / len(microphones), cz / len(microphones)
    x, y, z = point[0] - cx, point[1] - cy, point[2] - cz
    distance = math.sqrt(x * x + y * y + z * z) + 1e-9
    x, y, z = x / distance, y / distance, z / distance
    if not on_head:
        return distance, x, y, z
    # Woodworth's sphere: straight to a microphone on the near side, round the surface to one on the far side.
    mx, my, mz = mx - cx, my - cy, mz - cz
    radius = math.sqrt(mx * mx + my * my + mz * mz) + 1e-9
    ahead = x * mx + y * my + z * mz
    metres, slope = -ahead, -1.0 / distance
    if ahead < 0:
        metres = radius * math.asin(-ahead / radius)
        slope /= max(math.sqrt(1 - (ahead / radius) ** 2), 1e-3)
    return metres, slope * (mx - ahead * x), slope * (my - ahead * y), slope * (mz - ahead * z)
