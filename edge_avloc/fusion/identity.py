"""Whether a new face is someone already known. Scores are log odds against a stranger."""

import math

import numpy as np

from edge_avloc.fusion.track import Track
from edge_avloc.observations.seen import Sighting
from edge_avloc.rig.geometry import Pose

ROOM_M2 = 20.0  # of floor, over which a stranger may appear
ELSEWHERE = 0.07  # the chance that someone long unseen is not where they were
HEIGHT_SPREAD_M = 0.05
EVEN_BRIGHTNESS, EVEN_HUE = 0.14, 0.22  # the differences at which a stranger is as likely
MONOCHROME = 0.03


def score_face(track: Track, face: Sighting, pose: Pose, t: float) -> float:
    assert track.last_seen_t is not None
    position = pose.to_world(face.position_m)
    offset = position - track.position
    spread_m2 = (track.covariance[0, 0] + track.covariance[1, 1]) / 2 + (0.1 + 0.03 * face.position_m[0] ** 2) ** 2
    here = ROOM_M2 / (2 * math.pi * spread_m2) * math.exp(-0.5 * (offset[:2] @ offset[:2]) / spread_m2)
    elsewhere = ELSEWHERE * min((t - track.last_seen_t) / 3, 1.0) ** 2 + 1e-3
    height = max(1 - 0.5 * (offset[2] / HEIGHT_SPREAD_M) ** 2, -2.5)  # people do stand up
    # Someone who steps out from behind another is still half covered, and nobody can have swapped places so soon.
    look = max(_score_look(track.appearance, face.appearance), -1.5 * (t - track.last_seen_t))
    return math.log((1 - elsewhere) * here + elsewhere) + height + look


def _score_look(known: np.ndarray | None, new: np.ndarray | None) -> float:
    return -1.0 if known is None or new is None else likeness(known, new)


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Log odds that two descriptions are of one person. No one cell decides it: a hand may cover a few."""
    brightness, *hues = np.nanmean(np.minimum(np.abs(first - second), 0.6), axis=0).tolist()
    odds = min(max(25 * (EVEN_BRIGHTNESS - brightness), -2.5), 2.0)
    if np.nanmean(np.abs(second[:, 1:])) > MONOCHROME:
        odds += min(max(30 * (EVEN_HUE - sum(hues) / 2), -4.0), 3.5)
    return odds


def remember_look(track: Track, face: Sighting) -> None:
    """A running mean, since one frame may catch a turned head or a passer-by."""
    if face.appearance is not None:
        known = face.appearance if track.appearance is None else track.appearance
        blend = known + 0.15 * (face.appearance - known)
        track.appearance = np.where(np.isnan(blend), np.fmax(known, face.appearance), blend)
