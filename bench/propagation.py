"""How sound reaches the microphones of a head in a room: mirror images of the source, then a diffuse tail.

Unlike pyroomacoustics this has solid heads and walkers, and is quick enough to make a thousand rooms.
"""

import itertools

import numpy as np
from scipy import fft, signal, special

from edge_avloc.rig.acoustics import SOUND_MPS

RATE = 16000
TAPS = 64  # of one path's filter
HERTZ = fft.rfftfreq(TAPS, 1 / RATE)
ROLL_OFF = np.clip((RATE / 2 - HERTZ) / 750, 0, 1)  # keeps a fractional delay short
EARLY_TAPS = 1536
TAIL_PATHS = 2500
STEP = 1280  # samples between a walker's positions
MIRRORINGS = np.array([each for each in itertools.product(range(-2, 3), repeat=3) if 0 < np.abs(each).sum() <= 2])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def on_sphere(radius_m):
    """A rigid sphere's response to a plane wave (Rayleigh), for each degree between the source and the microphone."""
    ka, n = np.maximum(2 * np.pi * HERTZ * radius_m / SOUND_MPS, 0.05), np.arange(30)[:, None]
    hankel_slope = special.spherical_jn(n, ka, True) - 1j * special.spherical_yn(n, ka, True)
    legendre = special.eval_legendre(n, np.cos(np.radians(np.arange(181))))
    return legendre.T @ ((2 * n + 1) * 1j ** (n - 1) / (ka**2 * hankel_slope))


class Acoustics:
    """A head somewhere in a box. `roughness`, from 0 to 1, is how far its microphones are from ideal ones."""

    def __init__(self, microphones_m, is_solid, rt60_s, roughness, spots_m, rng):
        self._microphones_m, self._rt60_s, self._rng = microphones_m, rt60_s, rng
        self._sphere = on_sphere(np.linalg.norm(microphones_m, axis=1).mean()) if is_solid else None
        lowest, highest = np.min([*spots_m, np.zeros(3)], axis=0), np.max([*spots_m, np.zeros(3)], axis=0)
        margins_m = 0.1 + rng.uniform(0, 1, (2, 3)) ** 1.5 * [3.0, 3.0, 1.5]  # often beside a wall, or on a table
        self._corner_m, self._size_m = lowest - margins_m[0], highest - lowest + margins_m.sum(axis=0)
        area_m2 = 2 * self._size_m @ np.roll(self._size_m, 1)
        self._reflection = np.exp(-0.08 * self._size_m.prod() / (area_m2 * rt60_s))  # Eyring's formula
        knots = roughness * rng.normal(0, 0.15, (len(microphones_m), 6, 2)) @ [1, 1j]
        self._mismatch = np.exp([np.interp(HERTZ, np.linspace(0, RATE / 2, 6), row) for row in knots])
        # The robot's own shoulders and casing scatter too.
        self._scatterers_m = unit(rng.normal(size=(3, 3))) * rng.uniform(0.15, 0.35, (3, 1))
        self._scattered = roughness * rng.uniform(0, 0.3, 3)

    def play(self, dry, path, directivity=1.0):
        """(microphones, time) of all the sound, and of its direct part. `path(t)` is where the source is."""
        tail = signal.oaconvolve(dry[None], self.tail(path(0.0)) / np.float32(directivity), axes=1)[:, : len(dry)]
        if np.array_equal(path(0.0), path(1.0)):
            early, direct = (signal.oaconvolve(dry[None], each, axes=1) for each in self._early(path(0.0), directivity))
        else:
            early, direct = both = np.zeros((2, len(tail), len(dry) + 2 * STEP + EARLY_TAPS), np.float32)
            taper = signal.get_window("hann", 2 * STEP).astype(np.float32)
            for start in range(0, len(dry) - 2 * STEP, STEP):
                if (block := dry[start : start + 2 * STEP] * taper).any():
                    responses = self._early(path((start + STEP) / RATE), directivity)
                    heard = signal.fftconvolve(block[None, None], responses, axes=2)
                    both[..., start : start + heard.shape[2]] += heard
        return tail + early[:, : len(dry)], direct[:, : len(dry)]

    def tail(self, position_m):
        rng, start_s = self._rng, np.linalg.norm(position_m) / SOUND_MPS + 0.012
        times_s = start_s + 0.8 * self._rt60_s * rng.random(TAIL_PATHS)
        energy_per_s = 4 * np.pi * SOUND_MPS / self._size_m.prod() * 10 ** (-6 * times_s / self._rt60_s)
        amplitudes = rng.normal(size=TAIL_PATHS) * np.sqrt(energy_per_s * 0.8 * self._rt60_s / TAIL_PATHS)
        spectra = self._arrivals(10 * unit(rng.normal(size=(128, 3))))[rng.integers(128, size=TAIL_PATHS)]
        dulled = amplitudes[:, None] * np.exp(-times_s[:, None] / self._rt60_s * HERTZ / 3000)
        return self._sum(spectra * dulled[:, None].astype(np.float32), np.rint(times_s * RATE).astype(int))

    def _early(self, position_m, directivity):
        """The responses of the direct path with the first echoes, and of the direct path alone."""
        inside = position_m - self._corner_m
        images_m = self._corner_m + MIRRORINGS * self._size_m + np.where(MIRRORINGS % 2, self._size_m - inside, inside)
        sources_m = np.vstack([position_m, images_m, self._scatterers_m])
        metres = np.linalg.norm(sources_m, axis=1)
        metres[-3:] += np.linalg.norm(self._scatterers_m - position_m, axis=1)
        gains = np.hstack([1, self._reflection ** np.abs(MIRRORINGS).sum(axis=1) / directivity, self._scattered])
        delays = metres / SOUND_MPS * RATE
        fractions = (gains / metres)[:, None] * np.exp(-2j * np.pi * (delays % 1)[:, None] * HERTZ / RATE)
        spectra, starts = self._arrivals(sources_m) * fractions[:, None], delays.astype(int)
        return np.array([self._sum(spectra[:paths], starts[:paths], EARLY_TAPS) for paths in (None, 1)])

    def _arrivals(self, sources_m):
        """(sources, microphones, HERTZ), against the sound at the head's centre."""
        if self._sphere is None:
            paths_m = np.linalg.norm(sources_m[:, None] - self._microphones_m, axis=2)[..., None]
            ranges_m = np.linalg.norm(sources_m, axis=1)[:, None, None]
            spectra = np.exp(-2j * np.pi * HERTZ * (paths_m - ranges_m) / SOUND_MPS) * ranges_m / (paths_m + 0.01)
        else:
            cosines = np.clip(unit(sources_m) @ unit(self._microphones_m).T, -1, 1)
            spectra = self._sphere[np.rint(np.degrees(np.arccos(cosines))).astype(int)]
        return (spectra * self._mismatch * ROLL_OFF).astype(np.complex64)

    @staticmethod
    def _sum(spectra, starts, taps=None):
        filters = np.roll(fft.irfft(spectra, TAPS), TAPS // 2, axis=2).swapaxes(0, 1)
        places = (starts[:, None] + np.arange(TAPS)).ravel()
        return np.array([np.bincount(places, each.ravel(), taps or 0)[:taps] for each in filters], np.float32)
