"""The client's end of the voices' socket."""

import logging
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import zmq

from edge_avloc.errors import InputError
from edge_avloc.event_queue import EventQueue
from edge_avloc.events import Arrival, Departure, Event, Utterance
from edge_avloc.messages import Person
from edge_avloc.service.private import PrivateSocket
from edge_avloc.voices.parcels import SUFFIX, Parcel, unpack

log = logging.getLogger(__name__)
LOOK_MS = 400  # between looks at whether the service is still there, and the reader too
MISSES = 3  # looks in a row that find snapshots but no voices, which is more than a restart explains
QUEUE = 4  # parcels; the events wait in their own queue, which knows their size


class VoiceReader:
    """Fills `queue` until that is closed, across restarts of the service."""

    def __init__(self, publish: str, tap: bool | str, queue: EventQueue, service_runs: Callable[[], bool]) -> None:
        if not _is_local(publish):
            raise InputError(f"Voices never leave the service's computer, and {publish} is another. Run this there.")
        self._place, self._queue, self._service_runs = PrivateSocket(publish, tap, SUFFIX), queue, service_runs
        self._path: Path | None = None
        self._misses = 0
        self._number = -1
        self._present: dict[int, Person] = {}
        self._t = 0.0

    def run(self) -> None:
        try:
            with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
                subscriber.linger, subscriber.rcvhwm = 0, QUEUE
                subscriber.subscribe(secrets.token_bytes(8))
                self._look_for_service(subscriber)
                while not self._queue.is_closed:
                    if subscriber.poll(LOOK_MS):
                        self._queue.extend(self._open(unpack(subscriber.recv_multipart()[-1])))
                    else:
                        self._look_for_service(subscriber)
        except Exception as error:  # the reader's to see, or it would wait for ever
            self._queue.close(error)

    def _look_for_service(self, subscriber: zmq.Socket) -> None:
        path = self._place.find()
        if path and path != self._path:
            if self._path:
                subscriber.disconnect(f"ipc://{self._path}")
            subscriber.connect(f"ipc://{path}")
            self._path = path
        self._misses = self._misses + 1 if not path and self._service_runs() else 0
        if self._misses >= MISSES:
            raise InputError(
                "The service is running, but offers this user no voices. Run both as one user, or install it as the "
                "systemd service. Its rig needs [microphones], and `tap` in [network] must not be false; if that is a "
                "path, give it as Client(tap=...)."
            )

    def _open(self, parcel: Parcel) -> list[Event]:
        events = parcel.events
        if parcel.number == 0:  # a new run, whose ids mean other people
            events = [*(Departure(id_, self._t, person) for id_, person in self._present.items()), *events]
        elif parcel.number != self._number + 1:
            log.warning("Some events were dropped, because this program was suspended for long.")
        self._number = parcel.number
        for event in events:
            self._t = max(self._t, event.end_t if isinstance(event, Utterance) else event.t)
            if isinstance(event, Arrival):
                self._present[event.id] = event.person
            elif isinstance(event, Departure):
                self._present.pop(event.id, None)
        return events


def _is_local(endpoint: str) -> bool:
    """Only an address of this computer can be bound."""
    if not endpoint.startswith("tcp://"):
        return True
    with socket.socket() as probe:
        try:
            probe.bind((endpoint.removeprefix("tcp://").rpartition(":")[0], 0))
        except OSError:
            return False
    return True
