"""Events that wait for their reader."""

import logging
import threading
from collections import deque

from edge_avloc.events import Event, Utterance

log = logging.getLogger(__name__)
MAX_EVENTS = 10_000
MAX_SAMPLES = 10 * 60 * 16_000  # ten minutes of voices, 38 MB


class EventQueue:
    """Past its bounds the oldest go, and the reader is warned. Threads may share it."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._samples = 0
        self._has_dropped = False
        self._ending: Exception | None = None
        self._news = threading.Condition()

    def __len__(self) -> int:
        return len(self._events)

    @property
    def is_closed(self) -> bool:
        return self._ending is not None

    def extend(self, events: list[Event]) -> None:
        with self._news:
            self._events += events
            self._samples += sum(map(_samples, events))
            while len(self._events) > MAX_EVENTS or self._samples > MAX_SAMPLES:
                self._samples -= _samples(self._events.popleft())
                self._has_dropped = True
            self._news.notify_all()

    def get(self, timeout: float | None = None) -> Event:
        with self._news:
            if not self._news.wait_for(lambda: self._events or self._ending, timeout):
                raise TimeoutError(f"No event in {timeout} s.")
            if self._ending:
                raise self._ending
            if self._has_dropped:  # said only now, since a program that never reads has lost nothing
                log.warning("The oldest events were dropped: over 10,000, or ten minutes of voices, were left unread.")
                self._has_dropped = False
            event = self._events.popleft()
            self._samples -= _samples(event)
            return event

    def close(self, cause: Exception | None = None) -> None:
        """From now on `get` raises the `cause`, or else EOFError."""
        with self._news:
            self._ending = self._ending or cause or EOFError("The events are closed.")
            self._news.notify_all()


def _samples(event: Event) -> int:
    return len(event.samples) if isinstance(event, Utterance) and event.samples is not None else 0
