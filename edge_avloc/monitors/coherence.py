"""Whether channels are raw microphones on one head, which hear the same sound within a few milliseconds.

A beamformer's output lags its microphones by far more, and a loose wire hears something else altogether.
"""

import itertools

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.acoustics import SOUND_MPS
from edge_avloc.rig.settings import SPACING_M

WINDOWS = 8  # loud ones, for one verdict
REST_WINDOWS = round(30 / WINDOW_S)  # after a verdict that brought no news
LOWEST, LOW, HIGHEST = (round(hertz * WINDOW_S) for hertz in (100, 300, 3800))  # bins
LAGS = 1024  # over a window
NEAR = round(SPACING_M[1] / SOUND_MPS / WINDOW_S * LAGS) + 1


class CoherenceMonitor:
    def __init__(self) -> None:
        self.strangers: list[int] = []  # microphones that share their sound with no other
        self.inverted: list[int] = []  # those wired the other way round from most
        self._verdict: tuple[list[int], list[int]] = [], []
        self._phases: list[np.ndarray] = []
        self._rest = 0

    def update(self, samples: np.ndarray, is_loud: bool, alive: list[int]) -> None:
        self._rest -= 1
        if self._rest > 0 or not is_loud:
            return
        spectra = np.fft.rfft(samples * np.hanning(samples.shape[1]))[:, :HIGHEST]
        self._phases.append(spectra / (np.abs(spectra) + 1e-20))
        if len(self._phases) == WINDOWS:
            verdict, self._phases = _judge(np.array(self._phases), alive), []
            if verdict == self._verdict:  # so a fault needs two in a row, and so does its end
                self.strangers, self.inverted = verdict
                self._rest = REST_WINDOWS // 6 if any(verdict) else REST_WINDOWS
            self._verdict = verdict


def _judge(phases: np.ndarray, alive: list[int]) -> tuple[list[int], list[int]]:
    """`phases` is (windows, microphones, bins)."""
    kin, opposed = dict.fromkeys(alive, 0), dict.fromkeys(alive, 0)
    for i, j in itertools.combinations(alive, 2):
        cross = (phases[:, i] * phases[:, j].conj()).mean(axis=0)
        cross[:LOWEST] = 0
        # GCC-PHAT, 1 for a pure delay. Long waves reach both microphones in step, wherever they come from.
        correlation = np.roll(np.fft.irfft(cross, LAGS), NEAR) * LAGS / 2 / HIGHEST
        near, far, in_step = correlation[: 2 * NEAR], correlation[2 * NEAR :], cross[LOWEST:LOW].real.mean()
        peak = np.abs(near).max()
        is_kin = np.abs(far).max() < 2 * peak and (peak > 0.08 or abs(in_step) > 0.3)
        for m in (i, j):
            kin[m] += is_kin
            opposed[m] += is_kin and in_step < -0.3 and -near.min() > near.max()
    strangers = [m for m in alive if len(alive) > 1 and not kin[m]]
    return strangers, [m for m in alive if 2 * opposed[m] > kin[m]]
