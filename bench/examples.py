"""What the networks in `edge_avloc/learned/` are fitted to: their inputs while a recording plays, with the truth.

Each function gives rows of (inputs..., label, weight).
"""

import math
from types import SimpleNamespace

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

from bench import rooms
from bench.material import exam_module
from edge_avloc import learned
from edge_avloc.capture.recording import Recording
from edge_avloc.fusion import speaking
from edge_avloc.fusion.talkers import Moment
from edge_avloc.fusion.track import Track
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.ears import ONLY_COLUMN, Ears
from edge_avloc.hearing.resampler import RATE_HZ, SAMPLES, Resampler
from edge_avloc.hearing.spectrogram import Spectrogram
from edge_avloc.messages import WINDOW_S
from edge_avloc.observations.heard import LAG_S
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.geometry import Pose, angles_deg
from edge_avloc.robot.state import Robot
from edge_avloc.runtime import models

score = exam_module("score")
FPS = 25  # of the truth
DIRECT = math.log(0.5)  # a cell is a voice's if the direct sound has at least this power, against all the rest
CELLS_KEPT = 0.06
COLLAR = (
    6  # frames. So near a change the truth is a matter of definition, but to be early or to linger is the lesser evil.
)
EDGE_WEIGHTS, ONSET_WEIGHT = (0.06, 0.2), 0.7  # there: for silence and for speech, and for speech that has just begun
WITHIN_DEG = 22  # how far from a talker their voice may seem, through a head that the rig leaves out


def directness(folder, rng):
    recording = Recording(folder)
    ears, reports = Ears(recording.rig.microphones, models.SPEECH.path), Reports()
    direct = soundfile.read(folder / "direct.wav", dtype="float32")[0]
    resample, of_direct, of_rest, rows = Resampler(RATE_HZ, 1), Spectrogram(1, RATE_HZ), Spectrogram(1, RATE_HZ), []
    judge = ears.correlogram.directness
    for k, window in enumerate(recording):
        judge.cues = judge.cues[:0]
        heard = ears.listen(window.sound, [], ears.wiring, reports.is_audible(window))
        straight = resample(direct[k * SAMPLES : (k + 1) * SAMPLES, None], ONLY_COLUMN)
        is_direct = of_direct(straight).level - of_rest(heard.samples[:1] - straight).level > DIRECT
        kept = np.flatnonzero(rng.random(len(judge.cues)) < CELLS_KEPT)
        rows.append(np.column_stack([judge.cues[kept], is_direct[tuple(judge.places[kept].T)], np.ones(len(kept))]))
    return np.vstack(rows).astype(np.float32)


class Reports:
    def __init__(self):
        self.robot = Robot()

    def is_audible(self, window):
        self.robot.hear_from(window.controls, window.end_t)
        return self.robot.is_audible(window.end_t)


def in_scene(folder):
    """For the speaking network, and for the gate."""
    recording, truth = Recording(folder), Truth(folder)
    pipeline = Pipeline(recording.rig, recording.picture_size)
    for window in recording:
        pipeline.step(window)
        truth.label(pipeline.tracker, pipeline.ears, pipeline.heard, pipeline.robot.pose(window.end_t), window.end_t)
    return truth.rows()


def in_room(folder, room, rng):
    """Likewise. A room has no pictures, so in half of them some talkers and bystanders are given made-up faces."""
    recording, truth, reports = Recording(folder), Truth(folder, WITHIN_DEG), Reports()
    ears = Ears(recording.rig.microphones, *models.find(models.SPEECH))
    tracker, pose = Tracker(speaking.SpeakingModel(ears.gate.detector.name)), Pose.facing(0.0)
    faces = made_up_faces(room, truth, rng) if rng.random() < 0.5 else []
    tracker.tracks += [face.track for face in faces]
    for window in recording:
        audible, t = reports.is_audible(window), window.end_t - LAG_S
        tracker.advance(t)
        for face in faces:
            face.show(t)
        heard = ears.listen(window.sound, [], ears.wiring, audible)
        tracker.fuse(heard, [], Moment(t, window.end_t, pose, 0.0, 0.0, audible))
        tracker.age(WINDOW_S, pose, None)
        truth.label(tracker, ears, heard, pose, window.end_t)
    return truth.rows()


