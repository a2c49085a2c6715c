"""Per-band cross-correlograms: the auditory observations of Khalidov et al.

The cross-correlogram of a band as narrow as a cell is a cosine. Its peak therefore has a closed form, exact to far less
than a sample, and repeats at the band's period: an ITD is known only modulo `period_s`.
"""

import math

import numpy as np

from edge_avloc.hearing.directness import NOBODY, STEADY, Directness
from edge_avloc.hearing.spectrogram import BIN_HZ, CELL_BINS, FIRST_BIN, NO_POWER, Cells
from edge_avloc.observations.heard import FRAMES, Itds
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray
from edge_avloc.runtime.jit import kernel

LEAST_DIRECTNESS = 0.27  # a cell that is less likely to be a voice costs time and adds nothing
NOISE_OVER_FLOOR = 2.5  # the floor follows the noise's troughs
PHASE_NOISE = 0.35  # radians
GEOMETRY_ERROR = 0.025  # of the longest ITD
RESTING_WINDOWS = 8  # in a steady room, the noise's phases are learnt only this often


class Correlogram:
    def __init__(self, array: MicrophoneArray, bands: int) -> None:
        self._pairs, self._steady_windows = array.pairs, 0
        hertz = (FIRST_BIN + CELL_BINS * np.arange(bands)) * BIN_HZ
        self.directness = Directness(hertz * array.aperture_m / SOUND_MPS, len(array.pairs))
        self._stretch = array.stretch(hertz)
        self._geometry_s2 = (GEOMETRY_ERROR * array.aperture_m / SOUND_MPS) ** 2
        self._no_itds, self._no_leftover = Itds.zeros(0, len(array.pairs)), np.zeros((FRAMES, bands), np.float32)

    def __call__(
        self, cells: Cells, is_speech: bool = True, leftover: np.ndarray | None = None, robot_uncancelled: bool = False
    ) -> Itds:
        """The ITDs of the cells that may be a voice. `leftover` is each cell's share of echo, after cancelling."""
        phasors, coherence = _correlate(cells.spectra, self._pairs, len(self._stretch))
        leftover = self._no_leftover if leftover is None else leftover
        directness = self.directness(cells, phasors, coherence, leftover, robot_uncancelled)
        if not is_speech:
            self.directness.learn(NOBODY, cells, phasors)
        places, noise = self.directness.places, (cells.floor - cells.level, self.directness.learnt[STEADY])
        return Itds(
            *_time_differences(cells.spectra, phasors, *noise, places, directness, self._stretch, self._geometry_s2)
        )

    def rest(self, cells: Cells) -> Itds:
        """For a window that holds nothing but the steady noise."""
        if self._steady_windows < RESTING_WINDOWS or self._steady_windows % RESTING_WINDOWS == 0:
            self.directness.learn(STEADY, cells, _correlate(cells.spectra, self._pairs, len(self._stretch))[0])
        self._steady_windows += 1
        self.directness.rest(cells)
        return self._no_itds


