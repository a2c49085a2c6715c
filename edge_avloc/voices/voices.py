"""Turns with their sound: snapshots and the microphones' samples in, events out."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from edge_avloc.events import Event, Turn, Turns, Utterance
from edge_avloc.messages import WINDOW_S, Person, Snapshot
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.voices.separator import ROBOT, Block, Cutter, Piece, Separator
from edge_avloc.voices.spectra import BINS, BLOCK, FRAMES, RATE_HZ, synthesis

if TYPE_CHECKING:
    from edge_avloc.pipeline import Pipeline

VOICE_RANGE_M = 1.5  # of someone who is only heard; it hardly matters
STILL_SPEAKING_SHARE = 0.3  # of the cells; someone silent is given less by chance
ECHO_SHARE = 0.01  # of its rivals' energy: a voice that comes out fainter is an echo of theirs
QUIET_SAMPLES = RATE_HZ // 8  # a pause between words is at least this long; a stop within one is shorter


@dataclass(frozen=True)
class Moment:
    """All that voices need of one step. Another thread may take its time over it."""

    snapshot: Snapshot
    samples: np.ndarray | None  # (microphones, time) at 16 kHz, ending with the snapshot
    array: MicrophoneArray | None

    @classmethod
    def of(cls, snapshot: Snapshot, pipeline: "Pipeline") -> "Moment":
        heard = pipeline.heard
        return cls(snapshot, heard.samples.astype(np.float32), heard.array) if heard else cls(snapshot, None, None)


class Voices(Turns):
    """Call `hear` in place of `step`."""

    def __init__(self) -> None:
        super().__init__()
        self._separator = Cutter()
        self._blocks = 0  # so far
        self._heard_t = -math.inf  # when the last of them ended
        self._last: Snapshot  # and its snapshot
        self._settled: dict[int, dict[int, Piece]] = {}  # of each open turn, by person and block

    def hear(self, moment: Moment) -> list[Event]:
        self._moment = moment
        return _without_echoes(self.step(moment.snapshot))

    def finish(self) -> list[Event]:
        if self._turns:  # one more block completes the last frames, which would otherwise fade
            silence = np.zeros((self._separator.microphones, BLOCK), np.float32)
            self._add(silence, self._heard_t + WINDOW_S, self._last)
        return _without_echoes(super().finish())

    def _listen(self, snapshot: Snapshot) -> None:
        samples, array = self._moment.samples, self._moment.array
        if array is not self._separator.array:
            for block in self._separator.pending:
                self._settle(block)
            self._separator = Separator(array) if array else Cutter()
        # Sound that was lost is silence, so that blocks and times stay in step.
        count = max(round((snapshot.t - max(self._heard_t, self._known_from_t)) / WINDOW_S), 1)
        sound = np.zeros((self._separator.microphones, count * BLOCK), np.float32)
        if samples is not None:
            sound[:, -samples.shape[1] :] = samples[:, -count * BLOCK :]
        for later, part in zip(reversed(range(count)), np.hsplit(sound, count)):
            self._add(part, snapshot.t - later * WINDOW_S, snapshot)

    def _add(self, samples: np.ndarray, end_t: float, snapshot: Snapshot) -> None:
        self._separator.add(self._blocks, samples, {person.id: _place_m(person) for person in snapshot.people})
        self._blocks, self._heard_t, self._last = self._blocks + 1, end_t, snapshot
        self._guide(snapshot)
        if settled := self._separator.advance():
            self._settle(settled)

    def _guide(self, snapshot: Snapshot) -> None:
        for turn in self._turns.values():
            self._separator.mark(turn.id, self._block_at(turn.start_t))
        for person in snapshot.people:
            if person.speaking:
                self._separator.mark(person.id, self._blocks - 1)
        if snapshot.robot_speaking:
            self._separator.mark(ROBOT, self._blocks - 1)

    def _settle(self, block: Block) -> None:
        self._settled = {id_: self._settled.get(id_, {}) for id_ in self._turns}
        for turn in self._turns.values():
            if block.index >= self._block_at(turn.start_t):
                self._settled[turn.id][block.index] = self._separator.voice(turn.id, block)

    def _is_speaking(self, person: Person) -> bool:
        """Under another's voice the decision flickers, while the separator, which knows theirs by now, holds on."""
        turn = self._turns.get(person.id)
        has_rival = any(other.speaking for other in self._moment.snapshot.people)
        if person.speaking or not (turn and turn.is_announced and has_rival):
            return person.speaking
        return self._separator.share(person.id) > STILL_SPEAKING_SHARE

    def _best_pause_t(self, turn: Turn, from_t: float, to_t: float) -> float:
        energy = np.cumsum(self._samples(self._pieces(turn.id, from_t, to_t), from_t, to_t) ** 2, dtype=float)
        quietest = int(np.argmin(energy[QUIET_SAMPLES:] - energy[:-QUIET_SAMPLES]))
        return from_t + (quietest + QUIET_SAMPLES / 2) / RATE_HZ

    def _utterance(self, turn: Turn, end_t: float) -> Utterance:
        """It gets no samples if it proves to be an echo."""
        utterance = super()._utterance(turn, end_t)
        pieces = self._pieces(turn.id, utterance.start_t, utterance.end_t)
        kept_from = self._block_at(end_t)
        self._settled[turn.id] = {n: each for n, each in self._settled.get(turn.id, {}).items() if n >= kept_from}
        own_energy = sum(np.vdot(piece.spectra, piece.spectra).real for piece in pieces)
        if own_energy < ECHO_SHARE * sum(piece.rivals_energy for piece in pieces):
            return utterance
        return replace(utterance, samples=self._samples(pieces, utterance.start_t, utterance.end_t))

    def _pieces(self, id_: int, start_t: float, end_t: float) -> list[Piece]:
        blocks = range(self._block_at(start_t), self._block_at(end_t) + 2)  # frames reach into the next block
        pieces = self._settled.get(id_, {}) | {
            block.index: self._separator.voice(id_, block) for block in self._separator.pending if block.index in blocks
        }
        silence = Piece(np.zeros((FRAMES, BINS), np.complex64))
        return [pieces.get(index, silence) for index in blocks]

    def _samples(self, pieces: list[Piece], start_t: float, end_t: float) -> np.ndarray:
        samples = synthesis(np.concatenate([piece.spectra for piece in pieces]))
        return samples[self._sample_at(start_t) % BLOCK :][: round((end_t - start_t) * RATE_HZ)].clip(-1, 1)

    def _sample_at(self, t: float) -> int:
        return self._blocks * BLOCK - round((self._heard_t - t) * RATE_HZ)

    def _block_at(self, t: float) -> int:
        return self._sample_at(t) // BLOCK


def _without_echoes(events: list[Event]) -> list[Event]:
    return [event for event in events if not isinstance(event, Utterance) or event.samples is not None]


def _place_m(person: Person) -> np.ndarray:
    if person.position_m:
        return np.array(person.position_m)
    azimuth, elevation = math.radians(person.azimuth_deg), math.radians(person.elevation_deg or 0.0)
    level = math.cos(elevation)
    return VOICE_RANGE_M * np.array([level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)])
