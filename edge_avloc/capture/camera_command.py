"""CSI cameras, which OpenCV's wheels cannot read, through `rpicam-vid`, `gst-launch-1.0` or the like."""

import fcntl
import os
import shlex
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from edge_avloc.capture.camera import LiveCamera, Shot, frame_bytes
from edge_avloc.capture.device import Fault
from edge_avloc.rig.settings import Camera

PIPE_BYTES = 1 << 20  # the most that Linux gives an ordinary user


class CommandCamera(LiveCamera):
    """Raw frames from a child process, on descriptor `{fd}` if the command names it, else on its standard output."""

    retry_s = 1.0
    first_frame_s = 10.0

    def __init__(self, command: str, settings: Camera, size: tuple[int, int], side: str, folder: Path) -> None:
        self._words = shlex.split(command)
        super().__init__(f"The {side} camera's command, {self._words[0]},", settings, size)
        self._folder = folder
        self._child: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        super().close()
        self._restart()

    def _restart(self) -> None:
        """Killing the child ends the thread's read."""
        super()._restart()
        if (child := self._child) and child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def _stream(self) -> None:
        self._changed_t = time.monotonic() + self.first_frame_s
        pixel_format = self._settings.format or "GREY"
        length = frame_bytes(pixel_format, self._size)
        with ExitStack() as stack:
            complaints = stack.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            read_fd, write_fd = os.pipe()
            pipe = stack.enter_context(open(read_fd, "rb"))
            with suppress(PermissionError):
                fcntl.fcntl(read_fd, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            self._child = child = self._spawn(write_fd, complaints.fileno())
            stack.callback(child.wait)
            stack.callback(self._restart)
            frames = 0
            while not self._reopen.is_set() and len(data := pipe.read(length)) == length:
                now = time.monotonic()  # a pipe carries no timestamps; exposure and transfer take about a frame
                t = now - 1 / self._settings.fps
                self.shots.append(Shot(t, self._size, pixel_format, np.frombuffer(data, np.uint8)))
                if not frames:
                    self._changed_t = now
                    self._delivering()
                if (frames := frames + 1) % 100 == 0:
                    complaints.truncate(0)  # some programs print a line a frame
            if not self._reopen.is_set():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)  # its last words may follow the closing of the pipe
                complaints.seek(max(0, complaints.seek(0, os.SEEK_END) - 200))
                last_words = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise self._fail("absent", f"has ended, saying {last_words!r}. Run it by hand, and check the camera.")

    def _spawn(self, write_fd: int, complaints_fd: int) -> "subprocess.Popen[bytes]":
        words = self._words
        values = {"fd": write_fd, "width": self._size[0], "height": self._size[1], "fps": self._settings.fps}
        for key, value in values.items():
            words = [word.replace(f"{{{key}}}", f"{value:g}") for word in words]
        try:
            return subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=complaints_fd if any("{fd}" in word for word in self._words) else write_fd,
                stderr=complaints_fd,
                pass_fds=[write_fd],
                cwd=self._folder,
                start_new_session=True,
            )
        except OSError as error:
            fault: Fault = "forbidden" if isinstance(error, PermissionError) else "absent"
            raise self._fail(fault, f"cannot be run: {error.strerror}. Install it, or correct `command`.") from None
        finally:
            os.close(write_fd)
