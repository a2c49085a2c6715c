"""Who is speaking. Each person has their own on/off estimate, so any number can speak at once.

The paper calls someone a speaker if one ITD is assigned to them, which every echo and door satisfies. Here a small
network weighs their share of the sound, the speech gate and their lips over the last seconds.
"""

import math

import numpy as np

from edge_avloc.learned import RECENT, History, Network
from edge_avloc.messages import WINDOW_S
from edge_avloc.observations.heard import FRAMES, Heard
from edge_avloc.runtime.jit import kernel

# What the clustering gave one person. Cells count by their reliability, and counts and gains are on a log scale.
EVIDENCE = (
    "cells",
    "share of the cells",
    "gain",  # the log-likelihood that would be lost without them
    "sure cells",
    "low cells",
    "high cells",
    "late cells",
    "cells in formants of their own",  # an echo never has a stretch to itself; a talker does
    "cells in frames of their own",
    "frames shared with rivals",
    "rise and fall with rivals, in frames",  # as an echo does, while two talkers take cells from each other
    "spread of their ITDs",
    "steepness",  # a level array's ITDs are short from above or below, where a head's own motors are
)
RIVALRY = (
    "gain while nobody talks",
    "lead in gain while someone talks",
    "best rival's gain",
    "gain of a rival who sounds alike",
    "gain of a rival nearby",
    "rivals' lips",
    "rise and fall with rivals, in windows",
)
SIGHT = ("lips", "is seen", "was ever seen", "is known")
ROOM = ("speech", "latest speech", "everyone's cells", "robot uncancelled", "robot playing", "turning", "dimensions")
CUES = EVIDENCE + RIVALRY + SIGHT + ROOM
CELLS, GAIN = EVIDENCE.index("cells"), EVIDENCE.index("gain")
EVIDENCE_COUNT, RIVALRY_COUNT = len(EVIDENCE), len(RIVALRY)

LOW_BAND, HIGH_BAND, LATE_FRAME = 16, 45, 6  # 1.2 and 3 kHz, and the window's last 50 ms
FORMANT_CELLS = 5  # neighbours in frequency
NEARBY = 2.5  # resolutions
FAST_TURN = 2.0  # radians a second

STARTS, OVER_ROBOT, HYSTERESIS = 0.6, 0.7, 0.15  # probabilities
SURE_SPEECH, STILL = 0.85, 0.1  # the gate's probability, and the turning under which no motor can have fooled it
SOMEBODY = 3.0  # how much that raises the odds of the likeliest talker
GOES_ON = 0.15  # and lowers the probability at which they stop: a gap between words has no cells
TALKATIVE, TALK_STEP = 0.62, 0.02  # the share of the last 6 s for which someone spoke, and its running mean's step
LINGERS = 0.75  # of a talkative person's probability, a window: their silence is likelier a breath than an end
SOUNDING_CELLS, SOUNDING_SHARE = 2.5, 0.1
CELLS_STEP = 0.25  # of their running mean, a window
WALKING_MPS, WALKER_LISTED_S = 0.3, 1.5  # after so long in silence, nobody can say where a walker is
LISTED_S, LISTED_PER_S = (1.0, 10.0), 2.0  # how long a voice stays listed in silence, and what a second's talk earns
REMEMBERED_S, REMEMBERED_PER_S = 60.0, 60.0  # likewise, how long it can still get its id back


