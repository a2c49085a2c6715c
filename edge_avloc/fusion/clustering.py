"""Sets up one window's GEM from the tracks, and reads out each person's share of the sights and sounds."""

import math

import numpy as np

from edge_avloc.fusion import gem
from edge_avloc.fusion.speaking import Evidence
from edge_avloc.fusion.track import Track
from edge_avloc.observations.heard import MAX_CELLS, Itds
from edge_avloc.observations.seen import MAX_FACES, MAX_POINTS
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose, bearing_per_metre, fill_axes, to_bearings
from edge_avloc.runtime.jit import kernel

MAX_SPEAKERS = MAX_FACES + 8
UNSEEN_REACH = math.radians(2.0)  # sound alone may pull someone only so far in a window, or they steal a neighbour's
MIN_POINTS = 3.0
INDEPENDENT_POINTS = 4.0  # a face's points share their pixels, so more of them do not average further
CELLS_PER_INDEPENDENT = 3.0
ITD_BIAS_S = 8e-6  # what the room and the model's error leave, however many cells agree
OFFSET_STEP, MAX_OFFSET = 0.008, 0.1  # of the longest ITD
RUNS = (5, 20)  # of neighbouring cells: about a formant, and about a frame
NO_ROWS = np.empty((0, 5))


class Clustering:
    def __init__(self, array: MicrophoneArray) -> None:
        self.array = array
        self.mixture = gem.Mixture.allocate(MAX_SPEAKERS, MAX_FACES * MAX_POINTS, MAX_CELLS, len(array.pairs))
        self.tracks: list[Track] = []
        self.points = np.empty((0, 3))  # in the world
        self.itds = Itds.zeros(0, len(array.pairs))
        self._origin = np.zeros(3)

    def observe(self, points: np.ndarray, point_noise: np.ndarray, itds: Itds, echo: np.ndarray, ears: Pose) -> None:
        """Takes the window's observations. Bearings keep the world's axes, about where the head heard from."""
        self.points, self.itds, self._origin = points, itds, ears.origin
        bearings = np.empty_like(points)
        to_bearings(points - ears.origin, bearings)
        microphones = self.array.positions_m @ ears.rotation.T
        self._data = gem.Observations(
            bearings, point_noise, itds, echo, microphones, self.array.pairs, self.array.on_head
        )

    def fit(self, tracks: list[Track]) -> None:
        self.tracks, m = tracks, self.mixture
        for n, track in enumerate(tracks):
            m.visible[n], m.itd_offset[n] = track.face is not None, track.voice.itd_offset_s
            _set_prior(track.position - self._origin, track.covariance, n, m.visible, m.prior, m.prior_variance)
        gem.fit(m, self._data, len(tracks), gem.ITERATIONS, False)

    @property
    def itd_density(self) -> np.ndarray:
        return self.mixture.itd_density[: len(self.itds.band)]

    @property
    def itd_means_s(self) -> np.ndarray:
        return self.mixture.itd_mean[: len(self.tracks)]

    def evidence(self) -> tuple[list[Evidence], float]:
        """For each track; and the number of cells in all, counted by their reliability."""
        m, count, reliability = self.mixture, len(self.tracks), self.itds.reliability
        posterior, cells = m.itd_posterior[: len(reliability), :count].copy(), float(reliability.sum())
        gains = cells * np.log1p(-m.itd_share[:count]) - reliability @ np.log(1 + 1e-6 - posterior)
        formant, frame = (_held_alone(posterior, reliability, run).tolist() for run in RUNS)
        each = [
            Evidence(m.itd_count[n], formant[n], frame[n], gains[n], t.face.lips if t.face else None, t.has_range)
            for n, t in enumerate(self.tracks)
        ]
        return each, cells

    def itd_offset_s(self, n: int) -> np.ndarray:
        """Track `n`'s offsets, moved toward the part of its ITDs' residual that no turn of its bearing explains."""
        m, longest_s = self.mixture, self.array.longest_itd_s
        slope_s = m.itd_gradient[n] @ m.axes[n, 0] / m.bearing[n, 2]
        step_s = m.itd_sum[n] / (m.itd_precision[n] + (OFFSET_STEP * longest_s) ** -2)
        step_s -= slope_s * (slope_s @ step_s) / (slope_s @ slope_s + (0.15 * longest_s) ** 2)
        return np.clip(m.itd_offset[n] + step_s, -MAX_OFFSET * longest_s, MAX_OFFSET * longest_s)

    def streams(self, n: int, heard: bool, blur_rad: float) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Track `n`'s audio and video rows for `kalman.update`, and each stream's innovation as an angle.

        They come from separate sums, or the sound would count twice. `blur_rad` is the doubt in the head's pose.
        """
        m, rows = self.mixture, np.empty((3 + len(self.array.pairs), 5))
        video = audio = NO_ROWS
        video_rad = audio_rad = 0.0
        offset = self.tracks[n].position - self._origin
        if m.point_count[n] >= MIN_POINTS:
            video, sums = rows[:3], (m.point_count[n], m.point_sum[n], m.point_variance[n])
            video_rad = _video_rows(offset, m.bearing[n], *sums, blur_rad, video)
        if heard and m.itd_count[n] >= 1:
            audio, fitted = rows[3:], m.axes[n, 2] / m.bearing[n, 2]
            heard_sums = m.itd_precision[n], m.itd_sum[n], m.itd_scale[n], m.itd_gradient[n]
            audio_rad = _audio_rows(offset, fitted, *heard_sums, blur_rad, audio)
        return audio, video, audio_rad, video_rad


@kernel
def _held_alone(posterior: np.ndarray, reliability: np.ndarray, run: int) -> np.ndarray:
    """How many cells each speaker has in runs that they dominate. An echo never has a run to itself; a talker does."""
    held = np.zeros(posterior.shape[1])
    for start in range(0, len(reliability), run // 2):
        for n in range(len(held)):
            own = total = 0.0
            for k in range(start, min(start + run, len(reliability))):
                own += reliability[k] * posterior[k, n]
                total += reliability[k]
            held[n] += own * (own / (total + 0.05 * run)) ** 3
    return held


@kernel
def _set_prior(
    offset: np.ndarray, covariance: np.ndarray, n: int, visible: np.ndarray, prior: np.ndarray, variance: np.ndarray
) -> None:
    axes = np.empty((3, 3))
    to_bearings(offset.reshape(1, 3), prior[n:])
    fill_axes(prior[n], axes)
    for a in range(3):
        metres2 = 1e-6
        for i in range(3):
            for j in range(3):
                metres2 += axes[a, i] * covariance[i, j] * axes[a, j]
        variance[n, a] = min(metres2 * bearing_per_metre(prior[n], a) ** 2, np.inf if visible[n] else UNSEEN_REACH**2)


@kernel
def _video_rows(
    offset: np.ndarray,
    bearing: np.ndarray,
    count: float,
    sums: np.ndarray,
    variance: np.ndarray,
    blur_rad: float,
    rows: np.ndarray,
) -> float:
    mean = bearing + sums / count
    fill_axes(mean, rows)
    for a in range(3):
        rows[a, 3] = (a == 2) / mean[2] - (rows[a, 0] * offset[0] + rows[a, 1] * offset[1] + rows[a, 2] * offset[2])
        rows[a, 4] = (variance[a] / min(count, INDEPENDENT_POINTS) + (a < 2) * blur_rad**2) / bearing_per_metre(
            mean, a
        ) ** 2
    return rows[0, 3] * mean[2]


@kernel
def _audio_rows(
    offset: np.ndarray,
    fitted: np.ndarray,
    precision: float,
    sums: np.ndarray,
    scale: float,
    gradients: np.ndarray,
    blur_rad: float,
    rows: np.ndarray,
) -> float:
    """Linearised at the fitted position, which is nearer the truth than the predicted one."""
    range_m2, innovations_s2, slopes_s2 = (fitted**2).sum(), 0.0, 1e-18
    for p in range(len(sums)):
        rows[p, 3], slope_s2 = sums[p] / precision, 0.0
        for i in range(3):
            rows[p, i] = gradients[p, i]
            rows[p, 3] += gradients[p, i] * (fitted[i] - offset[i])
            slope_s2 += gradients[p, i] ** 2 * range_m2
        rows[p, 4] = CELLS_PER_INDEPENDENT * scale / precision + len(sums) * (ITD_BIAS_S**2 + slope_s2 * blur_rad**2)
        innovations_s2 += rows[p, 3] ** 2
        slopes_s2 += slope_s2
    return math.sqrt(innovations_s2 / slopes_s2)
