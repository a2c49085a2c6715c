"""A Kalman filter with dynamic stream weights.

Schymura, Isenberg and Kolossa, "Extending linear dynamical systems with dynamic stream weights for audiovisual
speaker localization", 2018. The audio likelihood is raised to λ and the video likelihood to μ = 1 - λ. The poster
solves a block system for both gains. That equals an ordinary update with the variances R/λ and R/μ, and since each R
here is diagonal, it can be done one row at a time with nothing to invert.

The state is position and velocity, (6,), in metres and seconds. A stream is (rows, 5): for each scalar observation
its gradient with respect to position (3), its innovation and its variance.
"""

import math

import numpy as np

from edge_avloc.runtime.jit import kernel

INNOVATION, VARIANCE = 3, 4


@kernel
def predict(state: np.ndarray, covariance: np.ndarray, dt_s: float, noise_m2_s3: np.ndarray, coast_s: float) -> None:
    """White acceleration along each axis. Velocity fades over `coast_s`, since nobody walks straight for long."""
    fade = math.exp(-dt_s / coast_s)
    reach = coast_s * (1 - fade)
    for p in range(3):
        v = p + 3
        state[p] += reach * state[v]
        state[v] *= fade
        for k in range(6):
            covariance[p, k] += reach * covariance[v, k]
            covariance[v, k] *= fade
        for k in range(6):
            covariance[k, p] += reach * covariance[k, v]
            covariance[k, v] *= fade
        covariance[p, p] += noise_m2_s3[p] * dt_s * reach**2 / 3
        covariance[p, v] += noise_m2_s3[p] * reach**2 / 2
        covariance[v, p] = covariance[p, v]
        covariance[v, v] += noise_m2_s3[p] * reach


@kernel
def update(
    state: np.ndarray,
    covariance: np.ndarray,
    audio: np.ndarray,
    video: np.ndarray,
    audio_weight: float,
    scratch: np.ndarray,
) -> None:
    """A stream with no rows leaves the whole weight to the other. `scratch` is (2, 6)."""
    audio_weight = 1.0 if not len(video) else audio_weight if len(audio) else 0.0
    moved, cross = scratch[0], scratch[1]
    moved[:] = 0.0
    for stream, weight in ((audio, audio_weight), (video, 1 - audio_weight)):
        for row in stream:
            innovation, variance = row[INNOVATION], row[VARIANCE]
            for i in range(6):
                cross[i] = covariance[i, 0] * row[0] + covariance[i, 1] * row[1] + covariance[i, 2] * row[2]
            for i in range(3):
                innovation -= row[i] * moved[i]
                variance += weight * row[i] * cross[i]
            for i in range(6):
                moved[i] += weight * cross[i] * innovation / variance
                for j in range(6):
                    covariance[i, j] -= weight * cross[i] * cross[j] / variance
    for i in range(6):
        state[i] += moved[i]
