"""Moves someone who is heard and not seen. Sound gives a direction, and says nothing of range."""

import math

import numpy as np

from edge_avloc.fusion import kalman
from edge_avloc.fusion.directions import VOICE_RANGE_M
from edge_avloc.fusion.track import Track
from edge_avloc.rig.geometry import fill_axes, to_bearings
from edge_avloc.runtime.jit import kernel

PACE_STEP = 0.2  # of the running mean, a window
OVERHEAD_M = 1e-3  # a sound from straight above has no azimuth


def follow(track: Track, audio: np.ndarray, origin: np.ndarray, hears_height: bool) -> None:
    """Updates the filter with its range held, and its height unless the array `hears_height`.

    Unchecked, the filter would find some of each in noise.
    """
    range_m = math.dist(track.position, origin) if track.has_range else VOICE_RANGE_M
    leftward_mps = _follow(track.state, track.covariance, audio, origin, range_m, hears_height)
    track.voice.pace_mps += PACE_STEP * track.voice.probability * (leftward_mps - track.voice.pace_mps)


def swap(track: Track, part: Track, origin: np.ndarray) -> None:
    """`part` is a part of this person's sound, and the two change places."""
    before, first, second = track.position.copy(), track.voice, part.voice
    _turn_to(track, part.position, origin)
    _turn_to(part, before, origin)
    first.itd_offset_s, second.itd_offset_s = second.itd_offset_s, first.itd_offset_s
    first.cells, second.cells = second.cells, first.cells


def _turn_to(track: Track, position: np.ndarray, origin: np.ndarray) -> None:
    """They keep their range, and their height if it is known."""
    free = slice(2 if track.has_range else 3)
    own, other, origin = track.position[free], position[free], origin[free]
    own[:] = origin + (other - origin) * math.dist(own, origin) / max(math.dist(other, origin), OVERHEAD_M)


def take_over(track: Track, other: Track, origin: np.ndarray) -> None:
    """`other` was this person's voice all along."""
    _turn_to(track, other.position, origin)
    track.place(track.position)
    if track.voice.is_walking:
        x, y, _ = track.position - origin
        track.velocity[:2] = track.voice.pace_mps * np.array([-y, x]) / math.hypot(x, y)
    other.voice.spoken_s += track.voice.spoken_s
    other.voice.pace_mps, track.voice = track.voice.pace_mps, other.voice


@kernel
def _follow(
    state: np.ndarray, covariance: np.ndarray, audio: np.ndarray, origin: np.ndarray, range_m: float, hears_height: bool
) -> float:
    """Returns the speed leftward round the head."""
    offset, bearing, axes = np.empty((1, 3)), np.empty((1, 3)), np.empty((3, 3))
    for i in range(3):
        offset[0, i] = state[i] - origin[i]
    to_bearings(offset, bearing)
    fill_axes(bearing[0], axes)
    free = np.zeros((6, 6))  # projects onto the axes that the sound can tell
    for axis in range(2 if hears_height else 1):
        for i in range(3):
            for j in range(3):
                free[i, j] += axes[axis, i] * axes[axis, j]
                free[i + 3, j + 3] = free[i, j]
    _decouple(covariance, free)
    for row in audio:
        _project(row[:3], free)
    kalman.update(state, covariance, audio, audio[:0], 1.0, np.empty((2, 6)))
    _project(state[3:], free)
    scale = range_m / math.sqrt((state[0] - origin[0]) ** 2 + (state[1] - origin[1]) ** 2 + (state[2] - origin[2]) ** 2)
    for i in range(3):
        state[i] = origin[i] + scale * (state[i] - origin[i])
    return state[3] * axes[0, 0] + state[4] * axes[0, 1]


@kernel
def _project(vector: np.ndarray, onto: np.ndarray) -> None:
    x, y, z = vector[0], vector[1], vector[2]
    for i in range(3):
        vector[i] = onto[i, 0] * x + onto[i, 1] * y + onto[i, 2] * z


@kernel
def _decouple(covariance: np.ndarray, free: np.ndarray) -> None:
    """Removes the covariance between the free axes and the held ones: P - F P (1 - F) - (1 - F) P F."""
    left, between = np.zeros((6, 6)), np.zeros((6, 6))
    for i in range(6):
        for j in range(6):
            for k in range(6):
                left[i, j] += free[i, k] * covariance[k, j]
    for i in range(6):
        for j in range(6):
            for k in range(6):
                between[i, j] += left[i, k] * ((k == j) - free[k, j])
    for i in range(6):
        for j in range(6):
            covariance[i, j] -= between[i, j] + between[j, i]