class Voice:
    def __init__(self) -> None:
        self.history = History(len(CUES))
        self.probability, self.speaking = 0.0, False
        self.spoken_s = self.talk_share = self.unbroken_s = 0.0  # in all, lately, and until now
        self.spoke_t: float | None = None
        self.sounded_t = -math.inf  # speech or not
        self.cells = 0.0  # of their own component, lately
        self.conviction = 0.0  # that this is a voice, and no echo of another
        self.itd_offset_s: np.ndarray | float = 0.0  # for each pair, beyond what their position explains
        self.pace_mps = 0.0  # leftward round the head, while they were heard and not seen
        self.shadowed_s = 0.0  # how long someone better known has been in the same direction

    @property
    def is_walking(self) -> bool:
        return abs(self.pace_mps) > WALKING_MPS

    @property
    def listed_s(self) -> float:
        longest_s = WALKER_LISTED_S if self.is_walking else LISTED_S[1]
        return min(max(LISTED_PER_S * self.spoken_s - 1, LISTED_S[0]), longest_s)

    @property
    def remembered_s(self) -> float:
        return min(REMEMBERED_PER_S * self.spoken_s, REMEMBERED_S)

    def count(self, cells: float, total: float, t: float) -> None:
        self.cells += CELLS_STEP * (cells - self.cells)
        if cells > max(SOUNDING_CELLS, SOUNDING_SHARE * total):
            self.sounded_t = t

    def decide(self, probability: float, t: float, starts: float = STARTS) -> None:
        self.probability = probability
        self.speaking = probability > starts - HYSTERESIS * self.speaking
        self.talk_share += TALK_STEP * (self.speaking - self.talk_share)
        self.unbroken_s = (self.unbroken_s + WINDOW_S) * self.speaking
        if self.speaking:
            self.spoken_s += WINDOW_S
            self.spoke_t = t


class SpeakingModel:
    def __init__(self, gate_name: str) -> None:
        self.network = Network(f"speaking_{gate_name}")

    def update(
        self,
        voices: list[Voice],
        evidence: np.ndarray,
        sight: np.ndarray,
        apart: np.ndarray,
        heard: Heard,
        turn_rate: float,
        t: float,
    ) -> None:
        """`evidence` and `sight` have a row for each voice. `apart` is between each two, in resolutions."""
        assert heard.array
        speech, cells, turning = heard.speech, math.log1p(heard.itds.reliability.sum()), min(turn_rate / FAST_TURN, 1.0)
        robot = heard.robot_uncancelled, heard.robot_playing
        room = np.array([speech.highest, speech.latest, cells, *robot, turning, min(heard.array.dimensions, 2)])
        usual = np.array([voice.history.rows[RECENT, CELLS] for voice in voices], float)
        for voice, cues in zip(voices, _cues(evidence, usual, sight, apart, room)):
            voice.history.add(cues)
        is_sure = speech.latest > SURE_SPEECH and not (heard.robot_uncancelled or turning > STILL)
        probabilities = self.network(np.array([voice.history.inputs for voice in voices])).tolist()
        likeliest = voices[probabilities.index(max(probabilities))] if is_sure else None
        for voice, probability in zip(voices, probabilities):
            starts = OVER_ROBOT if heard.robot_uncancelled else STARTS
            if voice is likeliest:  # the network judges each voice alone, but sure speech is somebody's
                probability = SOMEBODY * probability / (SOMEBODY * probability + 1 - probability)
                starts -= GOES_ON * voice.speaking
            if voice.talk_share > TALKATIVE:
                probability = max(probability, LINGERS * speech.highest * voice.probability)
            voice.decide(probability, t, starts)