def made_up_faces(room, truth, rng):
    talkers = [source for source in room.sources if source.kind == "talker"]
    faces = [MadeUpFace(each, truth.speaking[:, n], n, rng) for n, each in enumerate(talkers) if rng.random() < 0.7]
    azimuths_deg = np.array([angles_deg(each.position_m)[0] for each in talkers])
    for _ in range(rng.integers(3)):
        azimuth_deg = rng.choice(azimuths_deg) + rng.choice([-1, 1]) * rng.uniform(9, 50)
        if np.abs(azimuth_deg - azimuths_deg).min() > 8 and (len(room.microphones_m) > 2 or abs(azimuth_deg) < 50):
            faces.append(MadeUpFace(rooms.Source(rooms.spot(azimuth_deg), []), truth.speaking[:, -1], -1, rng))
    return faces


class MadeUpFace:
    """Real talkers wear masks or mumble, and real listeners laugh and chew, far more than the composed ones do."""

    def __init__(self, source, speaks, person, rng):
        self._source, self._error_m, self._rng = source, rng.normal(0, 0.03, 3), rng
        spells = np.repeat(rng.random(len(speaks) // FPS + 1) < rng.choice([0, 0.15, 0.5]), FPS)[: len(speaks)]
        self._lips = np.maximum(speaks * rng.choice([0, 0.3, 0.6, 1.0]), rng.uniform(0.3, 1.0) * spells)
        self._jitter, self._is_seen = rng.uniform(0.08, 0.5), rng.random() < 0.85
        self.track = Track(source.at(0.0), 0.0)
        self.track.id, self.track.person, self.track.seen_s = 1000 + id(self), person, 10.0

    def show(self, t):
        """One who is not seen is remembered, from before the head turned away."""
        track, mean = self.track, self._lips[min(round(FPS * t), len(self._lips) - 1)]
        if self._is_seen or not track.has_range:
            track.place(self._source.at(t) + self._error_m)
            track.covariance *= 0.05
            track.last_seen_t = t
        if self._is_seen:
            track.face = SimpleNamespace(lips=self._rng.normal(mean, self._jitter + 0.5 * mean))


class Truth:
    """Collects rows, a window at a time."""

    def __init__(self, folder, within_deg=None):
        self._moments, self._extra = (
            score.read(folder / "truth.jsonl"),
            {"within_deg": within_deg} if within_deg else {},
        )
        self.speaking = np.array([[each["speaking"] for each in row["people"]] + [False] for row in self._moments])
        self._speakers, self._speech = [], []

    def label(self, tracker, ears, heard, pose, end_t):
        k, tracks = min(round(FPS * end_t), len(self._moments) - 1), tracker.talkers.speakers
        owners = self._owners([person | self._extra for person in self._moments[k]["people"]], tracks, pose, ears.array)
        for track, person in zip(tracks, owners):
            self._speakers.append(np.append(track.voice.history.inputs, labelled(self.speaking[:, person], k)))
        is_judged = heard and heard.speech.highest > 0 and not heard.robot_uncancelled
        if ears.gate.detector.name == "voicing" and is_judged:
            self._speech.append(
                np.append(ears.gate.detector.history.inputs, labelled(self.speaking.any(axis=1), k - 1))
            )

    def rows(self):
        return [np.array(rows, np.float32) for rows in (self._speakers, self._speech)]

    def _owners(self, people, tracks, pose, array):
        """Who each track is, or -1. Of two voices in a talker's direction, theirs has more of the sound."""
        costs = np.full((len(people), len(tracks)), 100.0)
        for n, track in enumerate(tracks):
            position = pose.to_head(track.position)
            estimate = {
                "position_m": position.tolist() if track.has_range else None,
                "azimuth_deg": angles_deg(position if track.has_range else array.likelier(position))[0],
                "state": "seen" if track.face else "heard",
                "speaking": None,
            }
            lately = track.voice.history.rows[learned.RECENT, speaking.CELLS] + 0.5 * bool(track.id)
            for i, person in enumerate(people):
                if track.face and hasattr(track, "person"):
                    costs[i, n] = 0 if track.person == i else 100
                elif (cost := score.cost(person, estimate)) < 100:
                    costs[i, n] = cost - 0.3 * lately * (cost >= 60)
        owners = {n: i for i, n in zip(*linear_sum_assignment(costs)) if costs[i, n] < 100}
        return [owners.get(n, -1) for n in range(len(tracks))]


def labelled(speaks, k):
    """The label at moment `k`, and its weight."""
    before, around = speaks[max(k - 2, 0) : k + COLLAR + 1], speaks[max(k - COLLAR, 0) : k + COLLAR + 1]
    is_steady = around.all() or not around.any()
    return speaks[k], 1.0 if is_steady else ONSET_WEIGHT if before.all() else EDGE_WEIGHTS[int(speaks[k])]
