"""The control socket: what the robot says of itself, checked and dated on arrival."""

import threading
import time
from collections import deque
from contextlib import suppress

import msgspec
import zmq

from edge_avloc.messages import MAX_CONTROL_BYTES, Control
from edge_avloc.service.sockets import bind
from edge_avloc.windows.window import Window

SPEAKING_LAPSE_S = 30.0
OLDEST_S, FURTHEST_AHEAD_S = 10.0, 2.0  # a `t` further from now is on another clock
WARNING_S = 3.0
INBOX = 512


class ControlInbox:
    """Turns bytes into dated messages, and hands each to the window that it belongs to. Reads no clock."""

    def __init__(self) -> None:
        self._decoder = msgspec.json.Decoder(Control)
        # Apart, so that a flood of poses cannot push out the end of the robot's speech.
        self._poses: deque[Control] = deque(maxlen=INBOX)
        self._speech: deque[Control] = deque(maxlen=INBOX)
        self._lapse_t: dict[str | None, float] = {}  # of each sender that says the robot speaks
        self._warnings: dict[str, tuple[str, float]] = {}  # for each kind of mistake, a text and when it expires
        self._lock = threading.Lock()

    def receive(self, data: bytes, now: float) -> None:
        if len(data) > MAX_CONTROL_BYTES:
            return self._drop("size", "it is over 4 kB. Send one pose a message", now)
        try:
            message = self._decoder.decode(data)
        except (msgspec.DecodeError, ValueError) as error:
            cause = ascii(str(error)[:100])[1:-1]  # it may quote the sender
            return self._drop("form", f'it is malformed ({cause}). Send JSON such as {{"robot_speaking": true}}', now)
        if message.t is None:
            message = msgspec.structs.replace(message, t=round(now, 6))
        elif not now - OLDEST_S <= message.t <= now + FURTHEST_AHEAD_S:
            return self._drop(
                "clock", "its `t` is on another clock. Use this computer's time.monotonic(), or none", now
            )
        with self._lock:
            (self._poses if message.robot_speaking is None else self._speech).append(message)

    def fill(self, window: Window) -> None:
        """Adds the messages dated up to the window's end, and the warnings."""
        due: list[Control] = []
        with self._lock:
            for queue in filter(None, (self._poses, self._speech)):
                due += [message for message in queue if _t(message) <= window.end_t]
                later = [message for message in queue if _t(message) > window.end_t]
                queue.clear()
                queue.extend(later)
            window.warnings += [text for text, until_t in self._warnings.values() if window.end_t < until_t]
        window.controls = [self._merged(message) for message in sorted(due, key=_t)]
        if self._lapse_t:
            self._lapse_t = {sender: t for sender, t in self._lapse_t.items() if t > window.end_t}
            if not self._lapse_t:
                window.controls.append(Control(t=window.end_t, robot_speaking=False))

    def _merged(self, message: Control) -> Control:
        """The robot speaks while any sender says so."""
        if message.robot_speaking is None:
            return message
        if message.robot_speaking:
            self._lapse_t[message.sender] = _t(message) + SPEAKING_LAPSE_S
        else:
            self._lapse_t.pop(message.sender, None)
        return msgspec.structs.replace(message, robot_speaking=bool(self._lapse_t), sender=None)

    def _drop(self, kind: str, cause: str, now: float) -> None:
        """While one kind of mistake goes on, its first text stands, so that a flood makes one line in the log."""
        with self._lock:
            text, until_t = self._warnings.get(kind, ("", now))
            self._warnings[kind] = text if now < until_t else f"Dropped a control message: {cause}.", now + WARNING_S


def _t(message: Control) -> float:
    return message.t or 0.0


class ControlSocket:
    """Fills an inbox from a thread of its own, since a pose is only as good as its time of arrival."""

    def __init__(self, endpoint: str) -> None:
        self.inbox = ControlInbox()
        self._context = zmq.Context()
        self._socket = bind(self._context, zmq.PULL, endpoint, "control", queue=16)
        threading.Thread(target=self._receive, name="control", daemon=True).start()

    def close(self) -> None:
        self._context.term()

    def _receive(self) -> None:
        with self._socket, suppress(zmq.ContextTerminated):
            while True:
                self.inbox.receive(self._socket.recv(), time.monotonic())