@kernel
def weigh(
    components: np.ndarray,
    reliability: np.ndarray,
    band: np.ndarray,
    frame: np.ndarray,
    component_shares: np.ndarray,
    spreads: np.ndarray,
    steepness: np.ndarray,
    owners: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """The `EVIDENCE` of each of the components in `rows`, pooled with all that have it as their owner."""
    speakers, cells = len(rows), len(reliability)
    posterior, shares = np.zeros((cells, speakers)), np.zeros(speakers)
    for n in range(speakers):
        for part in range(len(owners)):
            if owners[part] == rows[n]:
                shares[n] += component_shares[part]
                for k in range(cells):
                    posterior[k, n] += components[k, part]
    evidence, in_frames = np.zeros((speakers, EVIDENCE_COUNT)), np.zeros((speakers + 2, FRAMES))
    everyone, anyone, total = in_frames[-1], in_frames[-2], 0.0  # with the outliers, and without
    for k in range(cells):
        total += reliability[k]
        everyone[frame[k]] += reliability[k]
        for n in range(speakers):
            in_frames[n, frame[k]] += reliability[k] * posterior[k, n]
            anyone[frame[k]] += reliability[k] * posterior[k, n]
    for n in range(speakers):
        own = sure = low = high = late = formants = frames = shared = 0.0
        gain = total * math.log1p(-shares[n]) if cells else 0.0
        for k in range(cells):
            if posterior[k, n] > 0:
                held = reliability[k] * posterior[k, n]
                gain -= reliability[k] * math.log(1 + 1e-6 - posterior[k, n])
                own, sure = own + held, sure + held * reliability[k] ** 3
                low, high = low + held * (band[k] < LOW_BAND), high + held * (band[k] >= HIGH_BAND)
                late += held * (frame[k] >= LATE_FRAME)
        for start in range(0, cells, FORMANT_CELLS // 2):
            theirs = there = 0.0
            for k in range(start, min(start + FORMANT_CELLS, cells)):
                theirs, there = theirs + reliability[k] * posterior[k, n], there + reliability[k]
            formants += _held_alone(theirs, there)
        for f in range(FRAMES):
            frames += _held_alone(in_frames[n, f], everyone[f])
            shared += min(in_frames[n, f], anyone[f] - in_frames[n, f])
        row = (
            math.log1p(own),
            own / (total + 2),
            math.log1p(max(gain, 0.0)),
            math.log1p(3 * sure),
            math.log1p(low),
            math.log1p(high),
            math.log1p(late),
            math.log1p(3 * formants),
            math.log1p(3 * frames),
            shared / (own + 1),
            _correlation(in_frames[n], anyone),
            math.log(spreads[rows[n]]) if cells else 0.0,
            steepness[rows[n]],
        )
        for c in range(EVIDENCE_COUNT):
            evidence[n, c] = row[c]
    return evidence


@kernel
def _correlation(own: np.ndarray, anyone: np.ndarray) -> float:
    """Over the frames, between one speaker's cells and the others'. It is drawn toward 0 if there are few."""
    mine = theirs = both = mine_squared = theirs_squared = 0.0
    for f in range(FRAMES):
        first, second = math.sqrt(own[f]), math.sqrt(max(anyone[f] - own[f], 0.0))
        mine, theirs, both = mine + first, theirs + second, both + first * second
        mine_squared, theirs_squared = mine_squared + first**2, theirs_squared + second**2
    spreads = (1 + mine_squared - mine**2 / FRAMES) * (1 + theirs_squared - theirs**2 / FRAMES)
    return (both - mine * theirs / FRAMES) / math.sqrt(spreads)


@kernel
def _held_alone(own: float, total: float) -> float:
    """`own`, if it is nearly all of `total`."""
    return own * (own / (total + 0.3)) ** 3


@kernel
def _cues(
    evidence: np.ndarray, usual: np.ndarray, sight: np.ndarray, apart: np.ndarray, room: np.ndarray
) -> np.ndarray:
    """`usual` is the running mean of each one's cells."""
    cues = np.empty((len(evidence), EVIDENCE_COUNT + RIVALRY_COUNT + sight.shape[1] + len(room)))
    for n in range(len(evidence)):
        gain, speech = evidence[n, GAIN], room[0]
        best = alike = nearby = lips = rise = loudest = 0.0
        for rival in range(len(evidence)):
            if rival != n:
                likeness = math.exp(-0.5 * apart[n, rival] ** 2)
                best = max(best, evidence[rival, GAIN])
                alike = max(alike, evidence[rival, GAIN] * likeness)
                nearby = max(nearby, evidence[rival, GAIN] * math.exp(-0.5 * (apart[n, rival] / NEARBY) ** 2))
                if usual[rival] > loudest:
                    loudest, rise = usual[rival], evidence[rival, CELLS] - usual[rival]
                lips = max(lips, sight[rival, 0] * (0.3 + likeness))
        lead, together = min(max(gain - best, 0.0), 1.0), math.tanh(rise * (evidence[n, CELLS] - usual[n]))
        rivalry = np.array((gain * (1 - speech), speech * lead, best, alike, nearby, lips, together))
        column = 0
        for group in (evidence[n], rivalry, sight[n], room):
            for value in group:
                cues[n, column] = value
                column += 1
    return cues
