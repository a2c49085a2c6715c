"""The sound's side of tracking: who may own it, who has begun to talk, who speaks, and whose voice it is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge_avloc.fusion import unseen
from edge_avloc.fusion.clustering import MAX_SPEAKERS, Clustering
from edge_avloc.fusion.directions import Directions
from edge_avloc.fusion.speaking import Setting, SpeakingModel
from edge_avloc.fusion.track import Track
from edge_avloc.observations.heard import Heard, Itds
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose

MAX_BLUR_RAD = 0.04  # a head that turns faster smears the sound too much to locate it
VOICE_CONFIRMED = 0.7  # the probability of speech that makes a sound a person
DEAF = MicrophoneArray(np.array([[0.0, 0.1, 0.0], [0.0, -0.1, 0.0]]), False)  # shapes the mixture if there is no sound


@dataclass(frozen=True)
class Moment:
    """The robot while one window's sound arrived."""

    t: float  # of the tracks' states
    end_t: float
    pose: Pose
    turn_rate: float  # radians a second
    blur_rad: float  # the doubt in `pose`
    robot_audible: bool


class Talkers:
    """Each window: `attribute`, then `follow` for each of `clustering.tracks`, then `identify`."""

    def __init__(self, speaking: SpeakingModel | None, ids: Iterator[int]) -> None:
        self.clustering = Clustering(DEAF)
        self._directions: Directions | None = None
        self._speaking, self._ids = speaking, ids

    def attribute(
        self, tracks: list[Track], points: np.ndarray, point_noise: np.ndarray, heard: Heard | None, now: Moment
    ) -> None:
        """Clusters the window's points and ITDs, and decides who speaks. A new talker is added to `tracks`."""
        heard = heard if heard and heard.array else None
        if heard and heard.array and heard.array is not self.clustering.array:
            self.clustering, self._directions = Clustering(heard.array), Directions(heard.array)
            for track in tracks:
                track.voice.itd_offset_s = 0.0
        clustering, directions = self.clustering, self._directions
        itds = heard.itds if heard else Itds.zeros(0, len(clustering.array.pairs))
        itds = itds._replace(variance_s2=itds.variance_s2 + (now.blur_rad * clustering.array.longest_itd_s) ** 2)
        echo = directions.echo_density(itds) if directions else np.empty(0)
        if heard and heard.robot_cells is not None:  # outliers for sure; dropping them would leave their echo alone
            echo[heard.robot_cells] = 1e4
        clustering.observe(points, point_noise, itds, echo, now.pose)
        clustering.fit(self._candidates(tracks, now.pose))
        if heard and directions:
            self._add_new_talker(tracks, directions, now)
            self._decide_who_speaks(heard, directions, now)
        for track in tracks:
            if not heard or track not in clustering.tracks:
                track.voice.decide(0.0, now.end_t)

    def locates(self, track: Track, now: Moment) -> bool:
        """Whether this window's sound says where they are."""
        sounding = track.voice.sounded_t == now.end_t and (track.voice.speaking or track.id is None)
        return sounding and now.blur_rad < MAX_BLUR_RAD

    def follow(self, n: int, audio: np.ndarray, was_seen: bool, now: Moment) -> None:
        """Takes track `n`'s audio rows. Unless it `was_seen`, and so is updated already, they alone move it."""
        clustering = self.clustering
        track = clustering.tracks[n]
        if len(audio) and not was_seen:
            unseen.follow(track, audio, now.pose.origin, clustering.array.dimensions == 3)
        offset_s = clustering.itd_offset_s(n) if len(audio) else track.voice.itd_offset_s
        track.voice.itd_offset_s = offset_s * math.exp(-now.blur_rad / MAX_BLUR_RAD / 3)  # they belong to one direction

    def identify(self, tracks: list[Track], now: Moment) -> None:
        """A sound that proves to be speech is someone known who has moved, or else someone new."""
        unnamed = [track for track in tracks if track.id is None and not track.has_range]
        for voice in [track for track in unnamed if track.voice.speaking and track.voice.probability > VOICE_CONFIRMED]:
            silent = [track for track in tracks if track.id and not track.face and not track.voice.speaking]
            known = max(silent, key=lambda track: self._score_voice(track, voice, now.pose), default=None)
            if known and self._score_voice(known, voice, now.pose) > 0:
                unseen.take_over(known, voice, now.pose.origin)
                tracks.remove(voice)
            else:
                voice.id = next(self._ids)

    def score_face(self, voice: Track, position: np.ndarray, pose: Pose) -> float:
        """Log odds that a new face at `position` in the world is that of someone who was only ever heard."""
        return 1 - self._resolutions_apart(voice.position, position, pose) / 1.5 if self._directions else -1.0

    def _score_voice(self, track: Track, voice: Track, pose: Pose) -> float:
        """Someone who walked out, or vanished in plain view, may be some way from where they were."""
        reach = 2.5 if track.has_range and (track.walked_out or not track.is_listed) else 1.4
        return 1 - self._resolutions_apart(track.position, voice.position, pose) / reach

    def _resolutions_apart(self, first: np.ndarray, second: np.ndarray, pose: Pose) -> float:
        assert self._directions
        itds_s = self.clustering.array.itds_s(pose.to_head(np.array([first, second])))
        return float(np.abs(itds_s[0] - itds_s[1]).max() / self._directions.resolution_s)

    def _add_new_talker(self, tracks: list[Track], directions: Directions, now: Moment) -> None:
        clustering = self.clustering
        newcomer = directions.new_talker(clustering.itds, clustering.itd_density, now.pose.yaw, clustering.itd_means_s)
        if newcomer and len(clustering.tracks) < MAX_SPEAKERS:
            track = Track(now.pose.to_world(newcomer.position_m), now.t)
            track.voice.itd_offset_s = newcomer.itd_offset_s
            tracks.append(track)
            clustering.fit([*clustering.tracks, track])

    def _decide_who_speaks(self, heard: Heard, directions: Directions, now: Moment) -> None:
        assert self._speaking
        setting = Setting(now.robot_audible, now.turn_rate, all_round=self.clustering.array.dimensions > 1)
        means_s, voices = self.clustering.itd_means_s, [track.voice for track in self.clustering.tracks]
        likeness = np.exp(-0.5 * (np.abs(means_s[:, None] - means_s).max(axis=2) / directions.resolution_s) ** 2)
        self._speaking.update(voices, *self.clustering.evidence(), likeness, heard.speech, setting, now.end_t)

    def _candidates(self, tracks: list[Track], pose: Pose) -> list[Track]:
        """Who may own observations. A bare voice yields to anyone better known in the same direction."""
        chosen = [track for track in tracks if track.face or (track.has_range and track.is_listed)]
        voices = [track for track in tracks if not track.has_range]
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
