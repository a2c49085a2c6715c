"""The microphones' geometry: the time differences (ITDs) that a source at some point causes, and what they can tell."""

import itertools
import math

import numpy as np

from edge_avloc.runtime.jit import kernel

SOUND_MPS = 343.0
FLAT_SHARE = 0.1  # an array this much thinner than it is long has no such dimension


class MicrophoneArray:
    def __init__(self, positions_m: np.ndarray, on_head: bool) -> None:
        self.positions_m, self.on_head = np.array(positions_m, float), on_head
        self.centre_m = self.positions_m.mean(axis=0)
        self.pairs = _choose_pairs(len(positions_m))
        _, extents, self._axes = np.linalg.svd(self.positions_m - self.centre_m)
        self.dimensions = int((extents > FLAT_SHARE * extents[0]).sum())  # 1: a line, 2: flat, 3: neither
        self.aperture_m = max(math.dist(*pair) for pair in itertools.combinations(self.positions_m, 2))
        self.longest_itd_s = self.aperture_m / SOUND_MPS * ((1 + math.pi / 2) / 2 if on_head else 1.0)

    def itds_s(self, points_m: np.ndarray) -> np.ndarray:
        """(points, pairs): how much later each pair's second microphone hears a point of the head frame."""
        itds, gradients = np.empty((len(points_m), len(self.pairs))), np.empty((len(self.pairs), 3))
        for point, row in zip(points_m, itds):
            fill_itds(point, self.positions_m, self.pairs, self.on_head, row, gradients)
        return itds

    def stretch(self, frequency_hz: np.ndarray) -> np.ndarray:
        """Long waves take half as long again to pass a solid head as its geometry says (Kuhn 1977)."""
        return 1 + 0.5 * self.on_head / (1 + (frequency_hz / 750) ** 2)

    def in_front(self, point_m: np.ndarray) -> np.ndarray:
        """`point_m`, or its mirror image if that lies further forward and sounds the same."""
        blind = self._axes[self.dimensions :]  # the directions in which the array has no extent
        forward = blind[:, 0] @ blind
        if forward @ forward < 0.5:
            return point_m
        return point_m - 2 * forward * min(0.0, (point_m - self.centre_m) @ forward) / (forward @ forward)


def _choose_pairs(count: int) -> np.ndarray:
    """Every pair of up to four microphones. Of more, neighbours and opposites, so that cost grows linearly."""
    pairs = itertools.combinations(range(count), 2)
    return np.array([(i, j) for i, j in pairs if count <= 4 or j - i in (1, count - 1, count // 2)])


@kernel
def fill_itds(
    point: np.ndarray,
    microphones: np.ndarray,
    pairs: np.ndarray,
    on_head: bool,
    itds_s: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """The paper's G(s) for each pair, and its gradient in seconds per metre."""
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
        cx, cy, cz = microphones[:, 0].mean(), microphones[:, 1].mean(), microphones[:, 2].mean()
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
