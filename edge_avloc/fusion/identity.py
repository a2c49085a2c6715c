"""Whether a new face is someone already known. Scores are log odds against a stranger."""

import math

import numpy as np

from edge_avloc.fusion.track import Track
from edge_avloc.observations.seen import Sighting
from edge_avloc.rig.geometry import Pose

# Their place.
ROOM_M2 = 20.0  # of floor, over which a stranger may appear
SPREAD_M, SPREAD_PER_M2 = 0.1, 0.03  # of a first sighting, which grows with the square of the range
ELSEWHERE, ELSEWHERE_S = 0.07, 3.0  # the chance that someone unseen for so long is not where they were
ELSEWHERE_UNSEEN = 0.4  # the same if they vanished in plain view: they turned away, and are still in the room
STILL_HERE = 8.0  # and then so many times likelier than a stranger to be the next face that turns up
LEAST_ELSEWHERE = 1e-3

# Their height.
HEIGHT_SPREAD_M = 0.05
TILT = 0.2  # of a camera that nobody has reported, by which height changes with range
SAME_HEIGHT, OTHER_HEIGHT = 1.0, -2.5  # the most that it counts either way: people do stand up

# Their look. Each part has the difference at which a stranger is as likely, a slope, and limits.
BRIGHTNESS = 0.14, 25.0, (-2.5, 2.0)
HUE = 0.22, 30.0, (-4.0, 3.5)
WORST_CELL = 0.6  # no one cell decides it: a hand may cover a few
MONOCHROME = 0.03
UNKNOWN_LOOK = -1.0
SWAP_PER_S = 1.5  # someone who steps out from behind another is half covered, and nobody swaps places so soon
LOOK_GAIN = 0.15  # one picture may catch a turned head or a passer-by


def score_face(
    track: Track, face: Sighting, pose: Pose, t: float, doubt_rad: float, look: np.ndarray | None = None
) -> float:
    """`doubt_rad` is that of `pose`. `look` is the face's, if more is known of it than this sighting."""
    assert track.last_seen_t is not None
    unseen_s, range_m = t - track.last_seen_t, math.hypot(*face.position_m)
    x, y, z = (pose.to_world(face.position_m) - track.position).tolist()
    spread_m2 = (track.covariance[0, 0] + track.covariance[1, 1]) / 2
    spread_m2 += (SPREAD_M + SPREAD_PER_M2 * range_m**2) ** 2 + (range_m * max(doubt_rad, face.range_doubt)) ** 2
    here = ROOM_M2 / (2 * math.pi * spread_m2) * math.exp(-0.5 * (x * x + y * y) / spread_m2)
    in_the_end, over_stranger = (ELSEWHERE_UNSEEN, STILL_HERE) if track.was_hidden else (ELSEWHERE, 1.0)
    elsewhere = in_the_end * min(unseen_s / ELSEWHERE_S, 1.0) ** 2 + LEAST_ELSEWHERE
    height_m2 = HEIGHT_SPREAD_M**2 + (face.range_doubt * face.position_m[2]) ** 2 + TILT**2 * (x * x + y * y)
    height = max(SAME_HEIGHT - 0.5 * z * z / height_m2, OTHER_HEIGHT)
    likeness = max(_score_look(track.appearance, face.appearance if look is None else look), -SWAP_PER_S * unseen_s)
    return math.log((1 - elsewhere) * here + over_stranger * elsewhere) + height + likeness


def _score_look(known: np.ndarray | None, new: np.ndarray | None) -> float:
    if known is None or new is None:
        return UNKNOWN_LOOK
    brightness, *hues = np.nanmean(np.minimum(np.abs(known - new), WORST_CELL), axis=0).tolist()
    parts = [(brightness, BRIGHTNESS)] + [(sum(hues) / 2, HUE)] * bool(np.nanmean(np.abs(new[:, 1:])) > MONOCHROME)
    return sum(min(max(slope * (even - apart), least), most) for apart, (even, slope, (least, most)) in parts)


def remember_look(track: Track, face: Sighting) -> None:
    if face.appearance is not None:
        known = face.appearance if track.appearance is None else track.appearance
        blend = known + LOOK_GAIN * (face.appearance - known)
        track.appearance = np.where(np.isnan(blend), np.fmax(known, face.appearance), blend)


def angle_between(first: np.ndarray, second: np.ndarray, origin: np.ndarray) -> float:
    """Of two points that are near each other, as seen from `origin`."""
    offsets = (first - origin).tolist(), (second - origin).tolist()
    return math.dist(*([along / math.hypot(*offset) for along in offset] for offset in offsets))
