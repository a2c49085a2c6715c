"""Who is speaking. Each person has their own on/off estimate, so any number can speak at once.

The paper calls someone a speaker if one ITD is assigned to them, which every echo and door satisfies. Here a small
network weighs their share of the sound, the speech gate and their lips over the last seconds.
"""

import math
from dataclasses import dataclass

import numpy as np

from edge_avloc.learned import History, Network
from edge_avloc.messages import WINDOW_S
from edge_avloc.observations.heard import Speech

CUES = 17
LIP_CUES = (7, 8)  # where their own and their rivals' lips stand among the cues
STARTS, OVER_ROBOT, HYSTERESIS = 0.55, 0.8, 0.15  # probabilities
SOUNDING_GAIN = 3.0


class Voice:
    def __init__(self) -> None:
        self.history = History(CUES)
        self.probability, self.speaking = 0.0, False
        self.spoken_s = 0.0
        self.spoke_t: float | None = None
        self.sounded_t = -math.inf  # speech or not
        self.itd_offset_s: np.ndarray | float = 0.0  # for each pair, beyond what their position explains

    @property
    def listed_s(self) -> float:
        """How long someone who was never seen stays listed in silence: a voice earns its place by talking."""
        return min(max(2 * self.spoken_s - 1, 0.1), 10.0)

    @property
    def remembered_s(self) -> float:
        """And how long they can still get their id back."""
        return min(30 * self.spoken_s, 60.0)

    def decide(self, probability: float, t: float, starts: float = STARTS) -> None:
        self.probability = probability
        self.speaking = probability > starts - HYSTERESIS * self.speaking
        if self.speaking:
            self.spoken_s += WINDOW_S
            self.spoke_t = t


@dataclass(frozen=True)
class Evidence:
    """What the clustering gave one person in one window."""

    cells: float
    formant_cells: float  # those in stretches of the spectrum that are theirs alone
    frame_cells: float  # and in such moments
    gain: float  # the log-likelihood that would be lost without them
    lips: float | None
    was_seen: bool


@dataclass(frozen=True)
class Setting:
    robot_audible: bool
    turn_rate: float  # of the head, in radians a second
    all_round: bool  # whether the microphones tell front from back


class SpeakingModel:
    def __init__(self, gate_name: str) -> None:
        self._network = Network(f"speaking_{gate_name}")

    def update(
        self,
        voices: list[Voice],
        evidence: list[Evidence],
        cells: float,
        likeness: np.ndarray,
        gate: Speech,
        setting: Setting,
        t: float,
    ) -> None:
        """`likeness[i, j]` is 1 for two who sound from the same direction. `cells` counts the outliers too."""
        if not voices:
            return
        gains = [math.log1p(max(own.gain, 0.0)) for own in evidence]
        lips = [max(own.lips or 0.0, 0.0) for own in evidence]
        for n, (voice, own, alike) in enumerate(zip(voices, evidence, likeness.tolist())):
            others = [k for k in range(len(voices)) if k != n]
            rival = max((gains[k] for k in others), default=0.0)
            voice.history.add(
                [
                    math.log1p(own.cells) / 3,
                    own.cells / (cells + 3),
                    gains[n] / 3,
                    gains[n] / 3 * (1 - gate.highest),
                    gate.is_open * min(max(gains[n] - rival, 0.0), 1.0),
                    rival / 3,
                    max((gains[k] * alike[k] for k in others), default=0.0) / 3,
                    lips[n],
                    max((lips[k] * (0.3 + alike[k]) for k in others), default=0.0),
                    own.was_seen,
                    gate.highest,
                    gate.latest,
                    math.log1p(3 * own.formant_cells) / 3,
                    math.log1p(3 * own.frame_cells) / 3,
                    setting.robot_audible,
                    min(setting.turn_rate / 2, 1.0),
                    1.0 + setting.all_round,
                ]
            )
            if own.gain > SOUNDING_GAIN:
                voice.sounded_t = t
        for voice, probability in zip(voices, self._network(np.array([voice.history.inputs for voice in voices]))):
            voice.decide(float(probability), t, OVER_ROBOT if setting.robot_audible else STARTS)
