"""Moves someone who is heard and not seen. Sound gives a direction, and says nothing of range."""

import math

import numpy as np

from edge_avloc.fusion import kalman
from edge_avloc.fusion.directions import VOICE_RANGE_M
from edge_avloc.fusion.track import Track

UP = np.array([0.0, 0.0, 1.0])


def follow(track: Track, audio: np.ndarray, origin: np.ndarray, hears_height: bool) -> None:
    """Updates the filter with its range held. Unchecked, it would find some in noise."""
    outward = track.position - origin
    range_m = max(math.hypot(*outward), 1e-6)
    fixed = [outward / range_m] if hears_height else [UP, np.append(outward[:2], 0) / (math.hypot(*outward[:2]) + 1e-9)]
    onto = np.array(fixed).T @ np.array(fixed)
    held = np.zeros((6, 6))
    held[:3, :3] = held[3:, 3:] = onto
    free = np.eye(6) - held
    track.covariance[:] = free @ track.covariance @ free + held @ track.covariance @ held
    audio[:, :3] -= audio[:, :3] @ onto
    kalman.update(track.state, track.covariance, audio, audio[:0], 1.0, np.empty((2, 6)))
    track.velocity -= onto @ track.velocity
    if not track.has_range:
        track.position[:] = origin + (track.position - origin) * VOICE_RANGE_M / range_m


def take_over(track: Track, voice: Track, origin: np.ndarray) -> None:
    """`voice` was this person's all along. They keep their range, and their height if it is known."""
    scale = math.dist(track.position, origin) / math.dist(voice.position, origin)
    x, y, z = origin + scale * (voice.position - origin)
    track.place(np.array([x, y, track.position[2] if track.has_range else z]))
    voice.voice.spoken_s += track.voice.spoken_s
    track.voice = voice.voice
