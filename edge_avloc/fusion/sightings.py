"""The visual side of tracking: whose each face is, and when one becomes a person.

A face that is nobody yet is a *prospect*. So is a portrait, which is remembered so that it need not prove itself again.
Prospects are followed, but own no sound.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from edge_avloc.fusion import identity
from edge_avloc.fusion.existence import Existence
from edge_avloc.fusion.track import Track
from edge_avloc.observations.seen import Expectation, Seen, Sighting
from edge_avloc.rig.geometry import Pose

MAX_PROSPECTS = 24
GLIMPSE_S, PORTRAIT_S = 1.0, 600.0  # how long a prospect is remembered once out of sight
NEW_S = 2.0  # for so long, a person may still prove to be someone known
STRAYED_RAD = 0.06  # a face this far from its track has outrun the filter

ScoreVoice = Callable[[Track, np.ndarray, Pose], float]  # log odds that a face at some place is that of a bare voice


class Sightings:
    def __init__(self, ids: Iterator[int], score_voice: ScoreVoice) -> None:
        self.prospects: list[Track] = []
        self._ids, self._score_voice, self._turns = ids, score_voice, itertools.count()

    def expectations(self, people: list[Track], pose: Pose) -> list[Expectation]:
        """Those who are in sight, then those who are missing, each of whom comes first in turn."""
        in_sight = [
            Expectation(pose.to_head(track.position), track.face.key, track.existence.is_undecided)
            for track in people + self.prospects
            if track.face and track.existence
        ]
        missing = [
            Expectation(pose.to_head(track.position), has_range=track.has_range and track.is_listed)
            for track in people
            if not track.face and track.is_listed and (track.has_range or track.voice.speaking)
        ]
        first = next(self._turns) % max(len(missing), 1)
        return in_sight + missing[first:] + missing[:first]

    def take(self, people: list[Track], seen: Seen, pose: Pose, doubt_rad: float) -> None:
        """Gives every face a track, and moves tracks between `people` and the prospects."""
        unclaimed = {face.key: face for face in seen.faces}
        for track in people + self.prospects:
            track.face = track.face and unclaimed.pop(track.face.key, None)
        self._adopt(people, list(unclaimed.values()), pose, seen.t, doubt_rad)
        for track in people + self.prospects:
            if track.face:
                self._observe(track, track.face, track in self.prospects, seen, pose)
        for track in people + self.prospects:
            if track.face and track.existence:
                self._place_among(people, track, track.existence, pose, seen.t, doubt_rad)
        kept = [track for track in self.prospects if seen.t - (track.last_seen_t or 0.0) < _memory_s(track)]
        self.prospects = sorted(kept, key=lambda track: track.last_seen_t or 0.0)[-MAX_PROSPECTS:]

    def _adopt(self, people: list[Track], faces: list[Sighting], pose: Pose, t: float, doubt_rad: float) -> None:
        """Gives each new face to the likeliest track that has lost its own, or to a new prospect."""
        missing = [track for track in people + self.prospects if _is_missing(track) and track.has_range]
        scores = {
            (track, face): identity.score_face(track, face, pose, t, doubt_rad) for track in missing for face in faces
        }
        for (track, face), score in sorted(scores.items(), key=lambda item: -item[1]):
            if score > 0 and face in faces and _is_missing(track) and track.existence:
                faces.remove(face)
                track.face = face
                track.reappear(pose.to_world(face.position_m), t)
                track.existence.resume()
        for face in faces:
            self.prospects.append(track := Track(pose.to_world(face.position_m), t))
            track.face, track.existence, track.last_seen_t = face, Existence(face), t

    def _observe(self, track: Track, face: Sighting, is_prospect: bool, seen: Seen, pose: Pose) -> None:
        assert track.existence and track.last_seen_t is not None
        position = pose.to_world(face.position_m)
        track.existence.observe(
            face, min(seen.t - track.last_seen_t, GLIMPSE_S / 2), seen.is_steady, track.voice.speaking
        )
        if track.existence.is_refuted:
            track.face = None
            return
        if is_prospect or identity.angle_between(position, track.position, pose.origin) > STRAYED_RAD:
            track.reappear(position, seen.t)
        track.last_seen_t, track.last_seen_at, track.range_doubt = seen.t, position, face.range_doubt
        identity.remember_look(track, face)

    def _place_among(
        self, people: list[Track], track: Track, existence: Existence, pose: Pose, t: float, doubt_rad: float
    ) -> None:
        if track in self.prospects:
            if not (existence.is_face and existence.is_alive):
                return
            self.prospects.remove(track)
            people.append(track)
        elif existence.is_portrait:  # it keeps its id, in case it was only someone who sat very still
            people.remove(track)
            self.prospects.append(track)
            return
        if track.id is None or t - track.first_t < NEW_S:
            self._recognise(people, track, pose, t, doubt_rad)
        if track.id is None:
            track.id, track.first_t = next(self._ids), t

    def _recognise(self, people: list[Track], new: Track, pose: Pose, t: float, doubt_rad: float) -> None:
        """Two tracks that were never seen together may be one person, who then keeps the older id."""

        def score(old: Track) -> float:
            assert new.face
            if old.last_seen_t is None:
                return self._score_voice(old, new.position, pose) if new.id is None else -1.0
            is_earlier = old.last_seen_t < new.first_t
            return identity.score_face(old, new.face, pose, t, doubt_rad, new.appearance) if is_earlier else -1.0

        old = max((track for track in people if track.id and not track.face), key=score, default=None)
        if old and score(old) > 0:
            new.succeed(old)
            people.remove(old)


def _is_missing(track: Track) -> bool:
    """Points that the detector has disowned may be holding on to the wall."""
    return not track.face or bool(track.existence and track.existence.has_failed)


def _memory_s(prospect: Track) -> float:
    return PORTRAIT_S if prospect.existence and prospect.existence.is_portrait else GLIMPSE_S
