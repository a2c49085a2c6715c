"""Follows the service through its restarts, and knows why there is nothing to show. Idle unless a page keeps asking."""

import math
import threading
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import zmq

from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.settings import Endpoints
from edge_avloc.service.history import MESSAGES_S, HistoryReader, Moment, has_sound
from edge_avloc.service.tap import TapReader, find_service, usual_network
from edge_avloc.service.tapped import Tapped

PATIENCE_S = 1.0  # for a window, before saying why there is none
OLD_S = 1.0  # a window that reaches the viewer later than this is not live
IDLE_S = 3.0
RETRY_S = 0.5

CONNECTING = "Connecting to the service."
NO_SERVICE = (
    "No service is running. Start it with `edge-avloc run`, or see `systemctl status edge-avloc`. "
    "If it has a [network] of its own, give the viewer that rig with `--rig`."
)
STARTING = (
    "The service is starting. That takes seconds, or minutes if it has to compile. "
    "`systemctl status edge-avloc`, or the terminal in which it runs, shows how far it is."
)
NO_TAP = (
    "The service runs, but offers this user no pictures. Remove `tap = false` from its rig and restart it, "
    "or run the viewer as the service's user."
)
STALLED = "The service has stopped sending. See `systemctl status edge-avloc`, or the terminal in which it runs."
BEHIND = "The pictures arrive too late to be live: this computer is too busy. Stop what else runs on it."


class News(NamedTuple):
    tapped: Tapped
    moments: list[Moment]  # up to that window


class Follower:
    """One thread runs `follow`, and the others ask. `network` names a service; without it, any will do."""

    def __init__(self, network: Endpoints | None) -> None:
        self._network = network
        self._last_network: Endpoints | None = None  # of the service that last sent a window
        self._changed = threading.Condition()
        self._asked_t, self._is_closed = -math.inf, False
        self._newest: News | None = None
        self._sender: tuple[Path, int] | None = None  # that service's tap
        self.problem = CONNECTING

    def next(self) -> News | None:
        """The next window, so that a page is paced by the service. Without one, `problem` says why."""
        with self._changed:
            self._asked_t, seen = time.monotonic(), self._newest
            self._changed.notify_all()
            is_new = self._changed.wait_for(lambda: self._newest and self._newest is not seen, PATIENCE_S)
            return self._newest if is_new else None

    def follow(self) -> None:
        while self._wait_until_watched():
            try:
                if tap := self._find():
                    self._read(tap)
                else:
                    self.problem = self._why_no_tap()
            except (InputError, OSError, zmq.ZMQError) as error:
                self.problem = str(error)
                time.sleep(RETRY_S)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _is_watched(self) -> bool:
        return time.monotonic() - self._asked_t < IDLE_S and not self._is_closed

    def _wait_until_watched(self) -> bool:
        with self._changed:
            if not self._is_watched():
                self._newest, self.problem = None, CONNECTING
            self._changed.wait_for(lambda: self._is_watched() or self._is_closed)
            return not self._is_closed

    def _find(self) -> tuple[Path, int] | None:
        """A tap, and when it was made, which tells a restarted service from the one before."""
        path = find_service(self._network)
        return (path, path.stat().st_ctime_ns) if path else None

    def _read(self, tap: tuple[Path, int]) -> None:
        moments: deque[Moment] = deque(maxlen=round(MESSAGES_S / WINDOW_S))
        with closing(TapReader(tap[0], internals=True)) as reader:
            while self._is_watched():
                tapped = reader.next(RETRY_S)
                if not tapped and self._find() != tap:
                    return
                if not tapped:
                    self.problem = STALLED if tap == self._sender else STARTING
                elif time.monotonic() - tapped.made_t > OLD_S:
                    self.problem = BEHIND
                elif tapped.internals:  # or else the wish for them is still on its way
                    self._sender, self._last_network = tap, tapped.rig.network
                    self._announce(tapped, moments, tap[0])

    def _announce(self, tapped: Tapped, moments: deque[Moment], tap: Path) -> None:
        snapshot = tapped.snapshot
        assert snapshot
        last = moments[-1].snapshot if moments else None
        if not last or (last.run_id, last.seq + 1) != (snapshot.run_id, snapshot.seq):  # the service knows the rest
            moments.clear()
            moments.extend(each for each in HistoryReader(tap).recalled.moments if each.snapshot.t < snapshot.t)
        moments.append(Moment(snapshot, has_sound(tapped.window)))
        with self._changed:
            self._newest, self.problem = News(tapped, list(moments)), STALLED
            self._changed.notify_all()

    def _why_no_tap(self) -> str:
        """Listens for a moment where the messages would be."""
        publish = (self._network or self._last_network or usual_network()).publish
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.SUB)
        with socket, socket.get_monitor_socket(zmq.EVENT_CONNECTED) as events:
            socket.linger = 0
            socket.subscribe(b"")
            socket.connect(publish.replace("//*:", "//127.0.0.1:"))
            time.sleep(RETRY_S)
            is_publishing, is_bound = socket.poll(0), events.poll(0)
            socket.disable_monitor()
        if self._find():
            return STARTING
        return NO_TAP if is_publishing else STARTING if is_bound else NO_SERVICE
