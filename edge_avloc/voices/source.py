"""How one source of sound reaches the microphones: its spatial covariance in each band."""

import math

import numpy as np

from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray, all_itds
from edge_avloc.voices import algebra
from edge_avloc.voices.spectra import BINS, HERTZ

DIFFUSE_SHARE = 0.1  # of a talker's sound, until it is learnt
OWN_NOISE = 0.01  # each microphone's, which also allows for their unequal gains
ROUND_A_HEAD = 1.4  # how much further apart two ears sound than they are
PRIOR_CELLS = 5.0  # what the geometry is worth in each band
MEMORY_CELLS = 200.0  # of its own in each band: some ten seconds of speech
LOADING = np.full(BINS, 1e-4, np.float32)  # for float32's sake
SLACK_DEG = 4.0  # a direction jitters by less; following that would blur what has been learnt
FORGETS_DEG = 60.0  # what was learnt of the echoes fades with movement


class Source:
    """The covariance is kept *aligned*: with the delays of the direct path taken out. So it stays true of a talker who
    walks, and of a head that turns. A source without a place, such as the room's noise, is learnt as it sounds."""

    def __init__(self, array: MicrophoneArray) -> None:
        self._array = array
        size = len(array.positions_m)
        self._direction: np.ndarray | None = None
        self.steering = np.ones((size, BINS), np.complex64)
        self._scatter = np.zeros((size, size, BINS), np.complex64)
        self._cells = np.zeros(BINS, np.float32)
        apart_m = np.linalg.norm(array.positions_m[:, None] - array.positions_m, axis=2)
        apart_s = apart_m * (ROUND_A_HEAD if array.on_head else 1.0) / SOUND_MPS
        self._diffuse = (np.sinc(2 * HERTZ * apart_s[..., None]) + OWN_NOISE * np.eye(size)[..., None]).astype("F")
        self._prior = self._diffuse
        self._estimate(self._scatter)

    def move_to(self, point_m: np.ndarray) -> None:
        """`point_m` is in the head frame."""
        offset_m = point_m - self._array.centre_m
        range_m = float(np.linalg.norm(offset_m)) + 1e-9
        direction = offset_m / range_m
        moved_deg = math.inf if self._direction is None else math.degrees(math.dist(direction, self._direction))
        if moved_deg < SLACK_DEG:
            return
        self._direction, self.steering = direction, steering(self._array, point_m)
        self._prior = 1 - DIFFUSE_SHARE + DIFFUSE_SHARE * self._diffuse * algebra.outer(self.steering.conj())
        self._forget(np.float32(math.exp(-moved_deg / FORGETS_DEG)))
        self._estimate(self._scatter)

    def distances(self, aligned: np.ndarray) -> np.ndarray:
        """Each cell's vᴴ B⁻¹ v, where B is the covariance."""
        return algebra.energy(algebra.whiten(self._factor, aligned))

    def fit(self, aligned: np.ndarray, shares: np.ndarray, distances: np.ndarray, settled_frames: int) -> None:
        """One M step. The first frames will not be offered again, and are remembered."""
        weights = len(self.steering) * shares / distances
        algebra.add_scatter(aligned[:settled_frames], weights[:settled_frames], self._scatter)
        self._cells += shares[:settled_frames].sum(axis=0)
        self._forget(MEMORY_CELLS / np.maximum(self._cells, MEMORY_CELLS))
        scatter = self._scatter.copy()
        algebra.add_scatter(aligned[settled_frames:], weights[settled_frames:], scatter)
        self._estimate(scatter)

    def _estimate(self, scatter: np.ndarray) -> None:
        covariance = algebra.mirrored(scatter + PRIOR_CELLS * self._prior)
        self.covariance = covariance * (1 / algebra.diagonal(covariance).mean(axis=0))
        self._factor = algebra.cholesky(self.covariance, LOADING)
        self.volume = np.exp(2 * np.log(algebra.diagonal(self._factor)).mean(axis=0))  # det B, to the power 1 / size

    def _forget(self, kept: np.ndarray | np.float32) -> None:
        self._scatter *= kept
        self._cells *= kept


def steering(array: MicrophoneArray, point_m: np.ndarray) -> np.ndarray:
    """(microphones, BINS): the direct path's phase at each microphone, against the first."""
    from_first = np.array([(0, m) for m in range(len(array.positions_m))])
    [delays_s] = all_itds(np.array([point_m], float), array.mounted_m, from_first, array.on_head)
    return np.exp(-2j * np.pi * delays_s[:, None] * HERTZ * array.stretch(HERTZ)).astype(np.complex64)
