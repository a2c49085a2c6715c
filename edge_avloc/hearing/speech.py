"""Whether a window holds speech: Silero VAD, or a gate that needs no download."""

import math
from collections import deque
from pathlib import Path

import cv2
import numpy as np

from edge_avloc.hearing.resampler import RATE_HZ
from edge_avloc.hearing.silero import Silero
from edge_avloc.learned import History, Network
from edge_avloc.observations.heard import Speech

OPENS, CLOSES = 0.5, 0.3  # probabilities
LONGEST_GAP = 2  # windows of nothing but steady noise, through which speech may go on
SILENCE = Speech(False, 0.0, 0.0)

# Silero is deaf to quiet input, so the gate has a gain control. These are RMS values, and factors a window.
SPEECH_LEVEL, MOST_NOISE = 0.12, 0.03  # what the recent loud parts are brought to, unless the noise would pass this
ATTACK, RELEASE = 3.0, 0.85  # a bang is too short to count, and a shout is forgotten at 12 dB a second
NOISE_RISE = 1.06
LEAST_RMS = 1e-6


class SpeechGate:
    def __init__(self, model: Path | None) -> None:
        self.detector = Silero(model) if model else Voicing()
        self._is_open, self._steady_windows = False, 0
        self._loud_rms, self._noise_rms = LEAST_RMS, math.inf

    def __call__(self, samples: np.ndarray, is_steady: bool = False, is_robot: bool = False) -> Speech:
        """A room that `is_steady` is not listened to. If the sound `is_robot`'s, it leaves the gain as it was."""
        rms = max(math.sqrt(samples @ samples / len(samples)), LEAST_RMS)
        self._noise_rms = min(NOISE_RISE * self._noise_rms, rms) if self._noise_rms > LEAST_RMS else rms
        loud_rms = max(RELEASE * self._loud_rms, rms)
        if not is_robot:
            self._loud_rms = min(loud_rms, ATTACK * max(self._loud_rms, self._noise_rms))
        self._steady_windows = self._steady_windows + 1 if is_steady else 0
        if rms == LEAST_RMS or self._steady_windows > LONGEST_GAP * self._is_open:
            self._is_open = False
            return SILENCE
        probabilities = self.detector(samples * np.float32(min(SPEECH_LEVEL / loud_rms, MOST_NOISE / self._noise_rms)))
        self._is_open = max(probabilities) > (CLOSES if self._is_open else OPENS)
        return Speech(self._is_open, max(probabilities), probabilities[-1])


class Voicing:
    """Speech has a pitch, unlike clatter; glides, unlike notes; and comes in syllables, unlike a hum."""

    name = "voicing"
    CUES = ("clearest pitch", "mean pitch", "harmonics held", "swing in level", "over the floor", "under the peak")
    FRAME, HOP, PADDED = 640, 320, 1024
    BINS = slice(6, 218)  # 90 to 3400 Hz
    LEVEL_BINS, PITCH_BINS = slice(14, None), slice(100)  # of those: over 300 Hz, and under 1.6 kHz
    ENVELOPE = np.hanning(31)[None] / 15  # as wide as two harmonics of a high voice
    MOST = 3.0  # for any cue. Levels are in bels.
    PITCH_LAGS = slice(RATE_HZ // 350, RATE_HZ // 70)

    def __init__(self) -> None:
        self.history = History(len(self.CUES))
        self._network = Network("voicing")
        self._taper = np.hanning(self.FRAME)
        self._tail = np.zeros(self.FRAME - self.HOP)
        self._detail = np.zeros((3, self.BINS.stop - self.BINS.start))
        self._levels: deque[float] = deque(maxlen=200)  # 4 s of frames

    def __call__(self, samples: np.ndarray) -> list[float]:
        samples = np.concatenate([self._tail, samples])
        self._tail = samples[-len(self._tail) :]
        frames = np.lib.stride_tricks.sliding_window_view(samples, self.FRAME)[:: self.HOP] * self._taper
        magnitude = np.abs(np.fft.rfft(frames, self.PADDED))[:, self.BINS] + 1e-9
        levels = np.log10((magnitude[:, self.LEVEL_BINS] ** 2).sum(axis=1))
        self._levels.extend(levels)
        recent = np.array(self._levels)

        # The spectrum without its envelope: harmonics, if there are any.
        envelope = cv2.filter2D(magnitude, -1, self.ENVELOPE) + 1e-9
        detail = magnitude / envelope - 1
        detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-9
        low = np.pad(detail[:, self.PITCH_BINS], ((0, 0), (self.BINS.start, 0)))
        pitch = np.fft.irfft(low, self.PADDED)[:, self.PITCH_LAGS].max(axis=1) * self.PADDED / 10
        earlier, self._detail = np.concatenate([self._detail, detail[:-3]]), detail[-3:]
        held = (detail * earlier).sum(axis=1)

        above_floor, below_peak = levels.max() - recent.min(), recent.max() - levels[-3:].max()
        cues = [pitch.max(), pitch.mean(), held.mean(), np.ptp(recent[-12:]), above_floor, below_peak]
        self.history.add(np.minimum(cues, self.MOST))
        return self._network(self.history.inputs[None]).tolist()
