"""Keeps the list of people: births, ids, updates and deaths."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from edge_avloc.fusion import kalman
from edge_avloc.fusion.clustering import Clustering
from edge_avloc.fusion.floor import Floor
from edge_avloc.fusion.sightings import Sightings
from edge_avloc.fusion.speaking import SpeakingModel
from edge_avloc.fusion.talkers import Moment, Talkers
from edge_avloc.fusion.track import Track
from edge_avloc.observations.heard import Heard
from edge_avloc.observations.seen import Expectation, Seen
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose

MAX_TRACKS = 48
HAZY_POSE_RAD = 0.05  # so much doubt in the pose is as bad as the worst picture
NEIGHBOURS_RAD = math.radians(15)
BRISK_MPS = 0.6
NO_POINTS = np.empty((0, 3))


class Tracker:
    """Each window: `advance` and `see` if there is a picture; then `advance`, `fuse` and `age`."""

    def __init__(self, speaking: SpeakingModel | None) -> None:
        self.tracks: list[Track] = []
        self.t = -math.inf
        self._ids, self._scratch = itertools.count(1), np.empty((2, 6))
        self.talkers = Talkers(speaking, self._ids)
        self.floor = Floor(self._ids)
        self.is_directional = True  # whether the sound itself tells where it comes from
        self._sightings = Sightings(self._ids, self._score_voice)
        self._seen: Seen | None = None  # in this window
        self._points, self._haze = NO_POINTS, 0.0

    @property
    def clustering(self) -> Clustering:
        return self.talkers.clustering

    @property
    def array(self) -> MicrophoneArray | None:
        """The microphones that tell directions, if any do."""
        return self.clustering.array if self.is_directional else None

    def advance(self, t: float) -> None:
        """A picture fixes the moment for its whole window, though the sound's is a little later."""
        if t > self.t and not self._seen:
            for track in self.tracks + self._sightings.prospects:
                track.advance(t - self.t)
            self.t = t

    @property
    def is_restless(self) -> bool:
        """Whether someone in sight moves too fast to be left unwatched for a window."""
        return any(track.face and math.hypot(*track.velocity[:2]) > BRISK_MPS for track in self.tracks)

    @property
    def has_neighbours(self) -> bool:
        """Whether two people in sight are so nearly in one direction that their lips must tell them apart."""
        faces = [track.face.position_m for track in self.tracks if track.face]
        azimuths = sorted(math.atan2(y, x) for x, y, _ in faces)
        return any(right + NEIGHBOURS_RAD > left for right, left in itertools.pairwise(azimuths))

    def expectations(self, pose: Pose) -> list[Expectation]:
        return self._sightings.expectations(self.tracks, pose)

    def lose_sight(self) -> None:
        for track in self.tracks + self._sightings.prospects:
            track.face = None

    def see(self, seen: Seen, pose: Pose, doubt_rad: float) -> None:
        self._sightings.take(self.tracks, seen, pose, doubt_rad)
        self._seen, self._haze = seen, min(max(seen.haze, doubt_rad / HAZY_POSE_RAD), 1.0)
        self._points = pose.to_world(np.vstack([NO_POINTS, *(t.face.points_m for t in self.tracks if t.face)]))

    def fuse(self, heard: Heard | None, bearings: list[float], now: Moment) -> None:
        """Clusters the window's points and ITDs, decides who speaks, and updates every filter."""
        points, noise = (self._points, self._seen.point_noise) if self._seen else (NO_POINTS, np.ones(3))
        self.talkers.attribute(self.tracks, points, noise, heard, now)
        self.is_directional = bool(heard.array) if heard else self.is_directional and not bearings
        if not self.is_directional:
            self.floor.attribute(self.tracks, heard, bearings, bool(self._seen), now)
        for n, track in enumerate(self.clustering.tracks):
            self._update(n, track, now)
        self.talkers.identify(self.tracks, now)
        self._seen = None

    def _update(self, n: int, track: Track, now: Moment) -> None:
        if track.face and not self._seen:  # between two pictures, the last one still knows better than the sound
            return
        audio, video, audio_rad, video_rad = self.clustering.streams(n, self.talkers.locates(track, now), now.blur_rad)
        if len(video) and self._seen:
            rows = audio if self.is_directional else self.floor.rows(track, now)
            if len(rows):
                audio_rad = audio_rad if self.is_directional else rows[0, kalman.INNOVATION]
                track.weight.observe(audio_rad, video_rad, self._haze)
            kalman.update(track.state, track.covariance, rows, video, track.weight.value, self._scratch)
        self.talkers.follow(n, audio, len(video) > 0, now)

    def _score_voice(self, voice: Track, position: np.ndarray, pose: Pose) -> float:
        return (self.talkers if self.is_directional else self.floor).score_face(voice, position, pose)

    def age(self, dt_s: float, pose: Pose, sees: Callable[[np.ndarray], bool] | None) -> None:
        """`sees` tells whether a point of the head frame is in view. It is None while the camera is blind."""
        for track in self.tracks:
            in_view = (bool(track.face) or sees(pose.to_head(track.position))) if sees and track.has_range else None
            track.age(self.t, dt_s, in_view)
        self.tracks = [track for track in self.tracks if not track.is_forgotten(self.t)]
        if len(self.tracks) > MAX_TRACKS:
            self.tracks.remove(min(self.tracks, key=lambda track: track.noticed_t))
