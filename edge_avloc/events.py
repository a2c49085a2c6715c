"""What happens, told from the snapshots: people come and go, and take turns to speak."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from edge_avloc.messages import WINDOW_S, Person, Snapshot

if TYPE_CHECKING:
    from numpy import ndarray as Samples
else:
    Samples = Any  # so that a client without voices needs no NumPy

LEAD_S = 3 * WINDOW_S  # the first syllable comes before the decision that someone speaks
NEWCOMER_LEAD_S = 6 * WINDOW_S  # a new voice must first be found, and prove to be speech
TAIL_S = WINDOW_S  # the last syllable may trail off after the decision
PAUSE_S = 4 * WINDOW_S  # ends a turn: longer than a breath, and short enough for a robot to answer
SURE_WINDOWS = 2  # of speech; one alone is a flicker
SKIPPED_S = 2.0  # a turn outlasts this much of skipped windows, as on a busy board
LONGEST_S = 30.0 - SKIPPED_S - PAUSE_S  # recognisers take 30 s at a time
CUT_WITHIN_S = 10.0  # how far back a monologue is searched for its best pause


class _PersonEvent(Struct, frozen=True, tag=True):
    id: int
    t: float
    person: Person  # as last listed


class Arrival(_PersonEvent, frozen=True):
    """Someone is listed who was not before."""


class Departure(_PersonEvent, frozen=True):
    """Someone is no longer listed."""


class SpeechStart(_PersonEvent, frozen=True):
    """Someone has begun a turn. Its `Utterance` follows when it is over, unless its sound proves to be an echo."""


class Utterance(Struct, frozen=True, tag=True):
    """One person's turn, with a little room at either end."""

    id: int
    start_t: float
    end_t: float
    facing: bool | None  # whether they faced the robot for most of the time that they were seen; None if never seen
    samples: Samples | None = None  # their voice alone: 16 kHz mono float32


Event = Arrival | Departure | SpeechStart | Utterance


@dataclass
class Turn:
    id: int
    start_t: float
    spoken: list[tuple[float, Person]] = field(default_factory=list)  # each window in which they spoke, by its end
    is_announced: bool = False

    @property
    def spoke_t(self) -> float:
        return self.spoken[-1][0]

    def facing(self, end_t: float) -> bool | None:
        votes = [person.facing for t, person in self.spoken if t <= end_t and person.facing is not None]
        return 2 * sum(votes) >= len(votes) if votes else None


class Turns:
    """Snapshots in, events out. For each person they run: Arrival, then pairs of SpeechStart and Utterance, then
    Departure. Reads no clock."""

    def __init__(self) -> None:
        self._people: dict[int, Person] = {}
        self._turns: dict[int, Turn] = {}
        self._run_id: str | None = None
        self._t = self._previous_t = self._known_from_t = -math.inf

    def step(self, snapshot: Snapshot) -> list[Event]:
        events: list[Event] = []
        if snapshot.run_id != self._run_id:  # its ids mean other people
            events += self.finish() + self._depart(set(self._people))
            self._run_id, self._known_from_t = snapshot.run_id, snapshot.t - WINDOW_S
        elif not 0 < snapshot.t - self._t <= SKIPPED_S:  # nobody knows what was said meanwhile
            events += self.finish()
            self._known_from_t = snapshot.t - WINDOW_S
        elif snapshot.t - self._t > 1.5 * WINDOW_S:
            self._bridge(snapshot.t - WINDOW_S)
        self._previous_t, self._t = self._t, snapshot.t
        self._listen(snapshot)

        events += self._depart(self._people.keys() - {person.id for person in snapshot.people})
        for person in snapshot.people:
            if is_new := person.id not in self._people:
                events.append(Arrival(person.id, self._t, person))
            self._people[person.id] = person
            events += self._follow(person, NEWCOMER_LEAD_S if is_new else LEAD_S)
        return events

    def finish(self) -> list[Event]:
        """Ends the turns that are still open, as when a recording ends."""
        return [event for id_ in list(self._turns) for event in self._end(id_)]

    def take_over(self, earlier: "Turns") -> list[Event]:
        """Carries on with the same people, after ending their turns."""
        self._people, self._run_id = earlier._people, earlier._run_id
        return earlier.finish()

    def introduction(self) -> list[Event]:
        """For a reader who joins now: who is there, and who is in the middle of a turn."""
        speakers = [self._people[turn.id] for turn in self._turns.values() if turn.is_announced]
        arrivals: list[Event] = [Arrival(person.id, self._t, person) for person in self._people.values()]
        return arrivals + [SpeechStart(person.id, self._t, person) for person in speakers]

    def _bridge(self, until_t: float) -> None:
        """Whoever spoke before some windows were skipped may have gone on through them."""
        for turn in self._turns.values():
            if turn.spoke_t == self._t:
                turn.spoken.append((until_t, self._people[turn.id]))

    def _depart(self, ids: set[int]) -> list[Event]:
        return [
            event for id_ in sorted(ids) for event in (*self._end(id_), Departure(id_, self._t, self._people.pop(id_)))
        ]

    def _follow(self, person: Person, lead_s: float) -> list[Event]:
        turn = self._turns.get(person.id)
        if not self._is_speaking(person):
            return self._end(person.id) if turn and self._t - turn.spoke_t > PAUSE_S - WINDOW_S / 2 else []
        if not turn:
            start_t = min(self._previous_t, self._t - WINDOW_S) - lead_s
            turn = self._turns[person.id] = Turn(person.id, max(start_t, self._known_from_t))
        turn.spoken.append((self._t, person))
        events: list[Event] = []
        if self._t - turn.start_t > LONGEST_S:
            cut_t = self._best_pause_t(turn, self._t - CUT_WITHIN_S, self._t - PAUSE_S)
            events.append(self._utterance(turn, cut_t))
            turn.start_t, turn.spoken = cut_t, [(t, then) for t, then in turn.spoken if t > cut_t]
            events.append(SpeechStart(person.id, self._t, person))
        elif not turn.is_announced and len(turn.spoken) >= SURE_WINDOWS:
            turn.is_announced = True
            events.append(SpeechStart(person.id, self._t, person))
        return events

    def _end(self, id_: int) -> list[Event]:
        turn = self._turns.pop(id_, None)
        return [self._utterance(turn, min(turn.spoke_t + TAIL_S, self._t))] if turn and turn.is_announced else []

    # What `Voices` does better, since it has the sound.

    def _listen(self, snapshot: Snapshot) -> None:
        pass

    def _is_speaking(self, person: Person) -> bool:
        return person.speaking

    def _best_pause_t(self, turn: Turn, from_t: float, to_t: float) -> float:
        """The middle of the longest gap in their speech or, if there is none, its least certain moment."""
        gaps = [
            (round((next_t - t) / WINDOW_S), -person.speaking_probability, (t + next_t - WINDOW_S) / 2)
            for (t, person), (next_t, _) in zip(turn.spoken, turn.spoken[1:])
            if from_t <= t <= to_t
        ]
        return max(gaps)[-1]

    def _utterance(self, turn: Turn, end_t: float) -> Utterance:
        return Utterance(turn.id, round(turn.start_t, 3), round(end_t, 3), turn.facing(end_t))
