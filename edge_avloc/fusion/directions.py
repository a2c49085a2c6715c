"""Every direction that the microphones can tell apart: the source of echoes, and of talkers not yet known.

A new talker is accepted by BIC: one more component must raise the log-likelihood of the recent ITDs by more than
half the log of their number for each parameter that it adds.
"""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.fusion.gem import MOST_FREEDOM
from edge_avloc.observations.heard import Itds
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray, oddness
from edge_avloc.runtime.jit import kernel

VOICE_RANGE_M = 1.7  # assumed for someone who was never seen
# Rings of directions: an elevation in degrees, and a factor on the ITDs for a head or casing that the rig leaves out.
LINE_RINGS = [(0, 1.0)]
LEVEL_RINGS = [(0, 1.25), (0, 1.1), (12, 1.0), (34, 1.0), (50, 1.0)]
OTHER_RINGS = [(5, 1.3), (5, 1.15), (-30, 1.0), (-12, 1.0), (5, 1.0), (22, 1.0), (40, 1.0), (58, 1.0)]
WIDE_M, COLUMNS, WIDE_COLUMNS = 0.1, 72, 120  # an array any wider needs finer steps of azimuth
RESOLUTION, FINEST_S = 0.18, 45e-6  # two sources are one if no pair's ITDs differ by this share of the longest, or this
PLANE_WAVE_SHARE = 0.5  # of outliers; the rest have any phase at all
NEW_SHARE = 0.35  # of the cells, which a new talker is supposed to own
PARAMETERS = 4  # direction, spread, share, and when they began
ODDNESS_COST = 2.0  # in log-likelihood, for each radian by which a direction is unusual for a mouth


class Newcomer(NamedTuple):
    position_m: np.ndarray  # in the head frame
    itd_offset_s: np.ndarray  # for each pair, beyond what that position explains


class Directions:
    def __init__(self, array: MicrophoneArray) -> None:
        self.array, self._freedom = array, min(len(array.positions_m) - 1, MOST_FREEDOM)
        columns = WIDE_COLUMNS if array.aperture_m > WIDE_M else COLUMNS
        rings = LINE_RINGS if array.dimensions == 1 else LEVEL_RINGS if array.is_level else OTHER_RINGS
        elevation_deg, factor = np.repeat(rings, columns, axis=0).T
        azimuth, elevation = np.arange(len(factor)) * 2 * np.pi / columns, np.radians(elevation_deg)
        units = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
        self._points_m = VOICE_RANGE_M * np.column_stack(units)
        self._itds_s = np.ascontiguousarray(array.itds_s(self._points_m).T * factor, np.float32)
        self._costs = ODDNESS_COST * np.array([oddness(point) for point in self._points_m])
        self._fits = np.empty((0, len(factor)), np.float32)
        self._sums, self._yaw_columns = np.zeros((2, len(factor) // columns, columns)), 0  # gains and cells
        self.resolution_s = max(RESOLUTION * array.aperture_m / SOUND_MPS, FINEST_S)
        level_s = self._itds_s[:, elevation_deg < 15] / factor[elevation_deg < 15]
        self.level_itds_s = float(np.linalg.norm(level_s, axis=0).mean())  # their length, as a vector

    def echo_density(self, itds: Itds) -> np.ndarray:
        """The outlier class's density at each cell."""
        if len(self._fits) < len(itds.band):
            self._fits = np.empty((2 * len(itds.band), self._fits.shape[1]), np.float32)
        density = np.empty(len(itds.band))
        _fit_directions(*itds[:3], self._itds_s, self._freedom, self._fits, density)
        return density

    def new_talker(self, itds: Itds, density: np.ndarray, yaw: float, known_itds_s: np.ndarray) -> Newcomer | None:
        """Someone whom BIC would add. `density` is the fitted mixture's, at the cells of the last `echo_density`."""
        yaw_columns = round(yaw / (2 * np.pi) * self._sums.shape[2])
        if yaw_columns != self._yaw_columns:
            self._sums, self._yaw_columns = np.roll(self._sums, self._yaw_columns - yaw_columns, axis=2), yaw_columns
        gains, cells = self._sums.reshape(2, -1)
        margins = _add_likelihood_gains(self._fits, density, itds.reliability, self._costs, gains, cells)
        while margins[best := margins.argmax()] > 0:
            near = np.abs(self._itds_s - self._itds_s[:, best, None]).max(axis=0) < self.resolution_s
            margins[near] = gains[near] = 0
            if not (np.abs(known_itds_s - self._itds_s[:, best]).max(axis=1) < self.resolution_s).any():
                self._sums[:] = 0  # they were measured without the new talker
                point = self._points_m[best]
                return Newcomer(self.array.likelier(point), self._itds_s[:, best] - self.array.itds_s(point[None])[0])
        return None


@kernel
def _fit_directions(
    seconds: np.ndarray,
    period_s: np.ndarray,
    variance_s2: np.ndarray,
    expected_s: np.ndarray,
    freedom: int,
    fits: np.ndarray,
    density: np.ndarray,
) -> None:
    """fits[cell, direction] is exp(-x) as in `gem`, but by (1 - x/16)^16, which vectorises."""
    pairs, directions = expected_s.shape
    for k in range(len(seconds)):
        row = fits[k]
        row[:] = 1.0
        hertz, scale = (
            np.float32(1 / period_s[k]),
            np.float32(period_s[k] ** 2 * freedom / (32 * pairs * variance_s2[k])),
        )
        for p in range(pairs):
            observed = np.float32(seconds[k, p])
            for d in range(directions):
                turns = (observed - expected_s[p, d]) * hertz
                turns -= np.rint(turns)
                row[d] -= scale * turns * turns
        total = np.float32(0)
        for d in range(directions):
            fit = max(row[d], np.float32(0.1))
            for _ in range(4):
                fit *= fit
            row[d] = fit
            total += fit
        uniform = (math.sqrt(2 * math.pi * variance_s2[k]) / period_s[k]) ** freedom
        density[k] = PLANE_WAVE_SHARE * total / directions + (1 - PLANE_WAVE_SHARE) * uniform


@kernel
def _add_likelihood_gains(
    fits: np.ndarray,
    density: np.ndarray,
    reliability: np.ndarray,
    costs: np.ndarray,
    gains: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    """For each direction, how much the log-likelihood would rise with a talker there. Returns by how much BIC agrees.

    A direction's `gains` and `cells` are summed from when a talker there most likely began.
    """
    product, total = np.ones(len(gains)), 0.0
    for k in range(len(density)):
        share = NEW_SHARE * reliability[k]
        others, own = 1 - share, share / density[k]
        total += reliability[k]
        for d in range(len(gains)):
            product[d] *= others + own * fits[k, d]
        if k % 64 == 63 or k == len(density) - 1:  # one logarithm for as many cells as cannot overflow
            for d in range(len(gains)):
                gains[d] += math.log(product[d])
                product[d] = 1.0
    margins = np.zeros(len(gains))
    for d in range(len(gains)):
        if gains[d] > 0:
            cells[d] += total
            margins[d] = gains[d] - costs[d] - 0.5 * PARAMETERS * math.log(cells[d] + 3)
        else:
            gains[d] = cells[d] = 0.0
    return margins
