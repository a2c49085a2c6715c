"""Dry sounds for simulated rooms: recorded voices and noises, and made-up machines. Loud parts have unit power."""

import functools

import numpy as np
import soundfile
from scipy import fft, signal

from bench.material import SHARED
from bench.propagation import RATE

HOP = RATE // 25  # of the truth


def recordings(pattern, held_out):
    """Every fourth is kept out of fitting."""
    return [path for n, path in enumerate(sorted(SHARED.glob(f"data/{pattern}"))) if (n % 4 == 0) == held_out]


def levels(samples):
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP).std(axis=1)


def normalised(samples):
    loud = levels(samples)
    return (samples / np.percentile(loud[loud > 1e-4 * loud.max()], 85)).astype(np.float32)


@functools.cache
def _load(path, speed_percent):
    samples, rate = soundfile.read(path, always_2d=True)
    return normalised(signal.resample_poly(samples[:, 0], RATE * 100, rate * speed_percent))


def recorded(path, count, rng):
    """From anywhere in the clip, and at another speed, which makes it another voice."""
    clip = _load(path, int(rng.choice([85, 100, 100, 120])))
    return np.resize(np.roll(clip, rng.integers(len(clip))), count)


def hiss(count, rng):
    """Steady noise of any colour."""
    octaves = np.log2(np.maximum(fft.rfftfreq(count, 1 / RATE), 62.5) / 62.5)
    colour_db = rng.uniform(-7, 1) * octaves + np.interp(octaves, np.arange(8), rng.normal(0, 4, 8))
    return normalised(fft.irfft(fft.rfft(rng.standard_normal(count, np.float32)) * 10 ** (colour_db / 20), count))


def _wandering(count, hertz, rng):
    """A smooth random curve of unit spread."""
    knots = round(count / RATE * hertz) + 2
    return np.interp(np.linspace(0, knots - 1, count), np.arange(knots), rng.normal(size=knots))


def _harmonics(pitch_hz, rng):
    """A tone of random timbre, whose pitch is given for each sample."""
    orders = np.arange(1, max(2, min(rng.integers(3, 40), int(7500 / pitch_hz.max()))))
    strengths = orders ** -rng.uniform(0, 1.5) * np.exp(rng.normal(0, rng.uniform(0, 1), len(orders)))
    cycle = fft.irfft(np.append(0, strengths * np.exp(2j * np.pi * rng.random(len(orders)))), 4096)
    return cycle[(np.cumsum(pitch_hz) * (4096 / RATE)).astype(int) % 4096] / cycle.std()


def fan(count, rng):
    blades = _harmonics(rng.uniform(50, 400) * np.exp(0.004 * _wandering(count, 1, rng)), rng)
    return normalised(hiss(count, rng) * np.exp(0.05 * _wandering(count, 3, rng)) + rng.uniform(0, 1) ** 3 * blades)


def servo(count, rng):
    """A motor that spins up, labours and stops, again and again."""
    running = _wandering(count, rng.uniform(0.7, 3), rng) > rng.uniform(-0.6, 0.3)
    running[rng.integers(count - RATE) :][:RATE] = True
    kept = np.exp(-1 / (RATE * rng.uniform(0.01, 0.1)))
    speed = signal.lfilter([1 - kept], [1, -kept], running)
    load = np.exp(rng.uniform(0, 0.15) * _wandering(count, rng.uniform(1, 8), rng))
    pitch_hz = np.exp(rng.uniform(np.log(100), np.log(900))) * load * (1 - rng.uniform(0, 0.6) * (1 - speed))
    return normalised(speed * (_harmonics(pitch_hz, rng) + rng.uniform(0, 1) * hiss(count, rng)))


def clatter(count, rng):
    """Knocks, steps and dishes."""
    knocks = np.zeros(count)
    places = rng.integers(count, size=round(count / RATE * rng.uniform(0.4, 5)) + 1)
    knocks[places] = np.exp(rng.normal(0, 0.8, len(places)))
    envelope = signal.lfilter([1], [1, -np.exp(-1 / (RATE * rng.uniform(0.004, 0.08)))], knocks)
    return normalised(np.where(envelope > 0.01, envelope, 0) * hiss(count, rng))


def tune(count, rng):
    """Beeps, or a plucked melody."""
    note = round(RATE * rng.uniform(0.12, 0.6))
    pitch_hz = np.repeat(rng.uniform(130, 700) * 2 ** (rng.integers(12, size=count // note + 1) / 12), note)[:count]
    envelope = np.exp(-rng.uniform(0, 5) * np.linspace(0, 1, note)) * signal.windows.tukey(note, 0.05)
    return normalised(np.resize(envelope, count) * _harmonics(pitch_hz, rng))


MADE_UP = {make.__name__: make for make in (fan, servo, clatter, tune)}
