"""Whether channels are raw microphones on one head, going by the delays between them in a second of sound.

Each pair's cross-correlation, with the phase transform (GCC-PHAT), peaks at the delay between the two. A beamformer's
output lags its microphones by far more than sound needs to cross them, and a loose wire hears something else.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.acoustics import FLAT_SHARE, SOUND_MPS
from edge_avloc.rig.settings import Microphones

STRETCH_WINDOWS = 8
STRETCH_S = STRETCH_WINDOWS * WINDOW_S
LOWEST, LOW, HIGHEST = (round(hertz * STRETCH_S) for hertz in (100, 300, 3800))  # bins
LAGS = 16384  # over a stretch: about a sample apart at 16 kHz

CHANCE_PEAK = 0.08  # well above what unrelated noises reach; a pure delay gives 1
PLAIN_PEAK, TIMING_S = 0.15, 25e-6  # one source rules a stretch if all pairs peak so high, and agree so closely
IN_STEP = 0.3  # the mean cosine between the long waves of two microphones on one head is above this
OPPOSED = 1.5  # how much deeper an inverted pair's trough is than its peak; in a head's shadow the two can be level
DETOUR = 1.6  # sound that must go round a solid head takes up to this much longer than through free air
CURVATURE = 0.35  # of the time to cross the array: a near source or a housing bends a wave this far from a plane
MIN_FREE = 0.1  # a fit that follows an arrival more closely than this cannot check it
PROCESSING_S = 0.004  # a longer delay is no slip of a few samples: the sound was processed in blocks


@dataclass(frozen=True)
class Verdict:
    """The columns with each fault."""

    unrelated: tuple[int, ...] = ()
    delayed: tuple[int, ...] = ()
    inverted: tuple[int, ...] = ()
    fits_no_direction: bool = False  # through no one channel's fault, as far as can be told
    lag_s: float = field(default=0.0, compare=False)  # of the delayed


class Link(NamedTuple):
    """What one channel shares with another."""

    lag_s: float | None  # how much later it hears; None if no delay stands out
    peak: float
    is_natural: bool
    is_opposed: bool


Links = dict[int, list[Link]]  # each column's, with every other in order


class DelayJudge:
    def __init__(self, microphones: Microphones) -> None:
        self._positions_m, self._on_head = np.array(microphones.positions_m), microphones.on_head
        crossing_s = longest_spacing_m(self._positions_m) / SOUND_MPS
        reach = int(DETOUR * crossing_s / STRETCH_S * LAGS) + 1
        self._natural_lags = np.arange(-reach, reach + 1)
        self._tolerance_s = TIMING_S + CURVATURE * crossing_s

    def judge(self, samples: np.ndarray, columns: list[int], is_loud: bool) -> Verdict | None:
        """`samples` is a stretch, as (channels, time). None if it cannot tell."""
        phases = _phases(samples)
        links: Links = {column: [] for column in columns}
        for i, j in itertools.combinations(columns, 2):
            link = self._link(phases[i] * phases[j].conj())
            links[i].append(link)
            links[j].append(link._replace(lag_s=link.lag_s and -link.lag_s))
        if not is_loud and not any(link.is_natural or link.lag_s for own in links.values() for link in own):
            return None  # in a silent room, each microphone hears only its own noise
        verdict = _judge_each(links)
        return verdict if verdict != Verdict() or self._on_head else self._judge_wavefront(links)

    def _link(self, cross: np.ndarray) -> Link:
        correlation = np.fft.irfft(cross, LAGS) * (LAGS / 2 / HIGHEST)
        heights, near = np.abs(correlation), correlation[self._natural_lags]
        top = int(heights.argmax())
        before, peak, after = heights.take([top - 1, top, top + 1], mode="wrap").tolist()
        # Long waves reach both microphones in step, wherever they come from.
        in_step = cross[LOWEST:LOW].real.mean()
        is_opposed = bool(in_step < -IN_STEP and -near.min() > OPPOSED * near.max())
        if not peak > CHANCE_PEAK:
            return Link(None, peak, bool(abs(in_step) > IN_STEP), is_opposed)
        vertex = top + (after - before) / (4 * peak - 2 * (before + after) + 1e-9)  # of the parabola through the three
        lag_s = math.remainder(vertex, LAGS) / LAGS * STRETCH_S
        return Link(lag_s, peak, bool(np.abs(near).max() > peak / 2), is_opposed)

    def _judge_wavefront(self, links: Links) -> Verdict | None:
        """Three microphones in a plane fix a wave's direction, and so the time at which it must reach a fourth."""
        columns = list(links)
        positions_m = self._positions_m[columns]
        if not (misses := _misses(positions_m)).any():
            return Verdict()
        if any(link.peak < PLAIN_PEAK for own in links.values() for link in own):
            return None
        lags_s = np.array([[link.lag_s for link in own] for own in links.values()])
        arrivals_s = lags_s.sum(axis=1) / len(columns)
        implied_s = (arrivals_s[:, None] - arrivals_s)[~np.eye(len(columns), dtype=bool)]
        if np.abs(lags_s.ravel() - implied_s).max() > TIMING_S:
            return None
        misses_s = misses @ arrivals_s
        worst = int(np.abs(misses_s).argmax())
        if abs(misses_s[worst]) < self._tolerance_s:
            return Verdict()
        rest_s = _misses(np.delete(positions_m, worst, axis=0)) @ np.delete(arrivals_s, worst)
        if rest_s.any() and np.abs(rest_s).max() < self._tolerance_s / 2:
            return Verdict(delayed=(columns[worst],), lag_s=float(misses_s[worst]))
        return Verdict(fits_no_direction=True)


def longest_spacing_m(positions_m: np.ndarray) -> float:
    return float(np.linalg.norm(positions_m[:, None] - positions_m, axis=2).max())


def _judge_each(links: Links) -> Verdict:
    unrelated, delayed, inverted, slip_s = [], [], [], 0.0
    for column, own in links.items():
        natural, lags_s = [link for link in own if link.is_natural], sorted(link.lag_s for link in own if link.lag_s)
        lag_s = lags_s[len(lags_s) // 2] if lags_s else math.inf
        if 2 * sum(link.is_opposed for link in natural) > len(natural):
            inverted.append(column)
        elif natural or (len(own) == 1 and lag_s < 0):  # of a pair, the later one is blamed
            continue
        elif abs(lag_s) < PROCESSING_S:
            delayed.append(column)
            slip_s = lag_s
        else:
            unrelated.append(column)
    return Verdict(tuple(unrelated), tuple(delayed), tuple(inverted), lag_s=slip_s)


def _misses(positions_m: np.ndarray) -> np.ndarray:
    """Takes arrival times to how much later each is than the plane wave through the others; 0 if they cannot say."""
    centred_m, count = positions_m - positions_m.mean(axis=0), len(positions_m)
    residual = np.eye(count) - 1 / count - centred_m @ np.linalg.pinv(centred_m, FLAT_SHARE)
    free = np.diag(residual)[:, None]
    return residual * (free > MIN_FREE) / np.maximum(free, MIN_FREE)


def _phases(samples: np.ndarray) -> np.ndarray:
    """(channels, bins) of unit length. Slopes are taken first, or a rumble's cut ends would spill into every bin."""
    spectra = np.fft.rfft(np.diff(samples, prepend=samples[:, :1]))[:, :HIGHEST]
    spectra[:, :LOWEST] = 0
    return spectra * (1 / (np.abs(spectra) + 1e-20))
