"""How the service tells people and systemd about itself."""

import logging
import math
import os
import socket
from contextlib import suppress

from edge_avloc.messages import Health, Snapshot

log = logging.getLogger(__name__)
compiler_log = logging.getLogger("edge_avloc.runtime.kernel_cache")  # by name, since importing it loads numba
NOTIFY_S = 1.0
COMPILING_S = 120


def describe(health: Health) -> str:
    return " ".join([f"Camera {health.camera}, microphones {health.microphones}.", *health.warnings])


class HealthLog:
    """One line for each change of health."""

    def __init__(self) -> None:
        self._last: tuple[str, str, list[str]] | None = None

    def note(self, health: Health) -> None:
        if (state := (health.camera, health.microphones, health.warnings)) != self._last:
            self._last = state
            log.log(logging.WARNING if health.warnings else logging.INFO, describe(health))


class Systemd(logging.Handler):
    """sd_notify(3). Only a published snapshot feeds the watchdog, so a hung pipeline is restarted."""

    def __init__(self) -> None:
        super().__init__()
        address = os.environ.pop("NOTIFY_SOCKET", "")  # not for the cameras' commands
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._next_t = -math.inf
        compiler_log.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        """Compiling takes minutes on a small board, so each word of its progress earns more time."""
        if self._address:
            alive = "\nWATCHDOG=1" if self._next_t > -math.inf else ""  # before READY, it would start the watchdog
            self._send(f"STATUS={record.getMessage()}\nEXTEND_TIMEOUT_USEC={COMPILING_S * 1_000_000}{alive}")

    def progress(self, snapshot: Snapshot) -> None:
        if self._address and snapshot.t >= self._next_t:
            self._next_t = snapshot.t + NOTIFY_S
            health = snapshot.health
            status = f"People: {len(snapshot.people)}. Overruns: {health.overruns}. {describe(health)}"
            self._send(f"READY=1\nWATCHDOG=1\nSTATUS={' '.join(status.split())[:500]}")

    def close(self) -> None:
        compiler_log.removeHandler(self)
        if self._address:
            self._send("STOPPING=1")
        self._address = ""  # logging closes every handler again at exit
        super().close()

    def _send(self, text: str) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(text.encode(), socket.MSG_DONTWAIT, self._address)
