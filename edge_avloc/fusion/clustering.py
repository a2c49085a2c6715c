"""Sets up one window's GEM from the tracks, and reads out each person's share of the sights and sounds."""

import math

import numpy as np

from edge_avloc.fusion import gem
from edge_avloc.fusion.track import Track
from edge_avloc.observations.heard import MAX_CELLS, Itds
from edge_avloc.observations.seen import MAX_FACES, MAX_POINTS
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose, bearing_per_metre, fill_axes, to_bearings
from edge_avloc.runtime.jit import kernel

MAX_SPEAKERS = MAX_FACES + 8
UNSEEN_REACH = math.radians(3.0)  # sound alone may pull someone only so far in a window, or they steal a neighbour's
MIN_POINTS = 3.0
INDEPENDENT_POINTS = 4.0  # a face's points share their pixels, so more of them do not average further
CELLS_PER_INDEPENDENT = 3.0
ITD_BIAS_S = 8e-6  # what the room and the model's error leave, however many cells agree
OFFSET_STEP, MAX_OFFSET = 0.008, 0.1  # of the longest ITD
LEAST_SLOPE = 0.15  # likewise, a radian: along a pair's axis a turn changes nothing, and explains nothing
NO_ROWS = np.empty((0, 5))


class Clustering:
    def __init__(self, array: MicrophoneArray) -> None:
        self.array = array
        self.mixture = gem.Mixture.allocate(MAX_SPEAKERS, MAX_FACES * MAX_POINTS, MAX_CELLS, len(array.pairs))
        self.tracks: list[Track] = []
        self.points = np.empty((0, 3))  # in the world
        self.itds = self.no_itds = Itds.zeros(0, len(array.pairs))
        self._origin = np.zeros(3)
        self._data: gem.Observations | None = None  # made only if there is something to fit

    def observe(self, points: np.ndarray, point_noise: np.ndarray, itds: Itds, echo: np.ndarray, ears: Pose) -> None:
        """Takes the window's observations. Bearings keep the world's axes, about where the head heard from."""
        self.points, self.itds, self._origin = points, itds, ears.origin
        self._observed, self._data = (point_noise, echo, ears), None

    def fit(self, tracks: list[Track]) -> None:
        self.tracks, m = tracks, self.mixture
        has_data = len(self.points) or len(self.itds.band)
        if not (tracks or has_data):
            return
        for n, track in enumerate(tracks):
            m.visible[n], m.itd_offset[n] = track.face is not None, track.voice.itd_offset_s
            _set_prior(track.state, track.covariance, self._origin, n, m.visible, m.prior, m.prior_variance)
        self._data = self._data or self._observations(*self._observed)
        gem.fit(m, self._data, len(tracks), gem.ITERATIONS if tracks and has_data else 0, False)

    def _observations(self, point_noise: np.ndarray, echo: np.ndarray, ears: Pose) -> gem.Observations:
        bearings, array = np.empty_like(self.points), self.array
        to_bearings(self.points - ears.origin, bearings)
        microphones = array.mounted_m @ ears.rotation.T
        return gem.Observations(bearings, point_noise, self.itds, echo, microphones, array.pairs, array.on_head)

    @property
    def itd_density(self) -> np.ndarray:
        return self.mixture.itd_density[: len(self.itds.band)]

    @property
    def itd_means_s(self) -> np.ndarray:
        return self.mixture.itd_mean[: len(self.tracks)]

    def itd_offset_s(self, n: int) -> np.ndarray:
        """Track `n`'s offsets, moved toward the part of its ITDs' residual that no turn of its bearing explains."""
        m, longest_s = self.mixture, self.array.longest_itd_s
        leftward_m = m.axes[n, 0] / m.bearing[n, 2]  # for each radian
        return _offsets(m.itd_offset[n], m.itd_sum[n], m.itd_precision[n], m.itd_gradient[n], leftward_m, longest_s)

    def streams(self, n: int, heard: bool, blur_rad: float) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Track `n`'s audio and video rows for `kalman.update`, and each stream's innovation as an angle.

        They come from separate sums, or the sound would count twice. `blur_rad` is the doubt in the head's pose.
        """
        m = self.mixture
        video = audio = NO_ROWS
        video_rad = audio_rad = 0.0
        if m.point_count[n] < MIN_POINTS and not heard:
            return audio, video, audio_rad, video_rad
        offset, rows = self.tracks[n].position - self._origin, np.empty((3 + len(self.array.pairs), 5))
        if m.point_count[n] >= MIN_POINTS:
            video, sums = rows[:3], (m.point_count[n], m.point_sum[n], m.point_variance[n])
            video_rad = _video_rows(offset, m.bearing[n], *sums, blur_rad, video)
        if heard and m.itd_count[n] >= 1:
            audio, fitted = rows[3:], m.axes[n, 2] / m.bearing[n, 2]
            heard_sums = m.itd_precision[n], m.itd_sum[n], m.itd_scale[n], m.itd_gradient[n]
            audio_rad = _audio_rows(offset, fitted, *heard_sums, blur_rad, audio)
        return audio, video, audio_rad, video_rad


@kernel
def _offsets(
    offsets: np.ndarray, sums: np.ndarray, precision: float, gradients: np.ndarray, leftward: np.ndarray, longest: float
) -> np.ndarray:
    slopes, moved = np.empty(len(sums)), np.empty(len(sums))
    along, steepness = 0.0, (LEAST_SLOPE * longest) ** 2
    for p in range(len(sums)):
        slopes[p] = gradients[p, 0] * leftward[0] + gradients[p, 1] * leftward[1] + gradients[p, 2] * leftward[2]
        along, steepness = along + slopes[p] * sums[p], steepness + slopes[p] ** 2
    for p in range(len(sums)):
        step = (sums[p] - slopes[p] * along / steepness) / (precision + (OFFSET_STEP * longest) ** -2)
        most = max(MAX_OFFSET * longest, abs(offsets[p]))  # a newcomer may have been found with more
        moved[p] = min(max(offsets[p] + step, -most), most)
    return moved


@kernel
def _set_prior(
    state: np.ndarray,
    covariance: np.ndarray,
    origin: np.ndarray,
    n: int,
    visible: np.ndarray,
    prior: np.ndarray,
    variance: np.ndarray,
) -> None:
    axes, offset = np.empty((3, 3)), np.empty((1, 3))
    for i in range(3):
        offset[0, i] = state[i] - origin[i]
    to_bearings(offset, prior[n:])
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
    range_m2, innovations_s2, slopes_s2 = fitted[0] ** 2 + fitted[1] ** 2 + fitted[2] ** 2, 0.0, 1e-18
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