@kernel
def _correlate(spectra: np.ndarray, pairs: np.ndarray, bands: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's cross-spectrum for each pair, as a cosine and a sine; and its mean squared coherence."""
    phasors, coherence = np.empty((FRAMES, bands, 2 * len(pairs)), np.float32), np.zeros((FRAMES, bands), np.float32)
    parts, powers = (
        np.empty((len(spectra), 2 * CELL_BINS, bands), np.float32),
        np.empty((len(spectra), bands), np.float32),
    )
    cosines, sines = np.empty(bands, np.float32), np.empty(bands, np.float32)
    for frame in range(FRAMES):
        for m in range(len(spectra)):  # laid out so that the loop over bands vectorises, and scaled to unit power
            for band in range(bands):
                power = np.float32(NO_POWER)
                for i in range(2 * CELL_BINS):
                    parts[m, i, band] = part = spectra[m, frame, 2 * (FIRST_BIN + CELL_BINS * band) - 1 + i]
                    power += part * part
                powers[m, band] = power
            for band in range(bands):
                powers[m, band] = np.float32(1) / np.sqrt(powers[m, band])
        for p in range(len(pairs)):
            first, second = pairs[p, 0], pairs[p, 1]
            for band in range(bands):
                real = imaginary = np.float32(0)
                for i in range(0, 2 * CELL_BINS, 2):
                    a, b = parts[first, i, band], parts[first, i + 1, band]
                    c, d = parts[second, i, band], parts[second, i + 1, band]
                    real += a * c + b * d
                    imaginary += b * c - a * d
                scale = powers[first, band] * powers[second, band]
                cosines[band], sines[band] = real * scale, imaginary * scale
            for band in range(bands):
                squared = cosines[band] * cosines[band] + sines[band] * sines[band]
                coherence[frame, band] += squared / np.float32(len(pairs))
                scale = np.float32(1) / np.sqrt(squared + np.float32(1e-12))
                cosines[band], sines[band] = cosines[band] * scale, sines[band] * scale
            for band in range(bands):
                phasors[frame, band, 2 * p], phasors[frame, band, 2 * p + 1] = cosines[band], sines[band]
    return phasors, coherence


@kernel
def _time_differences(
    spectra: np.ndarray,
    phasors: np.ndarray,
    noise_level: np.ndarray,
    noise_phasors: np.ndarray,
    places: np.ndarray,
    directness: np.ndarray,
    stretch: np.ndarray,
    geometry_s2: float,
) -> tuple[np.ndarray, ...]:
    """The columns of `Itds`. The steady noise is taken from each phasor, or a fan would pull every voice its way."""
    most, pairs, count = len(places), phasors.shape[2] // 2, 0
    seconds, period_s, variance_s2 = np.empty((most, pairs)), np.empty(most), np.empty(most)
    reliability, bands, frames = np.empty(most), np.empty(most, np.intp), np.empty(most, np.intp)
    for cell in range(most):
        if directness[cell] > LEAST_DIRECTNESS:
            frame, band = places[cell, 0], places[cell, 1]
            period_s[count] = 1 / (_centre_bin(spectra, frame, band) * BIN_HZ * stretch[band])
            radian_s = period_s[count] / (2 * math.pi)
            noise = np.float32(NOISE_OVER_FLOOR * math.exp(noise_level[frame, band]))
            for p in range(pairs):
                cosine = phasors[frame, band, 2 * p] - noise * noise_phasors[band, 2 * p]
                sine = phasors[frame, band, 2 * p + 1] - noise * noise_phasors[band, 2 * p + 1]
                seconds[count, p] = radian_s * _angle(sine, cosine)
            variance_s2[count] = (PHASE_NOISE * radian_s) ** 2 + geometry_s2
            reliability[count], bands[count], frames[count] = directness[cell] ** 2, band, frame
            count += 1
    return seconds[:count], period_s[:count], variance_s2[:count], reliability[:count], bands[:count], frames[:count]


@kernel
def _angle(sine: float, cosine: float) -> float:
    """atan2 within 1e-5, by Abramowitz and Stegun's 4.4.47, and quicker."""
    ratio = min(abs(sine), abs(cosine)) / (max(abs(sine), abs(cosine)) + 1e-30)
    squared = ratio * ratio
    angle = ratio * (
        0.999866 + squared * (-0.3302995 + squared * (0.180141 + squared * (-0.085133 + squared * 0.0208351)))
    )
    angle = math.pi / 2 - angle if abs(sine) > abs(cosine) else angle
    return math.copysign(math.pi - angle if cosine < 0 else angle, sine)


@kernel
def _centre_bin(spectra: np.ndarray, frame: int, band: int) -> float:
    """Where a cell's energy lies."""
    energy = moment = 0.0
    for k in range(FIRST_BIN + CELL_BINS * band, FIRST_BIN + CELL_BINS * (band + 1)):
        power = NO_POWER
        for m in range(len(spectra)):
            power += spectra[m, frame, 2 * k - 1] ** 2 + spectra[m, frame, 2 * k] ** 2
        energy += power
        moment += k * power
    return moment / energy
