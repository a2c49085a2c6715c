"""The sound's side of tracking: who may own it, who has begun to talk, who speaks, and whose voice it is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge_avloc.fusion import kalman, unseen
from edge_avloc.fusion.clustering import MAX_SPEAKERS, Clustering
from edge_avloc.fusion.directions import Directions
from edge_avloc.fusion.speaking import STILL, SpeakingModel, Voice, weigh
from edge_avloc.fusion.track import Track
from edge_avloc.messages import WINDOW_S
from edge_avloc.observations.heard import LAG_S, Heard
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose
from edge_avloc.runtime.jit import kernel

MAX_BLUR_RAD = 0.04  # a head that turns faster smears the sound too much to locate it
MAX_JUMP_TURN_RATE = 0.3  # radians a second: a snap seems this slow at first, when its motor is already loud
MOTOR_LEAD_S = 0.3  # how long a motor can be heard before its turn is known: too short to move someone once seen
OFFSETS_LAST_RAD = 0.5  # of the head's turning, since they belong to one direction
NO_DENSITY = np.empty(0)

# A sound becomes a person once its probability of speech, less the doubt each window, adds up to enough.
DOUBT = 0.55
CONVINCED, CONVINCED_IN_OVERLAP = 0.15, 0.8  # while another talks it may be their echo, and there is no hurry

# How far apart two directions may be, in the array's resolutions.
SAME = 0.8  # and be impossible to tell apart
SAME_SOURCE = 1.9  # and be one sound, heard through a room and a casing
SAME_PERSON, SAME_FACE = 1.2, 1.5  # and be one person, who was given two ids, or who is now seen
STRAYED = 2.5  # likewise for someone who walked out, or vanished in plain view
STEEPER = 0.33  # in the squared sine of elevation: no part of a voice, but a motor in the head, whatever its azimuth
LOUDEST_ECHO = 3.0  # in cells, over the direct sound's: any more is a motor, which goes on when the voice has stopped
LOUDER = 1.3  # a part with so many times its owner's cells is the better place for them
MAX_SOUNDS, SOUND_WORTH = 4, 20.0  # that are nobody as yet; and in cells, what seeming to be speech adds to one's claim
WALKS_ON_S = 3.0  # someone who falls silent while walking may be as far away as this takes them
MERGED_S = 2.0  # a voice that stays in the same direction as someone better known is that person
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

    def may_jump(self, track: Track, voice: Voice) -> bool:
        """Whether `track` may be moved at once to where `voice` is heard."""
        may_be_motor = self.turn_rate > MAX_JUMP_TURN_RATE or (track.has_range and voice.unbroken_s < MOTOR_LEAD_S)
        return self.blur_rad < MAX_BLUR_RAD and not may_be_motor


class Talkers:
    """Each window: `attribute`, then `follow` for each of `clustering.tracks`, then `identify`."""

    def __init__(self, speaking: SpeakingModel | None, ids: Iterator[int]) -> None:
        self.clustering = Clustering(DEAF)
        self.speakers: list[Track] = []  # those of `clustering.tracks` who are no mere part of another's sound
        self._directions: Directions | None = None
        self._speaking, self._ids = speaking, ids

    def attribute(
        self, tracks: list[Track], points: np.ndarray, point_noise: np.ndarray, heard: Heard | None, now: Moment
    ) -> None:
        """Clusters the window's points and ITDs, and decides who speaks. A new talker is added to `tracks`."""
        if heard and heard.array and heard.array is not self.clustering.array:
            self.clustering, self._directions = Clustering(heard.array), Directions(heard.array)
            for track in tracks:
                track.voice.itd_offset_s = 0.0
        heard = heard if heard and heard.array and not heard.is_skipped else None
        clustering, directions = self.clustering, self._directions
        itds = heard.itds if heard else clustering.no_itds
        has_cells = len(itds.band) > 0
        if has_cells and now.blur_rad:
            itds = itds._replace(variance_s2=itds.variance_s2 + (now.blur_rad * clustering.array.longest_itd_s) ** 2)
        echo = directions.echo_density(itds) if directions and has_cells else NO_DENSITY
        clustering.observe(points, point_noise, itds, echo, now.pose)
        clustering.fit(self._candidates(tracks))
        if directions and has_cells:
            self._add_new_talker(tracks, directions, now)
        self.speakers = []
        if heard and directions and clustering.tracks:
            self._decide_who_speaks(heard, directions, now)
        for track in tracks:
            if track not in self.speakers:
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
            older_s = now.t - (now.end_t - LAG_S)  # than the track's state, which may be a picture's
            audio[:, kalman.INNOVATION] += older_s * (audio[:, :3] @ track.velocity)
            unseen.follow(track, audio, now.pose.origin, clustering.array.dimensions == 3)
        elif was_seen:
            track.voice.pace_mps = 0.0
        if len(audio):
            track.voice.itd_offset_s = clustering.itd_offset_s(n)
        if now.turn_rate:
            track.voice.itd_offset_s = track.voice.itd_offset_s * math.exp(-now.turn_rate * WINDOW_S / OFFSETS_LAST_RAD)

    def identify(self, tracks: list[Track], now: Moment) -> None:
        """A sound that proves to be speech is someone known who has moved, or else someone new."""
        for track in [track for track in tracks if not track.has_range]:
            voice = track.voice
            if voice.shadowed_s > MERGED_S:
                tracks.remove(track)
            elif track.id is None:
                voice.conviction = max(voice.conviction + voice.probability - DOUBT, 0.0)
                if voice.speaking and voice.conviction > CONVINCED and now.blur_rad < MAX_BLUR_RAD:
                    self._name(track, tracks, now)

    def score_face(self, voice: Track, position: np.ndarray, pose: Pose) -> float:
        """Log odds that a new face at `position` in the world is that of someone who was only ever heard."""
        if not self._directions:
            return -1.0
        return 1 - self._apart_in_azimuth([voice.position, position], pose)[0, 1] / SAME_FACE

    def _name(self, new: Track, tracks: list[Track], now: Moment) -> None:
        silent = [track for track in tracks if track.id and not track.face and not track.voice.speaking]
        apart = self._apart_in_azimuth([track.position for track in (new, *silent)], now.pose)[0, 1:].tolist()
        reached = {track: each / self._reach(track, now) for track, each in zip(silent, apart)}
        nearest = min(reached, key=reached.__getitem__, default=None)
        if nearest and reached[nearest] < 1:
            if now.may_jump(nearest, new.voice):
                unseen.take_over(nearest, new, now.pose.origin)
                tracks.remove(new)
        elif new.voice.conviction > CONVINCED_IN_OVERLAP or not any(t.id and t.voice.speaking for t in tracks):
            new.id = next(self._ids)

    def _reach(self, track: Track, now: Moment) -> float:
        """How many resolutions from their track a voice may be, and be theirs."""
        assert self._directions
        voice, is_astray = track.voice, track.has_range and (track.walked_out or not track.is_listed)
        silent_s = min(now.end_t - (voice.spoke_t or now.end_t) + 2 * WINDOW_S, WALKS_ON_S)
        walked_rad = voice.is_walking * abs(voice.pace_mps) * silent_s / math.dist(track.position, now.pose.origin)
        walked = walked_rad * self.clustering.array.longest_itd_s / self._directions.resolution_s
        return (STRAYED if is_astray else SAME_SOURCE) + walked

    def _apart_in_azimuth(self, positions: list[np.ndarray], pose: Pose) -> np.ndarray:
        """Between each two, in resolutions. Height is poorly heard, and people are not stacked."""
        assert self._directions
        level = np.array(positions)
        level[:, 2] = pose.origin[2]
        return _distances(self.clustering.array.itds_s(pose.to_head(level)), self._directions.resolution_s)

    def _candidates(self, tracks: list[Track]) -> list[Track]:
        """Who may own observations, the better known first."""
        people = [track for track in tracks if track.face or (track.has_range and track.is_listed)]
        voices = [track for track in tracks if not track.has_range]
        people.sort(key=lambda track: not track.face)
        voices.sort(key=lambda track: track.id or math.inf)
        return (people + voices)[: MAX_SPEAKERS - 1]

    def _add_new_talker(self, tracks: list[Track], directions: Directions, now: Moment) -> None:
        clustering = self.clustering
        newcomer = directions.new_talker(clustering.itds, clustering.itd_density, now.pose.yaw, clustering.itd_means_s)
        if not newcomer:
            return
        sounds = [track for track in clustering.tracks if not (track.id or track.has_range)]
        if len(sounds) >= MAX_SOUNDS:
            tracks.remove(min(sounds, key=lambda track: track.voice.cells + SOUND_WORTH * track.voice.probability))
        tracks.append(Track(now.pose.to_world(newcomer.position_m), now.t))
        tracks[-1].voice.itd_offset_s = newcomer.itd_offset_s
        clustering.fit(self._candidates(tracks))

    def _decide_who_speaks(self, heard: Heard, directions: Directions, now: Moment) -> None:
        assert self._speaking
        clustering, mixture, itds = self.clustering, self.clustering.mixture, heard.itds
        tracks, means_s = clustering.tracks, clustering.itd_means_s
        apart = _distances(means_s, directions.resolution_s)
        steepness = _steepness(means_s, directions.level_itds_s) * clustering.array.is_level
        owners = self._owners(apart, steepness.tolist(), now)
        rows = [n for n, owner in enumerate(owners) if owner == n]
        self.speakers = [tracks[n] for n in rows]
        cells, parts = (itds.reliability, itds.band, itds.frame), (mixture.itd_share, mixture.itd_scale, steepness)
        evidence = weigh(mixture.itd_posterior, *cells, *parts, np.array(owners), np.array(rows))
        sight = [_sight(track) for track in self.speakers]
        voices, apart = [track.voice for track in self.speakers], apart.take(rows, 0).take(rows, 1)
        self._speaking.update(voices, evidence, np.array(sight, float), apart, heard, now.turn_rate, now.end_t)
        total = float(itds.reliability.sum())
        for track, count in zip(tracks, mixture.itd_count.tolist()):
            track.voice.count(count * (total > 0), total, now.end_t)
        for track, owner in zip(tracks, (tracks[n] for n in owners)):
            track.voice.shadowed_s = (track.voice.shadowed_s + WINDOW_S) * (owner is not track and bool(track.id))
            may_move = (
                not owner.face and (owner.voice.speaking or owner.id is None) and now.may_jump(owner, owner.voice)
            )
            if may_move and track.voice.cells > LOUDER * owner.voice.cells + 1:
                unseen.swap(owner, track, now.pose.origin)

    def _owners(self, apart: np.ndarray, steepness: list[float], now: Moment) -> list[int]:
        """For each track, whose sound it is: its own, or that of someone better known.

        The floor and the ceiling send a voice from the same azimuth, and no model of an array is exact. So one talker
        often fills several components, and would lose to each of them if they were taken for rivals.
        """
        tracks = self.clustering.tracks
        owners = list(range(len(tracks)))
        if len(tracks) == 1 or tracks[-1].has_range:
            return owners
        in_azimuth = self._apart_in_azimuth([track.position for track in tracks], now.pose).tolist()
        cells = self.clustering.mixture.itd_count.tolist()
        for n, (track, exactly) in enumerate(zip(tracks, apart.tolist())):
            nearest = math.inf
            for other in range(0 if track.has_range else n):
                # Under or over a face that is heard to speak, while no motor turns, a steep sound is its echo.
                is_heard = tracks[other].voice.speaking and cells[n] < LOUDEST_ECHO * cells[other]
                may_echo = tracks[other].face and is_heard and now.turn_rate < STILL
                is_steep = abs(steepness[n] - steepness[other]) > STEEPER and not may_echo
                distance = exactly[other] if is_steep else min(exactly[other], in_azimuth[n][other])
                limit = (
                    SAME if tracks[other].face else SAME_PERSON if track.id or tracks[other].has_range else SAME_SOURCE
                )
                if owners[other] == other and distance < min(limit, nearest):
                    owners[n], nearest = other, distance
        return owners


def _sight(track: Track) -> tuple[float, ...]:
    """The cues that `speaking.SIGHT` names."""
    lips = max(track.face.lips or 0.0, 0.0) if track.face else 0.0
    return lips, bool(track.face), track.has_range, bool(track.id)


@kernel
def _distances(itds_s: np.ndarray, resolution_s: float) -> np.ndarray:
    """Between each two rows, by the pair in which they differ most."""
    distances = np.zeros((len(itds_s), len(itds_s)))
    for i in range(len(itds_s)):
        for j in range(len(itds_s)):
            for p in range(itds_s.shape[1]):
                distances[i, j] = max(distances[i, j], abs(itds_s[i, p] - itds_s[j, p]) / resolution_s)
    return distances


@kernel
def _steepness(itds_s: np.ndarray, level_s: float) -> np.ndarray:
    """The squared sine of each row's elevation, if ITDs from the level have a length of `level_s`."""
    squares = np.ones(len(itds_s))
    for i in range(len(itds_s)):
        for p in range(itds_s.shape[1]):
            squares[i] -= (itds_s[i, p] / level_s) ** 2
        squares[i] = max(squares[i], 0.0)
    return squares
