"""Keeps the list of people: births, ids, updates and deaths."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from edge_avloc.fusion import identity, kalman
from edge_avloc.fusion.clustering import MAX_SPEAKERS, Clustering
from edge_avloc.fusion.directions import Directions
from edge_avloc.fusion.speaking import Setting, SpeakingModel
from edge_avloc.fusion.track import Track
from edge_avloc.observations.heard import Heard, Itds
from edge_avloc.observations.seen import Expectation, Seen, Sighting
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose

MAX_TRACKS = 48
POSE_TIMING_S = 0.03  # how far the neck's clock and the sensors' may disagree
MAX_BLUR_RAD = 0.04  # a head that turns faster smears the sound too much to locate it
VOICE_CONFIRMED = 0.7  # the probability of speech that makes a sound a person
DEAF = MicrophoneArray(np.array([[0.0, 0.1, 0.0], [0.0, -0.1, 0.0]]), False)  # shapes the mixture if there is no sound


class Tracker:
    """Each window: `advance`, then `see` if there was a picture, then `fuse`."""

    def __init__(self, speaking: SpeakingModel | None) -> None:
        self.tracks: list[Track] = []
        self.t = -math.inf
        self.clustering = Clustering(DEAF)
        self._directions: Directions | None = None
        self._speaking, self._ids, self._scratch = speaking, itertools.count(1), np.empty((2, 6))
        self._points, self._point_noise = np.empty((0, 3)), np.ones(3)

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
        scores = {(t, f): identity.score_face(t, f, pose, self.t, self._directions) for t in missing for f in faces}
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

    def fuse(self, heard: Heard | None, pose: Pose, turn_rate: float, robot_audible: bool, end_t: float) -> None:
        """Clusters the window's points and ITDs, decides who speaks, and updates every filter."""
        heard = heard if heard and heard.array else None
        if heard and heard.array and heard.array is not self.clustering.array:
            self.clustering, self._directions = Clustering(heard.array), Directions(heard.array)
            for track in self.tracks:
                track.itd_offset_s = 0.0
        clustering, directions, blur_rad = self.clustering, self._directions, POSE_TIMING_S * turn_rate
        itds = heard.itds if heard else Itds.zeros(0, len(clustering.array.pairs))
        itds = itds._replace(variance_s2=itds.variance_s2 + (blur_rad * clustering.array.longest_itd_s) ** 2)
        echo = directions.echo_density(itds) if directions else np.empty(0)
        if heard and heard.robot_cells is not None:  # outliers for sure; dropping them would leave their echo alone
            echo[heard.robot_cells] = 1e4
        clustering.observe(self._points, self._point_noise, itds, echo, pose)
        clustering.fit(self._candidates(pose))
        if heard and directions:
            self._add_new_talker(directions, pose)
            setting = Setting(robot_audible, turn_rate, all_round=clustering.array.dimensions > 1)
            self._decide_who_speaks(heard, directions, setting, end_t)
        for track in self.tracks:
            if not heard or track not in clustering.tracks:
                track.voice.decide(0.0, end_t)
        for n, track in enumerate(clustering.tracks):
            self._update(n, track, pose, blur_rad, end_t)
        if directions:
            self._confirm_voices(pose, directions)

    def _add_new_talker(self, directions: Directions, pose: Pose) -> None:
        clustering = self.clustering
        newcomer = directions.new_talker(clustering.itds, clustering.itd_density, pose.yaw, clustering.itd_means_s)
        if newcomer and len(clustering.tracks) < MAX_SPEAKERS:
            track = Track(pose.to_world(newcomer.position_m), self.t)
            track.itd_offset_s = newcomer.itd_offset_s
            self.tracks.append(track)
            clustering.fit([*clustering.tracks, track])

    def _decide_who_speaks(self, heard: Heard, directions: Directions, setting: Setting, end_t: float) -> None:
        assert self._speaking
        means_s, voices = self.clustering.itd_means_s, [track.voice for track in self.clustering.tracks]
        likeness = np.exp(-0.5 * (np.abs(means_s[:, None] - means_s).max(axis=2) / directions.resolution_s) ** 2)
        self._speaking.update(voices, *self.clustering.evidence(), likeness, heard.speech, setting, end_t)

    def _candidates(self, pose: Pose) -> list[Track]:
        """Who may own observations. A bare voice yields to anyone better known in the same direction."""
        chosen = [track for track in self.tracks if track.face or (track.has_range and track.is_listed)]
        voices = [track for track in self.tracks if not track.has_range]
        voices.sort(key=lambda track: -track.voice.spoken_s)
        if voices and self._directions:
            everyone = chosen + voices
            itds_s = self.clustering.array.itds_s(pose.to_head(np.array([track.position for track in everyone])))
            near = (np.abs(itds_s[:, None] - itds_s).max(axis=2) < 0.8 * self._directions.resolution_s).tolist()
            rows = list(range(len(chosen)))
            for row in range(len(chosen), len(everyone)):
                if not any(near[row][other] for other in rows):
                    rows.append(row)
            chosen = [everyone[row] for row in rows]
        return sorted(chosen, key=lambda track: not track.face)[:MAX_SPEAKERS]

    def _update(self, n: int, track: Track, pose: Pose, blur_rad: float, end_t: float) -> None:
        clustering = self.clustering
        sounding = track.voice.sounded_t == end_t and (track.voice.speaking or track.id is None)
        sounding = sounding and blur_rad < MAX_BLUR_RAD
        audio, video, audio_rad, video_rad = clustering.streams(n, sounding, blur_rad)
        if len(video):
            if len(audio):
                track.weight.observe(audio_rad, video_rad)
            kalman.update(track.state, track.covariance, audio, video, track.weight.value, self._scratch)
        elif len(audio):
            track.hear_only(audio, pose.origin, clustering.array.dimensions == 3, self._scratch)
        offset_s = clustering.itd_offset_s(n) if len(audio) else track.itd_offset_s
        track.itd_offset_s = offset_s * math.exp(-blur_rad / MAX_BLUR_RAD / 3)  # they belong to one direction

    def _confirm_voices(self, pose: Pose, directions: Directions) -> None:
        """A sound that proves to be speech is someone known who has moved, or else someone new."""
        unnamed = [track for track in self.tracks if track.id is None and not track.has_range]
        for voice in [track for track in unnamed if track.voice.speaking and track.voice.probability > VOICE_CONFIRMED]:
            silent = [track for track in self.tracks if track.id and not track.face and not track.voice.speaking]
            known = max(silent, key=lambda track: identity.score_voice(track, voice, pose, directions), default=None)
            if known and identity.score_voice(known, voice, pose, directions) > 0:
                known.take_over(voice, pose.origin)
                self.tracks.remove(voice)
            else:
                voice.id = next(self._ids)

    def age(self, dt_s: float, pose: Pose, sees: Callable[[np.ndarray], bool] | None) -> None:
        """`sees` tells whether a point of the head frame is in view. It is None while the camera is blind."""
        for track in self.tracks:
            in_view = (bool(track.face) or sees(pose.to_head(track.position))) if sees else None
            track.age(self.t, dt_s, in_view)
        self.tracks = [track for track in self.tracks if not track.is_forgotten(self.t)]
        if len(self.tracks) > MAX_TRACKS:
            self.tracks.remove(min(self.tracks, key=lambda track: track.noticed_t))
