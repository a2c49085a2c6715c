"""Per-band cross-correlograms: the auditory observations of Khalidov et al.

The spectrogram is cut into cells, each a narrow band for a moment, so that one voice usually fills a cell even while
others talk. The cross-correlogram of so narrow a band is a cosine. Its peak therefore has a closed form, exact to far
less than a sample, and repeats at the band's period: an ITD is known only modulo `period_s`.

Echoes point anywhere, so a cell is kept only if the direct path dominates it: its energy rises above the room's decay
and the noise floor, and its cross-spectra have rank one (the poster's test, here as the coherence of each pair).
"""

import math

import cv2
import numpy as np

from edge_avloc.hearing.resampler import RATE_HZ, SAMPLES
from edge_avloc.observations.heard import MAX_CELLS, Itds
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray
from edge_avloc.runtime.jit import kernel

FRAME, HOP = 512, 192  # samples: 32 and 12 ms
CELL_BINS = 2
BAND_HZ = (200, 7000)
ECHO_DECAY = 0.75  # of energy, from one cell to the next
MIN_COHERENCE = 0.3
MIN_DIRECT = 0.3  # of a cell's energy
NOISE_MARGIN = 2.0  # the floor follows the minimum, which lies below the mean
PHASE_NOISE = 0.35  # radians
GEOMETRY_ERROR = 0.025  # of the longest ITD


class Correlogram:
    def __init__(self, array: MicrophoneArray, rate_hz: int) -> None:
        microphones, self._pairs = len(array.positions_m), array.pairs
        self._samples = np.zeros((microphones, FRAME - HOP + SAMPLES), np.float32)
        self._frames = np.lib.stride_tricks.sliding_window_view(self._samples, FRAME, axis=1)[:, ::HOP]
        self._taper = np.hanning(FRAME + 1)[:-1].astype(np.float32)
        bin_hz = RATE_HZ / FRAME
        self._first_bins = np.arange(BAND_HZ[0] / bin_hz, min(BAND_HZ[1], 0.44 * rate_hz) / bin_hz, CELL_BINS).astype(
            int
        )
        self.bands = len(self._first_bins)
        self._stretch = array.stretch(self._first_bins * bin_hz)
        self._geometry_s2 = (GEOMETRY_ERROR * array.aperture_m / SOUND_MPS) ** 2
        self._echo, self._noise = np.zeros(self.bands), np.zeros((2, self.bands))
        self._itds = Itds.zeros(MAX_CELLS, len(self._pairs))

    def __call__(self, samples: np.ndarray) -> Itds:
        """The ITDs of (microphones, SAMPLES)."""
        self._samples[:, :-SAMPLES] = self._samples[:, SAMPLES:]
        self._samples[:, -SAMPLES:] = samples
        frames = self._frames * self._taper
        spectra = cv2.dft(frames.reshape(-1, FRAME), flags=cv2.DFT_ROWS).reshape(frames.shape)
        state = self._first_bins, self._stretch, self._geometry_s2, self._echo, self._noise
        count = _correlate(spectra, self._pairs, *state, *self._itds)
        return Itds(*(column[:count].copy() for column in self._itds))


@kernel
def _correlate(
    spectra: np.ndarray,
    pairs: np.ndarray,
    first_bins: np.ndarray,
    stretch: np.ndarray,
    geometry_s2: float,
    echo: np.ndarray,
    noise: np.ndarray,
    seconds: np.ndarray,
    period_s: np.ndarray,
    variance_s2: np.ndarray,
    reliability: np.ndarray,
    bands: np.ndarray,
) -> int:
    """`spectra` is (microphones, frames, FRAME) in OpenCV's packing: bin k is at 2k - 1 (real) and 2k."""
    count = 0
    for frame in range(spectra.shape[1]):
        for band in range(len(first_bins)):
            first = first_bins[band]
            energy, centre_bin = _energy(spectra, frame, first)
            direct = 1 - max(echo[band], NOISE_MARGIN * _track_noise(noise, band, energy)) / energy
            echo[band] = ECHO_DECAY * max(echo[band], energy)
            if not direct > MIN_DIRECT:
                continue
            period = FRAME / (RATE_HZ * centre_bin * stretch[band])
            coherence = 0.0
            for p in range(len(pairs)):
                phase, pair_coherence = _cross(spectra, pairs[p, 0], pairs[p, 1], frame, first)
                seconds[count, p] = period * phase / (2 * math.pi)
                coherence += pair_coherence / len(pairs)
            if coherence > MIN_COHERENCE:
                period_s[count], bands[count] = period, band
                variance_s2[count] = (PHASE_NOISE * period / (2 * math.pi)) ** 2 + geometry_s2
                reliability[count] = direct * (coherence - MIN_COHERENCE) / (1 - MIN_COHERENCE)
                count += 1
    return count


@kernel
def _energy(spectra: np.ndarray, frame: int, first: int) -> tuple[float, float]:
    """A cell's energy over all microphones, and the bin at which it centres."""
    energy = moment = 0.0
    for k in range(first, first + CELL_BINS):
        power = 1e-20
        for m in range(len(spectra)):
            power += spectra[m, frame, 2 * k - 1] ** 2 + spectra[m, frame, 2 * k] ** 2
        energy += power
        moment += k * power
    return energy, moment / energy


@kernel
def _track_noise(noise: np.ndarray, band: int, energy: float) -> float:
    """Row 0 smooths the energy. Row 1 falls to that at once and rises by 4 dB a second."""
    if noise[1, band] < 1e-15:  # the start, or the end of digital silence
        noise[:, band] = energy
    noise[0, band] += 0.25 * (energy - noise[0, band])
    noise[1, band] = min(noise[0, band], (1 + HOP / RATE_HZ) * noise[1, band])
    return noise[1, band]


@kernel
def _cross(spectra: np.ndarray, i: int, j: int, frame: int, first: int) -> tuple[float, float]:
    """The phase and the squared coherence of a cell's cross-spectrum between microphones `i` and `j`."""
    real = imaginary = 0.0
    power_i = power_j = 1e-20
    for k in range(2 * first, 2 * (first + CELL_BINS), 2):
        a, b, c, d = spectra[i, frame, k - 1], spectra[i, frame, k], spectra[j, frame, k - 1], spectra[j, frame, k]
        real += a * c + b * d
        imaginary += b * c - a * d
        power_i += a * a + b * b
        power_j += c * c + d * d
    return math.atan2(imaginary, real), min(1.0, (real * real + imaginary * imaginary) / (power_i * power_j))
