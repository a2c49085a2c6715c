"""The robot's side of the sockets."""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import zmq

from edge_avloc.errors import InputError
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT, WINDOW_S, Control, Snapshot
from edge_avloc.reporter import Reporter

HISTORY_S = 60.0
FRESH_S = 2 * WINDOW_S
CONNECTING_S = 0.3
RENEWAL_S = 1.0  # far inside the service's 30 s, so that a restarted one soon knows
UNIX_TIMES_FROM = 1e9


class Client(Reporter):
    """Receives snapshots and reports what the robot does, across restarts of the service. Threads may share one."""

    def __init__(self, publish: str = PUBLISH_ENDPOINT, control: str = CONTROL_ENDPOINT) -> None:
        super().__init__()
        self._publish = publish
        self._context = zmq.Context()
        self._snapshots, self._control = self._context.socket(zmq.SUB), self._context.socket(zmq.PUSH)
        self._snapshots.subscribe(b"")
        # A subscriber sends nothing, so only probes tell it that the service's board has lost power.
        self._snapshots.tcp_keepalive = self._snapshots.tcp_keepalive_idle = self._snapshots.tcp_keepalive_intvl = 1
        self._control.immediate, self._control.sndhwm, self._control.linger = True, 64, 200
        for socket, endpoint in ((self._snapshots, publish), (self._control, control)):
            try:
                socket.connect(endpoint)
            except zmq.ZMQError:
                self._context.destroy(linger=0)
                raise InputError(f"{endpoint!r} is no endpoint. Write it like {PUBLISH_ENDPOINT}.") from None
        self._connected_by_t = time.monotonic() + CONNECTING_S
        self._sending = threading.RLock()
        self._news = threading.Condition()
        self._unread: Snapshot | msgspec.DecodeError | None = None
        self._received_t = -math.inf
        self._history: deque[Snapshot] = deque(maxlen=round(HISTORY_S / WINDOW_S))
        self._closed = False
        threading.Thread(target=self._receive, name="edge-avloc client", daemon=True).start()

    def get(self, timeout: float | None = None) -> Snapshot:
        """The newest snapshot not yet returned, or else the next. Raises TimeoutError after `timeout` seconds."""
        with self._news:
            if time.monotonic() - self._received_t > FRESH_S:  # the last words of a service that has stopped
                self._unread = None
            self._news.wait_for(lambda: self._unread or self._closed, timeout)
            news, self._unread = self._unread, None
        if self._closed:
            raise EOFError("The client is closed.")
        if news is None:
            raise TimeoutError(f"No message on {self._publish} in {timeout} s. Is edge-avloc running?")
        if isinstance(news, msgspec.DecodeError):
            raise InputError(f"{self._publish} sent no snapshot: {news}. Check the port and the service's version.")
        return news

    def __iter__(self) -> Iterator[Snapshot]:
        """Always the newest snapshot, until the client is closed."""
        with suppress(EOFError):
            while True:
                yield self.get()

    def who_spoke(self, start_t: float, end_t: float) -> dict[int, float]:
        """Each id's share of the speech between two times in the last 60 s, largest first; empty if there was none.

        The times are on the clock of `Snapshot.t` (`time.monotonic()` on the board) or of `Snapshot.t_unix`.
        """
        spoken_s: dict[int, float] = defaultdict(float)
        for snapshot in self._history.copy():
            t = (snapshot.t_unix or 0.0) if start_t > UNIX_TIMES_FROM else snapshot.t
            if (overlap_s := min(t, end_t) - max(t - WINDOW_S, start_t)) > 1e-5:
                for person in snapshot.people:
                    if person.speaking:
                        spoken_s[person.id] += overlap_s
        total_s = sum(spoken_s.values())
        return {person: spoken_s[person] / total_s for person in sorted(spoken_s, key=lambda p: -spoken_s[p])}

    @contextmanager
    def robot_speaking(self) -> Iterator[None]:
        """While this lasts, the robot's own voice is credited to nobody. Blocks may overlap."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(RENEWAL_S):
                self._report_speaking(0)

        with super().robot_speaking():
            threading.Thread(target=renew, name="edge-avloc speaking", daemon=True).start()
            try:
                yield
            finally:
                done.set()

    def close(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify_all()
        with self._sending:
            self._control.close()
        self._context.term()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, report: Control) -> bool:
        with self._sending, suppress(zmq.Again):
            if not self._control.closed:
                if (connecting_s := self._connected_by_t - time.monotonic()) > 0:
                    self._control.poll(math.ceil(1000 * connecting_s), zmq.POLLOUT)
                self._control.send(msgspec.json.encode(report), zmq.DONTWAIT)
                return True
        return False

    def _receive(self) -> None:
        """Runs all the time, so that `who_spoke` knows of the moments when the program was busy."""
        decoder = msgspec.json.Decoder(Snapshot)
        with suppress(zmq.ContextTerminated):
            while True:
                news: Snapshot | msgspec.DecodeError
                try:
                    news = snapshot = decoder.decode(self._snapshots.recv())
                    if self._history and self._history[-1].run_id != snapshot.run_id:  # its ids mean other people
                        self._history.clear()
                    self._history.append(snapshot)
                except (msgspec.DecodeError, UnicodeError) as error:
                    news = msgspec.DecodeError(str(error))
                with self._news:
                    self._unread, self._received_t = news, time.monotonic()
                    self._news.notify_all()
        self._snapshots.close(linger=0)
