"""The events of a pipeline that runs in the reader's own program."""

from typing import TYPE_CHECKING

from edge_avloc.event_queue import EventQueue
from edge_avloc.events import Event, Turns
from edge_avloc.messages import Snapshot
from edge_avloc.voices.voices import Moment, Voices

if TYPE_CHECKING:
    from edge_avloc.pipeline import Pipeline


class EventLog:
    def __init__(self) -> None:
        self.voices = False  # whether utterances get their samples; a change ends the turns that are open
        self._turns, self._unread = Turns(), EventQueue()

    def add(self, snapshot: Snapshot, pipeline: "Pipeline") -> None:
        """Call after every step."""
        if self.voices != isinstance(self._turns, Voices):
            earlier, self._turns = self._turns, Voices() if self.voices else Turns()
            self._unread.extend(self._turns.take_over(earlier))
        if isinstance(self._turns, Voices):
            self._unread.extend(self._turns.hear(Moment.of(snapshot, pipeline)))
        else:
            self._unread.extend(self._turns.step(snapshot))

    def finish(self) -> None:
        """Ends the turns that are still open."""
        self._unread.extend(self._turns.finish())

    def take(self) -> list[Event]:
        """The events since the last call."""
        return [self._unread.get() for _ in range(len(self._unread))]
