"""The stream weight λ: the poster's oracle, which needs the truth, and a run-time stand-in fitted to it."""

import math

import numpy as np

# Printed by `python -m bench.stream_weights`.
INTERCEPT, SLOPE = -0.5, 0.7
KEPT = 0.8  # of the running squared innovations, a window
MAX_WEIGHT = 0.98  # range comes from vision alone, so it always keeps a say


def oracle_weight(log_ratio: np.ndarray, prior_mean: float, prior_variance: float) -> np.ndarray:
    """The best λ under a Gaussian prior, given log p(audio | truth) - log p(video | truth), both as angles."""
    return np.clip(prior_mean + prior_variance * log_ratio, 0.0, 1.0)


class StreamWeight:
    """Trusts the stream that has lately surprised the filter less."""

    def __init__(self) -> None:
        self._audio_rad2, self._video_rad2 = math.radians(3) ** 2, math.radians(0.5) ** 2

    def observe(self, audio_rad: float, video_rad: float) -> None:
        """Takes each stream's innovation, as an angle."""
        self._audio_rad2 += (1 - KEPT) * (audio_rad**2 + 1e-8 - self._audio_rad2)
        self._video_rad2 += (1 - KEPT) * (video_rad**2 + 1e-8 - self._video_rad2)

    @property
    def cue(self) -> float:
        return math.log(self._video_rad2 / self._audio_rad2)

    @property
    def value(self) -> float:
        return min(1 / (1 + math.exp(-INTERCEPT - SLOPE * self.cue)), MAX_WEIGHT)
