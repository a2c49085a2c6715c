"""Tracks as the robot is told of them: predicted to the end of the window, in the head frame."""

import numpy as np

from edge_avloc.fusion.track import Track
from edge_avloc.messages import HeadPose, Person
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose, angles_deg
from edge_avloc.runtime.jit import kernel

# Errors that last from frame to frame, which the filter cannot know of.
CENTRE_BIAS_M, TURNED_BIAS_M = 0.005, 0.022  # where on a face its centre is: from the front, and from the side
HEARING_BIAS = 0.015  # of the range, for anyone not seen
STEPS = np.array([[1e4], [1e3], [1e8], [1e8], [1e8]])  # to a unit, in a message: of position, velocity and covariance


def describe(track: Track, ahead_s: float, pose: Pose, array: MicrophoneArray | None) -> Person:
    assert track.id is not None
    rows = np.empty((5, 3))
    centre_bias_m = TURNED_BIAS_M if track.face and track.face.facing is False else CENTRE_BIAS_M
    biases = track.range_doubt, centre_bias_m, 0.0 if track.face else HEARING_BIAS
    _in_head_frame(*track.predicted(ahead_s), pose.rotation, pose.origin, *biases, rows)
    azimuth_deg, elevation_deg = angles_deg(rows[0] if track.has_range or not array else array.likelier(rows[0]))
    position_m = velocity_mps = covariance_m2 = None
    if track.has_range:
        position_m, velocity_mps, x_row, y_row, z_row = map(tuple, (np.rint(rows * STEPS) / STEPS).tolist())
        covariance_m2 = x_row, y_row, z_row
    voice = track.voice
    return Person(
        id=track.id,
        state="seen" if track.face else "heard" if voice.speaking else "predicted",
        position_m=position_m,
        velocity_mps=velocity_mps,
        covariance_m2=covariance_m2,
        azimuth_deg=_azimuth(azimuth_deg),
        elevation_deg=round(elevation_deg, 2) if _has_elevation(track, array) else None,
        speaking=voice.speaking,
        speaking_probability=round(voice.probability, 3),
        first_t=round(track.first_t, 3),
        last_seen_t=track.last_seen_t and round(track.last_seen_t, 3),
        last_spoke_t=voice.spoke_t,
        facing=track.face.facing if track.face else None,
    )


@kernel
def _in_head_frame(
    state: np.ndarray,
    covariance: np.ndarray,
    rotation: np.ndarray,
    origin: np.ndarray,
    range_doubt: float,
    centre_bias_m: float,
    bearing_doubt: float,
    rows: np.ndarray,
) -> None:
    """Fills `rows` with the position, the velocity, and the position's covariance with the lasting errors added."""
    rows[:], range_m2 = 0.0, 0.0
    for i in range(3):
        range_m2 += (state[i] - origin[i]) ** 2
        for a in range(3):
            rows[0, a] += (state[i] - origin[i]) * rotation[i, a]
            rows[1, a] += state[3 + i] * rotation[i, a]
    for a in range(3):
        for b in range(a + 1):
            spread = range_doubt**2 * rows[0, a] * rows[0, b]
            spread += (a == b) * (centre_bias_m**2 + bearing_doubt**2 * range_m2)
            for i in range(3):
                for j in range(3):
                    spread += rotation[i, a] * covariance[i, j] * rotation[j, b]
            rows[2 + a, b] = rows[2 + b, a] = spread


def look_at(
    track: Track, ahead_s: float, pose: Pose, on_base: np.ndarray, array: MicrophoneArray | None, head: HeadPose | None
) -> HeadPose:
    """A pose on the base and not a turn from the present one, so it stays right however late it is read."""
    yaw_deg, pitch_deg = angles_deg(on_base @ pose.to_head(track.predicted(ahead_s)[0][:3]))
    if not _has_elevation(track, array):  # so leave the neck's alone
        pitch_deg = head.pitch_deg if head else 0.0
    return HeadPose(_azimuth(yaw_deg), round(pitch_deg, 2))


def nearest(tracks: list[Track], origin: np.ndarray, count: int) -> list[Track]:
    """Those who are seen or speaking come before those who are only remembered."""
    ranked = sorted(
        tracks, key=lambda t: (not (t.face or t.voice.speaking), float(np.linalg.norm(t.position - origin)))
    )
    return ranked[:count]


def _has_elevation(track: Track, array: MicrophoneArray | None) -> bool:
    return track.has_range or bool(array and array.dimensions == 3)


def _azimuth(degrees: float) -> float:
    return 180.0 if round(degrees, 2) == -180 else round(degrees, 2)
