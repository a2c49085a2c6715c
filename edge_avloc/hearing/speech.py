"""Whether a window holds speech: Silero VAD, or a gate that needs no download."""

import math
from collections import deque
from pathlib import Path

import numpy as np

from edge_avloc.hearing.resampler import RATE_HZ
from edge_avloc.learned import History, Network
from edge_avloc.observations.heard import Speech
from edge_avloc.runtime.inference import open_session

OPENS, CLOSES = 0.5, 0.3


class SpeechGate:
    def __init__(self, model: Path | None) -> None:
        self.detector = Silero(model) if model else Voicing()
        self._is_open = False

    def __call__(self, samples: np.ndarray) -> Speech:
        probabilities = self.detector(samples)
        self._is_open = max(probabilities) > (CLOSES if self._is_open else OPENS)
        return Speech(self._is_open, max(probabilities), probabilities[-1])


class Silero:
    name = "silero"
    CHUNK, CONTEXT = 512, 64
    LEVEL = 0.08  # Silero is deaf to quiet input, so the recent loud parts are brought to this RMS
    RELEASE = 0.97  # of that loudness, a window: 2 dB a second

    def __init__(self, model: Path) -> None:
        self._session = open_session(model)
        self._inputs = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(RATE_HZ)}
        self._waiting = np.zeros(self.CONTEXT, np.float32)
        self._loudness = 0.0

    def __call__(self, samples: np.ndarray) -> list[float]:
        self._loudness = max(self.RELEASE * self._loudness, math.sqrt(samples @ samples / len(samples)), 1e-7)
        waiting, probabilities = np.concatenate([self._waiting, samples * (self.LEVEL / self._loudness)], dtype="f"), []
        while len(waiting) >= self.CONTEXT + self.CHUNK:
            self._inputs["input"] = waiting[None, : self.CONTEXT + self.CHUNK]
            probability, self._inputs["state"] = self._session.run(None, self._inputs)
            probabilities.append(probability.item())
            waiting = waiting[self.CHUNK :]
        self._waiting = waiting
        return probabilities


class Voicing:
    """Speech has a pitch, unlike clatter; glides, unlike notes; and comes in syllables, unlike a hum."""

    name = "voicing"
    CUES = 6
    FRAME, HOP, PADDED = 640, 320, 1024
    BINS = slice(6, 218)  # 90 to 3400 Hz
    PITCH_LAGS = slice(RATE_HZ // 350, RATE_HZ // 70)

    def __init__(self) -> None:
        self.history = History(self.CUES)
        self._network = Network("speech")
        self._taper = np.hanning(self.FRAME)
        self._tail = np.zeros(self.FRAME - self.HOP)
        self._detail = np.zeros((3, self.BINS.stop - self.BINS.start))
        self._levels: deque[float] = deque(maxlen=200)  # 4 s of frames

    def __call__(self, samples: np.ndarray) -> list[float]:
        samples = np.concatenate([self._tail, samples])
        self._tail = samples[-len(self._tail) :]
        frames = np.lib.stride_tricks.sliding_window_view(samples, self.FRAME)[:: self.HOP] * self._taper
        magnitude = np.abs(np.fft.rfft(frames, self.PADDED))[:, self.BINS] + 1e-9
        levels = np.log10((magnitude[:, 14:] ** 2).sum(axis=1))
        self._levels.extend(levels)
        recent = np.array(self._levels)

        # The spectrum without its envelope: harmonics, if there are any.
        envelope = np.array([np.convolve(row, np.hanning(31) / 15, "same") for row in magnitude])
        detail = magnitude / envelope - 1
        detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-9
        low = np.pad(detail[:, :100], ((0, 0), (self.BINS.start, 0)))
        pitch = np.fft.irfft(low, self.PADDED)[:, self.PITCH_LAGS].max(axis=1) * self.PADDED / 10
        earlier, self._detail = np.concatenate([self._detail, detail[:-3]]), detail[-3:]
        held = (detail * earlier).sum(axis=1)

        above_floor, below_peak = levels.max() - recent.min(), recent.max() - levels[-3:].max()
        cues = [pitch.max(), pitch.mean(), held.mean(), np.ptp(recent[-12:]), above_floor, below_peak]
        self.history.add(np.minimum(cues, 3.0))
        return [float(self._network(self.history.inputs))]
