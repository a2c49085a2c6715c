"""What microphones in free air hear of a scene: each voice at its true delay, the room's echo, and noise."""

import functools

import numpy as np

from edge_avloc.demo.scene import VOICE_RATE_HZ, Scene, Turn, voice

SOUND_MPS = 343.0
OVERSAMPLING = 8  # so that linear interpolation gives exact delays
PATH_STEP_S = 0.04
REVERBERATION_S = 0.35  # to fall by 60 dB
ECHO_EQUALS_VOICE_M = 3.0
VOICE_RMS_AT_1_M, NOISE_RMS = 0.08, 0.002


class Microphones:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._heard = functools.lru_cache(maxsize=4)(self._hear)

    def samples(self, first: int, count: int) -> np.ndarray:
        """float32, with a column for each microphone."""
        rate_hz = self._scene.rate_hz
        mix = np.random.default_rng(first).normal(0, NOISE_RMS, (count, len(self._scene.microphones_m)))
        for turn in self._scene.turns(first / rate_hz - REVERBERATION_S, (first + count) / rate_hz):
            offset = round(turn.start_t * rate_hz) - first
            part = self._heard(turn)[max(0, -offset) : count - offset]
            mix[max(0, offset) :][: len(part)] += part
        return mix.astype(np.float32)

    def _hear(self, turn: Turn) -> np.ndarray:
        scene, rng = self._scene, np.random.default_rng(turn.line)
        times_s = np.arange(round((turn.end_t - turn.start_t + REVERBERATION_S) * scene.rate_hz)) / scene.rate_hz
        steps_s = np.arange(0, times_s[-1] + PATH_STEP_S, PATH_STEP_S)
        path_m = np.array([scene.position_m(turn.person, turn.start_t + step_s) for step_s in steps_s])
        dry = _oversampled(voice(turn.line), top_hz=scene.rate_hz / 2)
        dry_times_s = np.arange(len(dry)) / (VOICE_RATE_HZ * OVERSAMPLING)
        echo_times_s = times_s[times_s < REVERBERATION_S]
        decay = 10 ** (-3 * echo_times_s / REVERBERATION_S) * (echo_times_s > 0.004)
        channels = []
        for microphone_m in scene.microphones_m:
            distance_m = np.interp(times_s, steps_s, np.linalg.norm(path_m - microphone_m, axis=1))
            arriving = np.interp(times_s - distance_m / SOUND_MPS, dry_times_s, dry, left=0, right=0)
            echo = rng.normal(size=len(decay)) * decay / np.linalg.norm(decay) / ECHO_EQUALS_VOICE_M
            channels.append(arriving / distance_m + _convolved(arriving, echo))
        return np.stack(channels, axis=1) * VOICE_RMS_AT_1_M / voice(turn.line).std()


def _oversampled(samples: np.ndarray, top_hz: float) -> np.ndarray:
    length = 1 << len(samples).bit_length()
    spectrum = np.fft.rfft(samples, length) * (np.fft.rfftfreq(length, 1 / VOICE_RATE_HZ) < top_hz)
    return np.fft.irfft(spectrum, length * OVERSAMPLING) * OVERSAMPLING


def _convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    length = 1 << (len(samples) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, length) * np.fft.rfft(response, length))[: len(samples)]
