"""Keeps the list of people: births, ids, updates and deaths."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from edge_avloc.fusion import identity, kalman
from edge_avloc.fusion.clustering import Clustering
from edge_avloc.fusion.speaking import SpeakingModel
from edge_avloc.fusion.talkers import Moment, Talkers
from edge_avloc.fusion.track import Track
from edge_avloc.observations.heard import Heard
from edge_avloc.observations.seen import Expectation, Seen, Sighting
from edge_avloc.rig.geometry import Pose

MAX_TRACKS = 48
POSE_TIMING_S = 0.03  # how far the neck's clock and the sensors' may disagree


class Tracker:
    """Each window: `advance`, then `see` if there was a picture, then `fuse`."""

    def __init__(self, speaking: SpeakingModel | None) -> None:
        self.tracks: list[Track] = []
        self.t = -math.inf
        self._ids, self._scratch = itertools.count(1), np.empty((2, 6))
        self.talkers = Talkers(speaking, self._ids)
        self._points, self._point_noise = np.empty((0, 3)), np.ones(3)

    @property
    def clustering(self) -> Clustering:
        return self.talkers.clustering

    def advance(self, t: float) -> None:
        for track in self.tracks:
            track.advance(max(t - self.t, 0.0))
        self.t, self._points = max(t, self.t), np.empty((0, 3))

    def expectations(self, pose: Pose, turn: int) -> list[Expectation]:
        """Those who are in sight, then those who are missing, each of whom comes first in `turn`."""
        in_sight = [Expectation(pose.to_head(t.position), t.face.key) for t in self.tracks if t.face]
        missing = [
            Expectation(pose.to_head(t.position)) for t in self.tracks if t.is_listed and t.has_range and not t.face
        ]
        first = turn % max(len(missing), 1)
        return in_sight + missing[first:] + missing[:first]

    def lose_sight(self) -> None:
        for track in self.tracks:
            track.face = None

    def see(self, seen: Seen, pose: Pose) -> None:
        unclaimed = {face.key: face for face in seen.faces}
        for track in self.tracks:
            track.face = track.face and unclaimed.pop(track.face.key, None)
        self._adopt(list(unclaimed.values()), pose)
        for track in self.tracks:
            if face := track.face:
                track.last_seen_t, track.last_seen_at = self.t, pose.to_world(face.position_m)
                identity.remember_look(track, face)
                if track.id is None and face.is_sure:
                    track.id = next(self._ids)
        if seen.faces:
            self._points = pose.to_world(np.concatenate([face.points_m for face in seen.faces]))
            self._point_noise = seen.point_noise

    def _adopt(self, faces: list[Sighting], pose: Pose) -> None:
        """Gives each new face to the likeliest person who has none, or to a new one."""
        missing = [track for track in self.tracks if not track.face and (track.id or track.has_range)]
        scores = {(t, f): self._score_face(t, f, pose) for t in missing for f in faces}
        owners: dict[Sighting, Track] = {}
        for (track, face), score in sorted(scores.items(), key=lambda item: -item[1]):
            if score > 0 and face not in owners and track not in owners.values():
                owners[face] = track
        for face in faces:
            position = pose.to_world(face.position_m)
            if face in owners:
                owners[face].reappear(position, self.t)
            else:
                owners[face] = Track(position, self.t)
                self.tracks.append(owners[face])
            owners[face].face = face

    def _score_face(self, track: Track, face: Sighting, pose: Pose) -> float:
        if track.has_range:
            return identity.score_face(track, face, pose, self.t)
        return self.talkers.score_face(track, pose.to_world(face.position_m), pose)

    def fuse(self, heard: Heard | None, pose: Pose, turn_rate: float, robot_audible: bool, end_t: float) -> None:
        """Clusters the window's points and ITDs, decides who speaks, and updates every filter."""
        now = Moment(self.t, end_t, pose, turn_rate, POSE_TIMING_S * turn_rate, robot_audible)
        self.talkers.attribute(self.tracks, self._points, self._point_noise, heard, now)
        for n, track in enumerate(self.clustering.tracks):
            self._update(n, track, now)
        self.talkers.identify(self.tracks, now)

    def _update(self, n: int, track: Track, now: Moment) -> None:
        audio, video, audio_rad, video_rad = self.clustering.streams(n, self.talkers.locates(track, now), now.blur_rad)
        if len(video):
            if len(audio):
                track.weight.observe(audio_rad, video_rad)
            kalman.update(track.state, track.covariance, audio, video, track.weight.value, self._scratch)
        self.talkers.follow(n, audio, len(video) > 0, now)

    def age(self, dt_s: float, pose: Pose, sees: Callable[[np.ndarray], bool] | None) -> None:
        """`sees` tells whether a point of the head frame is in view. It is None while the camera is blind."""
        for track in self.tracks:
            in_view = (bool(track.face) or sees(pose.to_head(track.position))) if sees else None
            track.age(self.t, dt_s, in_view)
        self.tracks = [track for track in self.tracks if not track.is_forgotten(self.t)]
        if len(self.tracks) > MAX_TRACKS:
            self.tracks.remove(min(self.tracks, key=lambda track: track.noticed_t))
