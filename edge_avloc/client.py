"""The robot's side of the sockets."""

import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import zmq

from edge_avloc.errors import InputError
from edge_avloc.event_queue import EventQueue
from edge_avloc.events import Event, Turns
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT, WINDOW_S, Control, Snapshot
from edge_avloc.reporter import Reporter
from edge_avloc.speech_log import SpeechLog

FRESH_S = 2 * WINDOW_S
GONE_S = 1.0  # without a snapshot, the service has stopped
CONNECTING_S = 0.3
RECAP_S = 2.0  # the longest that a new client waits to be told who spoke before it
RENEWAL_S = 1.0  # of the robot's speech: far inside the service's 30 s, so that a restarted one soon knows
CLOSING_S = 1.0
UNIX_TIMES_FROM = 1e9


class Client(Reporter):
    """Receives snapshots and reports what the robot does, across restarts of the service. Threads may share one.

    The arguments are the rig's settings in [network].
    """

    def __init__(self, publish: str = PUBLISH_ENDPOINT, control: str = CONTROL_ENDPOINT, tap: bool | str = True):
        super().__init__()
        self._publish, self._tap = publish, tap
        self._context = zmq.Context()
        self._snapshots, self._control = self._context.socket(zmq.SUB), self._context.socket(zmq.PUSH)
        self._snapshots.subscribe(b"")
        # A subscriber sends nothing, so only probes tell it that the service's board has lost power.
        self._snapshots.tcp_keepalive = self._snapshots.tcp_keepalive_idle = self._snapshots.tcp_keepalive_intvl = 1
        self._control.immediate, self._control.sndhwm, self._control.linger = True, 64, 200
        for connection, endpoint in ((self._snapshots, publish), (self._control, control)):
            try:
                connection.connect(endpoint)
            except zmq.ZMQError:
                self._context.destroy(linger=0)
                raise InputError(f"{endpoint!r} is no endpoint. Write it like {PUBLISH_ENDPOINT}.") from None
        self._made_t, self._process, self._name = time.monotonic(), os.getpid(), secrets.token_hex(4)
        self._sending = threading.RLock()
        self._news = threading.Condition()
        self._unread: Snapshot | msgspec.DecodeError | None = None
        self._received_t = -math.inf
        self._speech, self._has_recap = SpeechLog(), False
        self._unix_ahead_s = math.inf  # of the snapshots' clock; a replay has no such time
        self._readers: dict[EventQueue, Turns | None] = {}  # of events; those with voices get them from the service
        self._closed = False
        self._bell, self._bell_push = socket.socketpair()  # wakes the thread, which alone may close the sockets
        self._thread = threading.Thread(target=self._run, name="edge-avloc client", daemon=True)
        self._thread.start()

    def get(self, timeout: float | None = None) -> Snapshot:
        """The newest snapshot not yet returned, or else the next. Raises TimeoutError after `timeout` seconds."""
        _refuse_fork(self._process)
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
            raise self._no_snapshot(news)
        return news

    def __iter__(self) -> Iterator[Snapshot]:
        """Always the newest snapshot, until the client is closed."""
        with suppress(EOFError):
            while True:
                yield self.get()

    def events(self, voices: bool = False) -> "Events":
        """All that happens from now on, in order, starting with an `Arrival` for everyone who is there already.

        With `voices` each `Utterance` has its samples. That works only on the service's own computer.
        """
        _refuse_fork(self._process)
        queue = EventQueue()
        if voices:
            from edge_avloc.voices.reader import VoiceReader  # it needs NumPy

            reader = VoiceReader(self._publish, self._tap, queue, self._service_runs)
            threading.Thread(target=reader.run, name="edge-avloc voices", daemon=True).start()
        with self._news:
            self._readers[queue] = None if voices else Turns()
            if self._closed:
                queue.close()
        return Events(queue)

    def who_spoke(self, start_t: float, end_t: float) -> dict[int, float]:
        """Each id's share of the speech between two times in the last 60 s, largest first; empty if there was none.

        The times are on the clock of `Snapshot.t` (`time.monotonic()` on the board) or of `Snapshot.t_unix`.
        Raises LookupError rather than call a time silent of which the most is unknown.
        """
        _refuse_fork(self._process)
        with self._news:
            self._news.wait_for(lambda: self._has_recap or self._closed, self._made_t + RECAP_S - time.monotonic())
            ahead_s = self._unix_ahead_s if start_t > UNIX_TIMES_FROM else 0.0
            speech, span = self._speech, (start_t - ahead_s, end_t - ahead_s)
            if (shares := speech.shares(*span)) or speech.knows_most_of(*span, is_current=self._service_runs()):
                return shares
            known = f"it knows of t = {speech.since_t:.1f} to {speech.until_t:.1f}" if speech.run_id else "it is silent"
        raise LookupError(
            f"The service on {self._publish} cannot tell who spoke from {start_t:.1f} to {end_t:.1f}: {known}. Ask of "
            "the last 60 s of its run, by time.monotonic() on its computer or by time.time()."
        )

    def close(self) -> None:
        """Ends every loop over this client. Any thread or signal handler may call it, any number of times."""
        if os.getpid() != self._process:  # the sockets are the parent's
            return
        self._closed = True
        with suppress(OSError):  # already closed
            self._bell_push.shutdown(socket.SHUT_WR)
        self._thread.join(CLOSING_S)  # for the last reports to leave

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _service_runs(self) -> bool:
        return time.monotonic() - self._received_t < GONE_S

    def _no_snapshot(self, error: Exception) -> InputError:
        return InputError(f"{self._publish} sent no snapshot: {error}. Check the port and the service's version.")

    def _report_speaking(self, more_blocks: int) -> None:
        _refuse_fork(self._process)
        super()._report_speaking(more_blocks)

    def _send(self, report: Control) -> bool:
        _refuse_fork(self._process)
        if report.robot_speaking is not None:
            report = msgspec.structs.replace(report, sender=self._name)
        with self._sending, suppress(zmq.Again):
            if not self._control.closed:
                if (connecting_s := self._made_t + CONNECTING_S - time.monotonic()) > 0:
                    self._control.poll(math.ceil(1000 * connecting_s), zmq.POLLOUT)
                self._control.send(msgspec.json.encode(report), zmq.DONTWAIT)
                return True
        return False

    def _run(self) -> None:
        """Receives all the time, so that `who_spoke` and `events` know of the moments when the program was busy."""
        decoder, poller, renewal_t = msgspec.json.Decoder(Snapshot), zmq.Poller(), time.monotonic() + RENEWAL_S
        for source in (self._snapshots, self._bell):
            poller.register(source, zmq.POLLIN)
        while not self._closed:
            if self._snapshots in dict(poller.poll(math.ceil(1000 * max(renewal_t - time.monotonic(), 0)))):
                try:
                    self._receive(decoder.decode(self._snapshots.recv()))
                except (msgspec.DecodeError, UnicodeError) as error:
                    self._receive(msgspec.DecodeError(str(error)))
            elif not self._service_runs():
                self._tell_readers(None)
            if time.monotonic() >= renewal_t:
                renewal_t = time.monotonic() + RENEWAL_S
                if self._speaking_blocks:
                    self._report_speaking(0)
        self._hang_up()

    def _receive(self, news: Snapshot | msgspec.DecodeError) -> None:
        with self._news:
            if isinstance(news, Snapshot):
                was_known_t = self._speech.until_t if self._speech.run_id == news.run_id else math.inf
                self._speech.add(news)
                if self._speech.since_t > was_known_t:  # some were lost, so ask for a recap
                    self._snapshots.subscribe(b"")
                self._has_recap |= bool(news.recap)
                self._unix_ahead_s = math.inf if news.t_unix is None else news.t_unix - news.t
                news = msgspec.structs.replace(news, recap=msgspec.UNSET)
            self._unread, self._received_t = news, time.monotonic()
            self._tell_readers(news)
            self._news.notify_all()

    def _tell_readers(self, news: Snapshot | msgspec.DecodeError | None) -> None:
        """None says that the service has stopped."""
        with self._news:
            self._readers = {queue: turns for queue, turns in self._readers.items() if not queue.is_closed}
            for queue, turns in self._readers.items():
                if isinstance(news, msgspec.DecodeError):
                    queue.close(self._no_snapshot(news))
                elif turns:
                    queue.extend(turns.step(news) if news else turns.finish())

    def _hang_up(self) -> None:
        with self._news:
            self._news.notify_all()
            for queue in self._readers:
                queue.close()
        with self._speaking_lock, self._sending:
            if self._speaking_blocks:  # their own ends will come too late
                self._send(Control(robot_speaking=False))
            self._control.close()
        self._snapshots.close(linger=0)
        self._context.term()
        self._bell.close()
        self._bell_push.close()


class Events(Iterator[Event]):
    """One reader's events. A loop over them ends when they, or their client, are closed. Letting go closes them."""

    def __init__(self, queue: EventQueue) -> None:
        self._queue, self._process = queue, os.getpid()

    def get(self, timeout: float | None = None) -> Event:
        """The next event. Raises TimeoutError after `timeout` seconds."""
        _refuse_fork(self._process)
        return self._queue.get(timeout)

    def __next__(self) -> Event:
        try:
            return self.get()
        except EOFError:
            raise StopIteration from None

    def close(self) -> None:
        if os.getpid() == self._process:
            self._queue.close()

    __del__ = close


def _refuse_fork(maker_process: int) -> None:
    if os.getpid() != maker_process:
        raise RuntimeError("This Client was made before a fork, and works only in the parent. Make a new one here.")
