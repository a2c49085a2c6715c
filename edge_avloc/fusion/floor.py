"""Who has the floor when the sound itself has no direction: with one microphone, or a board's one processed channel.

One person speaks at a time, and mostly goes on speaking. A hidden Markov model over who that is weighs each mouth
against the sound, and any bearing that the robot reports. *Nobody known* is among its states, for a talker out of view.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from edge_avloc.fusion import unseen
from edge_avloc.fusion.directions import VOICE_RANGE_M
from edge_avloc.fusion.lip_sync import LipSync, Loudness
from edge_avloc.fusion.talkers import Moment
from edge_avloc.fusion.track import Track
from edge_avloc.messages import WINDOW_S
from edge_avloc.observations.heard import Heard
from edge_avloc.rig.geometry import Pose

HANDOVER, PAUSE_HANDOVER = 0.002, 0.15  # the chance in a window that the floor is given up: in speech, and in silence
BEARING_HANDOVER = 0.03  # in speech with bearings, which unlike lips can be trusted to show it at once
HANGOVER = 0.45  # of the probability of speech, kept a window, which bridges the gaps between words
SPEECH = 0.4  # the probability above which a window says who speaks

READING_S = 2.0  # lips are read through pauses, since the start of a phrase shows best whose it is
LIP_GAIN = 0.6  # log odds for each unit of `LipSync`
STILL_LIPS = -2.4  # a mouth at this counts as much as one that cannot be seen
UNKNOWN_LIPS = -0.1  # log odds against whoever's cannot: talkers are mostly in view

BEARING_RAD = math.radians(10)  # the spread of one report
STRAY_BEARINGS = 0.05  # the share that point anywhere
NEWCOMER, NEWCOMER_BEARINGS = 0.8, 3  # the first belief in a new person, and the reports that it takes
SAME_VOICE_RAD = math.radians(22)
NO_ROWS = np.empty((0, 5))


class Floor:
    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._beliefs: dict[Track | None, float] = {None: 1.0}
        self._lips: dict[Track, LipSync] = defaultdict(LipSync)
        self._loudness, self._speech, self._silent_s = Loudness(), 0.0, math.inf
        self._recent: list[float] = []  # the last bearings, as azimuths in the world
        self._bearings: list[float] = []  # those of this window
        self._talker: Track | None = None

    @property
    def reads_lips(self) -> bool:
        return self._silent_s < READING_S

    def attribute(
        self, tracks: list[Track], heard: Heard | None, bearings: list[float], looked: bool, now: Moment
    ) -> None:
        """`bearings` are the window's, of speech, as azimuths in the world. `looked`: whether the faces are fresh."""
        speech = heard.speech.highest if heard else float(bool(bearings))
        is_robot = now.robot_audible and not (heard and heard.robot_playing)
        self._speech = 0.0 if is_robot else max(speech, HANGOVER * self._speech)
        if heard:
            self._loudness.add(heard.samples[0], now.end_t)
        self._bearings = bearings if self._speech > SPEECH else []
        self._recent = (self._recent + bearings)[-NEWCOMER_BEARINGS:] if self._speech > SPEECH else []
        chance = PAUSE_HANDOVER if self._speech <= SPEECH else BEARING_HANDOVER if bearings else HANDOVER
        self._hand_over([track for track in tracks if track.id], chance)
        self._silent_s = 0.0 if heard and self._speech > SPEECH else self._silent_s + WINDOW_S
        mouths = {track: track.face.mouth for track in self._beliefs if track and track.face and heard and looked}
        lips = {track: self._lips[track](mouth, self._loudness, now.end_t) for track, mouth in mouths.items() if mouth}
        if self._speech > SPEECH:
            self._weigh(lips, now)
            self._add_newcomer(tracks, now)
        self._talker = max(self._beliefs, key=self._beliefs.__getitem__)
        for track, belief in self._beliefs.items():
            if track:
                track.voice.decide(self._speech * belief, now.end_t, starts=SPEECH)
        if self._talker and not self._talker.face and len(rows := self.rows(self._talker, now)):
            unseen.follow(self._talker, rows, now.pose.origin, False)

    def rows(self, track: Track, now: Moment) -> np.ndarray:
        """The window's bearings as the filter's audio stream, if they are this person's."""
        if track is not self._talker or not self._bearings:
            return NO_ROWS
        x, y, _ = (track.position - now.pose.origin).tolist()
        errors = [_error_rad(bearing, track.position, now.pose) for bearing in self._bearings]
        gradient = [-y / (x * x + y * y + 1e-6), x / (x * x + y * y + 1e-6), 0.0]
        variance = BEARING_RAD**2 + now.blur_rad**2
        return np.array([[*gradient, error, variance] for error in errors if abs(error) < SAME_VOICE_RAD]).reshape(
            -1, 5
        )

    def score_face(self, voice: Track, position: np.ndarray, pose: Pose) -> float:
        """Log odds that a new face at `position` in the world is that of someone who was only ever heard."""
        return 1 - abs(_error_rad(_azimuth(position, pose), voice.position, pose)) / SAME_VOICE_RAD

    def _hand_over(self, people: list[Track], chance: float) -> None:
        """Whoever is neither in view nor listed can be told only by a bearing."""
        states = [None, *(track for track in people if track.is_listed or self._recent)]
        kept = {state: (1 - chance) * self._beliefs.get(state, 0.0) for state in states}
        for state in self._beliefs.keys() - kept.keys():  # a track may have been merged into another
            self._lips.pop(state, None)  # type: ignore[arg-type]
        if states[1:] and len(self._beliefs) == 1:  # the first people in sight have had no chance yet
            kept = dict.fromkeys(states, 0.0)
        shared = (1 - sum(kept.values())) / len(states)
        self._beliefs = {state: belief + shared for state, belief in kept.items()}

    def _weigh(self, lips: dict[Track, float], now: Moment) -> None:
        for track in self._beliefs:
            log_odds = LIP_GAIN * (lips.get(track, STILL_LIPS) - STILL_LIPS) if track and track.face else UNKNOWN_LIPS
            if track and self._bearings:
                log_odds += _score_bearings(self._bearings, track, now)
            self._beliefs[track] *= math.exp(log_odds)
        total = sum(self._beliefs.values())
        self._beliefs = {track: belief / total for track, belief in self._beliefs.items()}

    def _add_newcomer(self, tracks: list[Track], now: Moment) -> None:
        """Bearings that agree with each other and with nobody known."""
        mean = np.exp(1j * np.array(self._recent)).mean() if len(self._recent) == NEWCOMER_BEARINGS else 0j
        errors = (_error_rad(float(np.angle(mean)), track.position, now.pose) for track in self._beliefs if track)
        if abs(mean) > math.cos(SAME_VOICE_RAD) and all(abs(error) > SAME_VOICE_RAD for error in errors):
            track = Track(now.pose.origin + VOICE_RANGE_M * np.array([mean.real, mean.imag, 0.0]) / abs(mean), now.t)
            track.id = next(self._ids)
            tracks.append(track)
            self._beliefs = {state: (1 - NEWCOMER) * belief for state, belief in self._beliefs.items()}
            self._beliefs[track] = NEWCOMER


def _score_bearings(bearings: list[float], track: Track, now: Moment) -> float:
    """Log odds against a talker who could be anywhere. A board repeats its errors, so a window counts once."""
    range_m2 = max(math.dist(track.position, now.pose.origin), 0.3) ** 2
    variance = BEARING_RAD**2 + now.blur_rad**2 + min(track.covariance[:2, :2].trace() / 2 / range_m2, BEARING_RAD**2)
    errors = np.array([_error_rad(bearing, track.position, now.pose) for bearing in bearings])
    densities = np.exp(-0.5 * errors**2 / variance) * math.sqrt(math.tau / variance)
    return float(np.log(STRAY_BEARINGS + (1 - STRAY_BEARINGS) * densities).mean())


def _azimuth(position: np.ndarray, pose: Pose) -> float:
    return math.atan2(position[1] - pose.origin[1], position[0] - pose.origin[0])


def _error_rad(bearing: float, position: np.ndarray, pose: Pose) -> float:
    return math.remainder(bearing - _azimuth(position, pose), math.tau)
