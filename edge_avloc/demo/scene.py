"""Who stands where and says what, in the head frame. Pictures, sound and truth all follow from this."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from msgspec import Struct

from edge_avloc.messages import MAX_PEOPLE, Vector
from edge_avloc.rig.calibration import Calibration, Lens, Size

VOICE_RATE_HZ = 16000
BASELINE_M = 0.09
FOCAL_WIDTHS = 0.66  # 74 degrees across
SCRIPT = (  # who speaks, and the words in `voices/<line>.ogg`
    (0, "Hello there. Can the robot tell who is talking?"),
    (1, "It has two eyes and two ears, just as we do."),
    (2, "Then let it follow me, while I walk across the room."),
    (1, "And what about a voice that it cannot see?"),
    (3, "It still knows which way to turn."),
)
LEAD_S, PAUSE_S = 1.0, 0.45
WALKER = 2  # both a person and their line
WALK_M = np.array([[2.9, 0.65, 0.42], [2.4, -0.45, 0.42]])
ROWS_M = ((1.6, -0.28), (2.1, 0.02))  # range and height of those who sit; no face hides another
UNSEEN_M = np.array([0.9, -1.6, 0.0])


class TruePerson(Struct, frozen=True):
    id: int
    position_m: Vector
    azimuth_deg: float
    visible: bool
    speaking: bool


@functools.cache
def voice(line: int) -> np.ndarray:
    return soundfile.read(Path(__file__).parent / f"voices/{line}.ogg")[0]


@dataclass(frozen=True)
class Turn:
    person: int
    line: int
    start_t: float

    @property
    def end_t(self) -> float:
        return self.start_t + len(voice(self.line)) / VOICE_RATE_HZ

    def loudness(self, t: float) -> float:
        """From 0 to 1, over the 60 ms around `t`."""
        start, end = (max(0, round((t - self.start_t + edge_s) * VOICE_RATE_HZ)) for edge_s in (-0.03, 0.03))
        samples = voice(self.line)[start:end]
        return min(1.0, float(samples.std() / voice(self.line).std()) / 1.5) if len(samples) else 0.0


@dataclass(frozen=True)
class Scene:
    """`people` are in view, and the third of them walks. A longer scene repeats the script with other talkers."""

    people: int = 3
    unseen_voice: bool = False  # one more person, out of view, who speaks the last line
    seconds: float = 15.6
    size: Size = (640, 480)
    rate_hz: int = 16000
    microphones_m: tuple[Vector, ...] = ((0.0, 0.08, 0.0), (0.0, -0.08, 0.0))  # in free air

    def __post_init__(self) -> None:
        if not 0 <= self.people <= MAX_PEOPLE:
            raise ValueError(f"A scene holds 0 to {MAX_PEOPLE} people, not {self.people}")

    @functools.cached_property
    def calibration(self) -> Calibration:
        width, height = self.size
        focal_px = FOCAL_WIDTHS * width
        lens = Lens(np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]]), np.zeros(5))
        return Calibration(lens, lens, np.eye(3), np.array([-BASELINE_M, 0, 0]), self.size)

    def turns(self, start_t: float, end_t: float) -> list[Turn]:
        """Those that overlap this span."""
        starts_s = _starts_s()
        turns = []
        for repeat in range(max(0, int((start_t - LEAD_S) // starts_s[-1])), int(end_t // starts_s[-1]) + 1):
            for line, (role, _) in enumerate(SCRIPT):
                line_t = LEAD_S + repeat * starts_s[-1] + starts_s[line]
                if self.unseen_voice and line == len(SCRIPT) - 1:
                    turns.append(Turn(self.people, line, line_t))
                elif self.people:
                    turns.append(Turn((role + 4 * repeat) % self.people, line, line_t))
        return [turn for turn in turns if turn.start_t <= end_t and turn.end_t >= start_t]

    def position_m(self, person: int, t: float) -> np.ndarray:
        """The centre of the face."""
        sway_m = np.array([0.01, 0.015, 0.004]) * np.sin(np.array([0.9, 1.3, 2.1]) * t + 2 * person)
        if person == self.people:
            return UNSEEN_M + sway_m
        if person == WALKER:
            starts_s = _starts_s()
            repeat, since_s = divmod(t - LEAD_S - starts_s[WALKER], starts_s[-1])
            done = (1 - math.cos(math.pi * min(1, since_s / (starts_s[WALKER + 1] - starts_s[WALKER])))) / 2
            return WALK_M[0] + (WALK_M[1] - WALK_M[0]) * (1 - done if repeat % 2 else done) + sway_m
        seat, seats = person - (person > WALKER), self.people - (self.people > WALKER)
        azimuth = math.radians(26 - 52 * seat / max(1, seats - 1))
        range_m, height_m = ROWS_M[seat % 2]
        return np.array([range_m * math.cos(azimuth), range_m * math.sin(azimuth), height_m]) + sway_m

    def truth(self, t: float) -> list[TruePerson]:
        talkers = [turn.person for turn in self.turns(t, t)]
        people = []
        for person in range(self.people + self.unseen_voice):
            x, y, z = self.position_m(person, t).round(4).tolist()
            azimuth_deg = round(math.degrees(math.atan2(y, x)), 2)
            people.append(TruePerson(person + 1, (x, y, z), azimuth_deg, person < self.people, person in talkers))
        return people


@functools.cache
def _starts_s() -> list[float]:
    """When each line starts after the first, and lastly when the script starts again."""
    return np.cumsum([0, *(len(voice(line)) / VOICE_RATE_HZ + PAUSE_S for line in range(len(SCRIPT)))]).tolist()
