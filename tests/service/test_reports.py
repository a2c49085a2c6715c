"""What systemd is told."""

import socket
from contextlib import closing

from edge_avloc.service.reports import Systemd, compiler_log
from tests.voices.scripts import snapshots


def test_compiling_earns_time_but_feeds_the_watchdog_only_once_the_service_is_ready(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(20)
        with closing(Systemd()) as systemd:
            compiler_log.warning("Compiling")
            systemd.progress(next(snapshots(".")))
            compiler_log.warning("Compiling")
        early, ready, late, last = (manager.recv(4096).decode() for _ in range(4))
    assert "EXTEND_TIMEOUT_USEC" in early and "WATCHDOG" not in early
    assert "READY=1" in ready and "WATCHDOG=1" in late and last == "STOPPING=1"
