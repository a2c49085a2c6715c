"""The service under the virtual head of the test material: a V4L2 camera and a sound device that play a recording."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tomlkit
import zmq

from bench.material import SHARED

HOLD = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def free_endpoints() -> dict[str, str]:
    """A [network] table."""
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]
    return {key: f"tcp://127.0.0.1:{port}" for key, port in zip(("publish", "control"), ports)}


class VirtualHead:
    """Plays `scene` in a loop. Programs started with `env` find its devices."""

    def __init__(self, scene: Path, lead_s: float = 0.0) -> None:
        self.scene = scene
        command = [sys.executable, SHARED / "rig/virtual_head.py", "--lead", str(lead_s), scene]
        self._process = subprocess.Popen(
            [*command, "--", sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.env = json.loads(self._process.stdout.readline())
        self.start_t, self.loop_s = float(self.env["VIRTUAL_HEAD_T0"]), float(self.env["VIRTUAL_HEAD_LOOP_S"])

    def write_rig(self, folder: Path) -> Path:
        """The scene's rig, with these devices and free ports."""
        rig = tomlkit.loads((self.scene / "rig.toml").read_text())
        rig["camera"]["device"] = self.env["VIRTUAL_HEAD_CAMERA"]
        rig["network"] = free_endpoints()
        if calibration := rig["camera"].get("calibration"):
            shutil.copy(self.scene / calibration, folder)
        (folder / "rig.toml").write_text(tomlkit.dumps(rig))
        return folder / "rig.toml"

    def set(self, sense: str, state: str) -> float:
        """Puts the "camera" or "microphones" in the state "stall", "unplug" or "ok". Returns the time."""
        Path(self.env[f"VIRTUAL_HEAD_{'CAMERA' if sense == 'camera' else 'AUDIO'}_CONTROL"]).write_text(state)
        return time.monotonic()

    @contextmanager
    def frozen_sound_server(self):
        """While this lasts, PortAudio's calls hang."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(self.env["PULSE_SERVER"].removeprefix("unix:"))
            pid = struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        os.kill(pid, signal.SIGSTOP)
        try:
            yield time.monotonic()
        finally:
            os.kill(pid, signal.SIGCONT)

    def close(self) -> None:
        self._process.communicate(timeout=20)


class Service:
    """`edge-avloc run`, and a subscriber that keeps every message with the time of its arrival, `received_t`."""

    def __init__(self, rig_path: Path, env: dict[str, str] | None = None) -> None:
        self.rig_path, self.network = rig_path, tomlkit.loads(rig_path.read_text()).unwrap()["network"]
        self.messages: list[dict] = []
        self._news = threading.Condition()
        self._context = zmq.Context()
        subscriber = self._context.socket(zmq.SUB)
        subscriber.reconnect_ivl = 20
        subscriber.subscribe(b"")
        subscriber.connect(self.network["publish"])
        threading.Thread(target=self._receive, args=(subscriber,), daemon=True).start()
        self._log_path = rig_path.with_name("service.log")
        self.start_t = time.monotonic()
        with self._log_path.open("w") as log:
            command = [sys.executable, "-m", "edge_avloc", "run", "--rig", rig_path]
            self.process = subprocess.Popen(command, env=env or os.environ, stderr=log)

    @property
    def log(self) -> str:
        return self._log_path.read_text()

    def wait(self, condition=lambda message: True, timeout_s: float = 20.0) -> dict:
        """The next message that meets the condition."""
        index, deadline = len(self.messages), time.monotonic() + timeout_s
        while time.monotonic() < deadline and self.process.poll() is None:
            with self._news:
                if index == len(self.messages):
                    self._news.wait(0.5)
            for message in self.messages[index:]:
                index += 1
                if condition(message):
                    return message
        raise TimeoutError(f"The last message was {self.messages[-1:]}, and the log says:\n{self.log}")

    def stop(self) -> float:
        """Sends SIGTERM, and returns how long the process took to end."""
        started = time.monotonic()
        self.process.terminate()
        self.process.wait(20)
        return time.monotonic() - started

    def close(self) -> None:
        try:
            self.stop()
        finally:
            self.process.kill()
            self._context.term()

    def _receive(self, subscriber: zmq.Socket) -> None:
        try:
            while data := subscriber.recv():
                received_t = time.monotonic()
                with self._news:
                    self.messages.append(json.loads(data) | {"received_t": received_t})
                    self._news.notify_all()
        except zmq.ContextTerminated:
            subscriber.close(linger=0)


def healthy(message: dict) -> bool:
    return {message["health"]["camera"], message["health"]["microphones"]} <= {"ok", "absent"}
