"""Voices for local readers. Like the tap it is guarded by file permissions, and idle until someone asks."""

import logging
import queue
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

import zmq

from edge_avloc.events import Event
from edge_avloc.messages import Snapshot
from edge_avloc.rig.settings import Endpoints
from edge_avloc.service.private import PrivateSocket
from edge_avloc.service.sockets import subscription_changes
from edge_avloc.voices.algebra import load_kernels
from edge_avloc.voices.parcels import SUFFIX, Parcel, pack
from edge_avloc.voices.voices import Moment, Voices

if TYPE_CHECKING:
    from edge_avloc.pipeline import Pipeline

log = logging.getLogger(__name__)
PARCELS = 32  # wait for each reader whose process is suspended; beyond that it loses some, and nobody else notices
BACKLOG = 50  # windows that may wait for a board that is too busy to separate them
LOOK_S = 0.25  # between looks at whether the service is stopping
LINGER_MS = 500


class VoiceServer:
    """The separation has a thread of its own, which works while the pipeline waits for its next window."""

    def __init__(self, network: Endpoints) -> None:
        load_kernels()
        self._context = zmq.Context()
        place = PrivateSocket(network.publish, network.tap, SUFFIX)
        self._socket, self._path = place.bind(self._context, zmq.XPUB, PARCELS)
        self._readers: dict[bytes, int] = {}  # how many parcels each has been sent
        self._moments: queue.Queue[Moment] = queue.Queue(BACKLOG)
        self._has_warned = self._is_closing = False
        self._thread = threading.Thread(target=self._serve, name="voices", daemon=True)
        self._thread.start()

    def offer(self, snapshot: Snapshot, pipeline: "Pipeline") -> None:
        """Call after every step. It never waits."""
        if self._readers:
            try:
                self._moments.put_nowait(Moment.of(snapshot, pipeline))
            except queue.Full:
                if not self._has_warned:
                    log.warning("The board cannot keep up with the voices, so they have gaps. Give it less to do.")
                self._has_warned = True

    def close(self) -> None:
        """Readers get the turns that were still open."""
        self._is_closing = True
        self._thread.join()
        self._socket.close(LINGER_MS)
        self._context.term()
        self._path.unlink(missing_ok=True)

    def _serve(self) -> None:
        while not self._is_closing:
            if self._readers or self._socket.poll(round(1000 * LOOK_S)):
                try:
                    self._serve_readers(Voices())
                except Exception:  # must not silence the readers for good
                    log.exception("The voices failed, and start afresh.")
                    self._readers = dict.fromkeys(self._readers, 0)

    def _serve_readers(self, voices: Voices) -> None:
        """Until the last has left. Nothing that they were told is kept."""
        while self._welcome(voices) and not (self._is_closing and self._moments.empty()):
            with suppress(queue.Empty):
                self._broadcast(voices.hear(self._moments.get(timeout=LOOK_S)))
        self._broadcast(voices.finish())
        self._moments = queue.Queue(BACKLOG)

    def _welcome(self, voices: Voices) -> bool:
        """Whether anyone is reading."""
        for is_new, reader in subscription_changes(self._socket):
            if is_new:
                self._readers[reader] = 0
                self._send(reader, voices.introduction())
            else:
                self._readers.pop(reader, None)
        return bool(self._readers)

    def _broadcast(self, events: list[Event]) -> None:
        for reader in self._readers if events else ():
            self._send(reader, events)

    def _send(self, reader: bytes, events: list[Event]) -> None:
        self._socket.send_multipart([reader, pack(Parcel(self._readers[reader], events))])
        self._readers[reader] += 1
