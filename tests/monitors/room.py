"""Real voices at made-up places, as microphones hear them and as vision would report their faces."""

import functools
from dataclasses import dataclass

import numpy as np

from edge_avloc.demo.scene import voice
from edge_avloc.hearing.ears import Ears
from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.observations.seen import Seen, Sighting
from edge_avloc.rig.acoustics import SOUND_MPS
from edge_avloc.rig.settings import Microphones
from edge_avloc.runtime import models
from edge_avloc.windows.window import Sound

RATE_HZ, SAMPLES = 16000, 1920
TURN, PAUSE = 18, 7  # windows
PAIR_M = np.array([[0.0, 0.07, 0.0], [0.0, -0.07, 0.0]])


@dataclass(frozen=True)
class Person:
    azimuth_deg: float
    talks: bool = True
    lips: str | None = "talk"  # or "still", "chew" or "laugh"; None if they are hidden

    @property
    def position_m(self):
        return 1.6 * np.array([np.cos(np.radians(self.azimuth_deg)), np.sin(np.radians(self.azimuth_deg)), 0.0])


def talker(people, window):
    """They take turns, with a pause before each."""
    talkers, (turn, step) = [person for person in people if person.talks], divmod(window, TURN + PAUSE)
    return talkers[turn % len(talkers)] if step >= PAUSE else None


@functools.cache
def _line(number):
    return np.resize(voice(number), TURN * SAMPLES) / voice(number).std()


def heard(positions_m, people, turns, fan_deg=None):
    """(time, microphones): each voice with a dozen echoes, and a little noise."""
    rng, length = np.random.default_rng(0), (TURN + PAUSE) * SAMPLES
    hertz = np.fft.rfftfreq(length, 1 / RATE_HZ).astype(np.float32)

    def arriving(point_m, late_s=0.0):
        delays_s = late_s + (np.linalg.norm(positions_m - point_m, axis=1) - np.linalg.norm(point_m)) / SOUND_MPS
        phases = hertz[:, None] * (-2 * np.pi * delays_s).astype(np.float32)
        return np.cos(phases) + 1j * np.sin(phases)

    echoes = sum(0.15 * arriving(3 * rng.normal(size=3), rng.uniform(0.003, 0.03)) for _ in range(12))

    def played(dry, person):
        return np.fft.irfft(np.fft.rfft(dry)[:, None] * (arriving(person.position_m) + echoes), axis=0)

    parts = []
    for turn in range(turns):
        dry = np.append(np.zeros(PAUSE * SAMPLES), 0.03 * _line(turn % 5))
        parts.append(played(dry, talker(people, turn * (TURN + PAUSE) + PAUSE)))
        if fan_deg is not None:
            parts[-1] += played(rng.normal(0, 0.008, length), Person(fan_deg))
    samples = np.concatenate(parts)
    return samples + rng.normal(0, 3e-4, samples.shape)


def seen(people, window, rng):
    def lips(person):
        moves = {"talk": person is talker(people, window), "still": False, "chew": True, "laugh": window % 37 > 24}
        return rng.normal(0.5, 0.35) if moves[person.lips] else rng.normal(0, 0.13)

    no_points = np.empty((0, 3))
    faces = [
        Sighting(key, person.position_m, no_points, no_points, 0.0, lips=lips(person))
        for key, person in enumerate(people)
        if person.lips
    ]
    return Seen(window * WINDOW_S, tuple(faces), np.ones(3))


class Head:
    """Hearing and its monitor, joined as in the pipeline."""

    def __init__(self, positions_m, channels=(), has_camera=True):
        microphones = Microphones([tuple(each) for each in np.asarray(positions_m).tolist()], list(channels))
        self.monitor = MicrophoneMonitor(microphones, has_camera)
        self._ears = Ears(microphones, *models.find(models.SPEECH)) if has_camera else None
        self.wirings, self.codes = [], []  # after each window

    def play(self, samples, people=(), rate_hz=RATE_HZ):
        rng, size = np.random.default_rng(1), round(rate_hz * WINDOW_S)
        for window in range(len(samples) // size):
            sound = Sound(samples[window * size : (window + 1) * size].astype(np.float32), rate_hz)
            self.wirings.append(wiring := self.monitor.check(sound))
            if self._ears:
                self.monitor.compare(self._ears.listen(sound, [], wiring, False), seen(people, window, rng), False)
            self.codes.append(set(self.monitor.faults))
        return self

    @property
    def ever_raised(self):
        return set().union(*self.codes)
