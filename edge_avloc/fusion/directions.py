"""Every direction that the microphones can tell apart: the source of echoes, and of talkers not yet known.

A new talker is accepted by BIC: one more component must raise the log-likelihood of the recent ITDs by more than
half the log of their number for each parameter that it adds.
"""

import math
from collections import deque

import numpy as np

from edge_avloc.hearing.correlogram import Itds
from edge_avloc.jit import kernel
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray

VOICE_RANGE_M = 1.7  # assumed for someone who was never seen
ELEVATIONS_DEG = {1: (0,), 2: (0, 30), 3: (-30, -10, 10, 30, 50)}  # by the array's dimensions
PLANE_WAVE_SHARE = 0.5  # of outliers; the rest have any phase at all
NEW_SHARE = 0.2  # of the cells, which a new talker is supposed to own
PARAMETERS = 3  # direction, spread and share
RING_WINDOWS = 5


class Directions:
    def __init__(self, array: MicrophoneArray) -> None:
        self.array = array
        self._columns = 180 if array.aperture_m > 0.1 else 90
        azimuth, elevation = np.meshgrid(
            np.linspace(0, 2 * np.pi, self._columns, False), ELEVATIONS_DEG[array.dimensions]
        )
        azimuth, elevation = azimuth.ravel(), np.radians(elevation.ravel())
        flat = np.cos(elevation)
        self._points_m = VOICE_RANGE_M * np.column_stack(
            [flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)]
        )
        self._itds_s = np.ascontiguousarray(array.itds_s(self._points_m).T, np.float32)
        self._fits = np.empty((0, len(azimuth)), np.float32)
        self._ring: deque[tuple[np.ndarray, float, float]] = deque(maxlen=RING_WINDOWS)
        # Two sources cannot be told apart if no pair's ITDs differ by this much.
        self.resolution_s = max(0.14 * array.aperture_m / SOUND_MPS, 45e-6)

    def echo_density(self, itds: Itds) -> np.ndarray:
        """The outlier class's density at each cell."""
        if len(self._fits) < len(itds.band):
            self._fits = np.empty((2 * len(itds.band), self._fits.shape[1]), np.float32)
        density = np.empty(len(itds.band))
        _fit_directions(*itds[:3], self._itds_s, len(self.array.positions_m) - 1, self._fits, density)
        return density

    def new_talker(self, itds: Itds, density: np.ndarray, yaw: float, known_itds_s: np.ndarray) -> np.ndarray | None:
        """A head-frame point, if BIC wants one more talker. `density` is the fitted mixture's, at the same cells."""
        gains = np.empty(len(self._points_m))
        _likelihood_gains(self._fits, density, itds.reliability, gains)
        self._ring.appendleft((gains.reshape(-1, self._columns), itds.reliability.sum(), yaw))
        total, cells, best = np.zeros_like(self._ring[0][0]), 3.0, np.full(len(gains), -np.inf)
        for past_gains, past_cells, past_yaw in self._ring:  # the talker may have begun in any of these windows
            turned = round((past_yaw - yaw) / (2 * np.pi) * self._columns)
            total += np.roll(past_gains, turned, axis=1) if turned else past_gains
            cells += past_cells
            np.maximum(best, total.ravel() - 0.5 * PARAMETERS * math.log(cells), out=best)
        if best.max() <= 0:
            return None
        best[(np.abs(self._itds_s - known_itds_s[:, :, None]).max(axis=1) < self.resolution_s).any(axis=0)] = 0
        if best.max() <= 0:
            return None
        self._ring.clear()  # those gains were measured without the new talker
        return self.array.in_front(self._points_m[best.argmax()])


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
        uniform = (math.sqrt(2 * math.pi * variance_s2[k]) / period_s[k]) ** min(freedom, 3)
        density[k] = PLANE_WAVE_SHARE * total / directions + (1 - PLANE_WAVE_SHARE) * uniform


@kernel
def _likelihood_gains(fits: np.ndarray, density: np.ndarray, reliability: np.ndarray, gains: np.ndarray) -> None:
    """For each direction, how much the log-likelihood would rise with a talker there."""
    gains[:] = 0.0
    product = np.ones(len(gains))
    for k in range(len(density)):
        share = NEW_SHARE * reliability[k]
        for d in range(len(gains)):
            product[d] *= 1 - share + share / density[k] * fits[k, d]
        if k % 64 == 63 or k == len(density) - 1:  # one logarithm for as many cells as cannot overflow
            for d in range(len(gains)):
                gains[d] += math.log(product[d])
                product[d] = 1.0
