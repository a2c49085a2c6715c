"""The stream weight λ: the poster's oracle, which needs the truth, and a run-time stand-in fitted to it."""

import math

import numpy as np

# Printed by `python -m bench.stream_weights`.
INTERCEPT, SLOPE, HAZE_SLOPE = 3.14, 2.41, -0.11
KEPT = 0.9  # of the running errors, a window
MAX_WEIGHT = 0.999  # range comes from vision alone, so it always keeps a say
USUAL_AUDIO_RAD, USUAL_VIDEO_RAD = math.radians(3), math.radians(0.3)
FLOOR_RAD = 1e-4


def oracle_weight(log_ratio: np.ndarray, prior_mean: float, prior_variance: float) -> np.ndarray:
    """The best λ under a Gaussian prior, given log p(audio | truth) - log p(video | truth), both as angles."""
    return np.clip(prior_mean + prior_variance * log_ratio, 0.0, 1.0)


class StreamWeight:
    """Turns to sound when the picture jitters by more than the sound errs. Haze, from smear, darkness or doubt
    about the pose, counts as much as the fit finds: next to nothing, since a head that turns spoils the sound too.

    Video is judged by how its innovation changes, not by its size. A filter that lags behind a walker, or has followed
    a wrong sound, has a large but steady one, and needs the picture most.
    """

    def __init__(self) -> None:
        self._audio_rad, self._jitter_rad, self._last_video_rad = USUAL_AUDIO_RAD, USUAL_VIDEO_RAD, 0.0
        self.haze = 0.0

    def observe(self, audio_rad: float, video_rad: float, haze: float = 0.0) -> None:
        """Takes each stream's innovation, as an angle. The video's keeps its sign."""
        jitter_rad, self._last_video_rad = abs(video_rad - self._last_video_rad) / math.sqrt(2), video_rad
        self._audio_rad += (1 - KEPT) * (abs(audio_rad) + FLOOR_RAD - self._audio_rad)
        self.haze = haze
        self._jitter_rad += (1 - KEPT) * (jitter_rad + FLOOR_RAD - self._jitter_rad)

    @property
    def cue(self) -> float:
        return math.log(self._jitter_rad / self._audio_rad)

    @property
    def value(self) -> float:
        return min(1 / (1 + math.exp(-INTERCEPT - SLOPE * self.cue - HAZE_SLOPE * self.haze)), MAX_WEIGHT)
