"""Takes out a room's late echoes, by predicting them from the frames before and subtracting the prediction.

This is weighted prediction error (WPE; Nakatani, Yoshioka, Kinoshita, Miyoshi and Juang 2010), with running sums.
"""

import numpy as np

from edge_avloc.voices import algebra
from edge_avloc.voices.spectra import BINS, FRAMES

DELAY = 2  # frames; nearer ones overlap the present so much that they would predict the speech itself
MAX_TAPS, MAX_PREDICTORS = 6, 20  # frames used, and those times the microphones, which sets the cost
KEPT = 0.975  # of the sums, a block of speech: a memory of 5 s
LOADING = 1e-4  # of the mean diagonal, for float32's sake
PRIOR = 0.3  # holds the filter at zero until some speech has been heard
FLOOR = 0.02  # of a band's usual power; quieter cells get no more weight
REFIT_BLOCKS = 2  # between solutions for the filter, which cost more than all else here


class Dereverberation:
    def __init__(self, microphones: int) -> None:
        self._taps = min(MAX_TAPS, max(MAX_PREDICTORS // microphones, 1))
        self._predictors = self._taps * microphones
        self._frames = np.zeros((self._taps + DELAY - 1 + FRAMES, microphones, BINS), np.complex64)
        self._scatter = np.zeros((self._predictors + microphones,) * 2 + (BINS,), np.complex64)
        self._filters = np.zeros((microphones, self._predictors, BINS), np.complex64)
        self._usual_power = np.zeros(BINS, np.float32)
        self._blocks = 0

    def __call__(self, spectra: np.ndarray, is_speech: bool) -> np.ndarray:
        """One block, (FRAMES, microphones, BINS). The filter learns only from speech."""
        self._frames = np.concatenate([self._frames[FRAMES:], spectra])
        past = np.stack([self._frames[n : n + self._taps] for n in range(FRAMES)]).reshape(FRAMES, -1, BINS)
        dry = spectra - algebra.apply(self._filters, past)
        power, wet_power = algebra.energy(dry), algebra.energy(spectra)
        stale = power.sum(axis=0) > wet_power.sum(axis=0)  # as when the talker has changed, or the head has turned
        dry, power = np.where(stale, spectra, dry), np.where(stale, wet_power, power)
        if is_speech:
            self._learn(np.concatenate([past, spectra], axis=1), power)
        return dry

    def _learn(self, past_and_present: np.ndarray, power: np.ndarray) -> None:
        self._blocks += 1
        self._usual_power += (power.mean(axis=0) - self._usual_power) * max(1 / self._blocks, 1 - KEPT)
        algebra.add_scatter(past_and_present, 1 / (power + FLOOR * self._usual_power + 1e-18), self._scatter)
        if self._blocks % REFIT_BLOCKS == 0:
            size = self._predictors
            covariance = np.ascontiguousarray(self._scatter[:size, :size])
            factor = algebra.cholesky(covariance, LOADING * algebra.diagonal(covariance).mean(axis=0) + PRIOR)
            self._filters = algebra.solve(factor, self._scatter[size:, :size].conj())
            self._scatter *= KEPT**REFIT_BLOCKS
