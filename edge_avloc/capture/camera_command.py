"""CSI cameras, which OpenCV's wheels cannot read, through `rpicam-vid`, `gst-launch-1.0` or the like."""

import fcntl
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge_avloc.capture.camera import LiveCamera, Shot, frame_bytes
from edge_avloc.capture.device import DeviceError, Fault
from edge_avloc.rig.settings import Camera

PIPE_BYTES = 1 << 20  # the most that Linux gives an ordinary user
GENTLE_S = 2.0  # for a command to end by itself. A killed one can leave the Jetson's camera daemon stuck
FRAMES_OF_WORDS = 100  # after which what a command has said is forgotten: some print a line a frame
WORDS_BYTES, QUOTED_CHARACTERS = 1 << 16, 200
COMPLAINT = re.compile(r"error|erroneous|fail|unable|cannot|could not", re.IGNORECASE)
DECORATION = re.compile(r"\x1b\[[\d;]*m|\[[\d:.]+\]")  # colours, and the times and thread ids that libcamera prints


class Run:
    """One run of a command, which writes frames to `pipe`."""

    def __init__(self, words: list[str], folder: Path) -> None:
        read_fd, write_fd = os.pipe()
        self.pipe = open(read_fd, "rb")  # noqa: SIM115 (see `close`)
        self._said = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._killer = threading.Timer(GENTLE_S, self._signal, [signal.SIGKILL])
        self._killer.daemon = True
        self._not_yet_stopped = threading.Semaphore()
        with suppress(PermissionError):
            fcntl.fcntl(read_fd, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        try:
            self._child = subprocess.Popen(
                [word.replace("{fd}", str(write_fd)) for word in words],
                stdin=subprocess.DEVNULL,
                stdout=self._said if any("{fd}" in word for word in words) else write_fd,
                stderr=self._said,
                pass_fds=[write_fd],
                cwd=folder,
                start_new_session=True,
            )
        except OSError:
            self.pipe.close()
            self._said.close()
            raise
        finally:
            os.close(write_fd)

    def words(self) -> str:
        """Its first complaint, since later ones follow from that. Else its last line."""
        with suppress(OSError, ValueError):  # another thread has just closed it
            start = max(0, os.fstat(self._said.fileno()).st_size - WORDS_BYTES)
            text = os.pread(self._said.fileno(), WORDS_BYTES, start).decode(errors="replace")
            lines = [" ".join(line.split()) for line in DECORATION.sub("", text).splitlines() if line.strip()]
            return next(filter(COMPLAINT.search, lines), lines[-1] if lines else "")[-QUOTED_CHARACTERS:]
        return ""

    def forget_words(self) -> None:
        self._said.truncate(0)

    def last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(0.2)  # they may follow the closing of the pipe
        return self.words()

    def stop(self) -> None:
        """As Ctrl-C would, and by force if that is not enough. Returns at once."""
        if self._not_yet_stopped.acquire(blocking=False):
            self._signal(signal.SIGINT)
            self._killer.start()

    def close(self) -> None:
        self.stop()
        while self.pipe.read(PIPE_BYTES):  # or it could not finish the frame that it is writing
            pass
        self._child.wait()
        self._killer.cancel()
        self.pipe.close()
        self._said.close()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)


class CommandCamera(LiveCamera):
    """Raw frames from a child process, on descriptor `{fd}` if the command names it, else on its standard output."""

    retry_s = 1.0
    first_frame_s = 15.0  # `rpicam-vid --sync` withholds its first 100 frames
    closing_s = GENTLE_S + 0.5

    def __init__(self, command: str, settings: Camera, size: tuple[int, int], side: str, folder: Path) -> None:
        for key, value in {"width": size[0], "height": size[1], "fps": settings.fps}.items():
            command = command.replace(f"{{{key}}}", f"{value:g}")
        self._words = shlex.split(command)
        super().__init__(f"The {side} camera's command, {self._words[0]},", settings, size)
        self._folder = folder
        self._run: Run | None = None
        self._stalled_words = ""  # kept from run to run, so that health holds still

    @property
    def error(self) -> DeviceError:
        if (error := super().error) is not self._stalled:
            return error
        if self._run and not self._reopen.is_set() and not COMPLAINT.search(self._stalled_words):
            words = self._run.words()
            self._stalled_words = words if COMPLAINT.search(words) else self._stalled_words or words
        return self._fail("stalled", _told("delivers nothing", self._stalled_words))

    def close(self) -> None:
        super().close()
        self._restart()

    def _restart(self) -> None:
        """The command's end ends the thread's read."""
        super()._restart()
        if self._run:
            self._run.stop()

    def _stream(self) -> None:
        self._changed_t = time.monotonic() + self.first_frame_s
        try:
            self._run = run = Run(self._words, self._folder)
        except OSError as error:
            fault: Fault = "forbidden" if isinstance(error, PermissionError) else "absent"
            raise self._fail(fault, f"cannot be run: {error.strerror}. Install it, or correct `command`.") from None
        try:
            self._read_frames(run)
            if not self._reopen.is_set():
                raise self._fail("absent", _told("has ended", run.last_words()))
        finally:
            run.close()

    def _read_frames(self, run: Run) -> None:
        pixel_format = self._settings.format or "GREY"
        length, frames = frame_bytes(pixel_format, self._size), 0
        while not self._reopen.is_set() and len(data := run.pipe.read(length)) == length:
            now = time.monotonic()  # a pipe carries no timestamps; exposure and transfer take about a frame
            t = now - 1 / self._settings.fps
            self.shots.append(Shot(t, self._size, pixel_format, np.frombuffer(data, np.uint8)))
            if not frames:
                self._changed_t, self._stalled_words = now, ""
                self._delivering()
            if (frames := frames + 1) % FRAMES_OF_WORDS == 0:
                run.forget_words()


def _told(what_happened: str, words: str) -> str:
    remedy = "Run it by hand, and check the camera"
    if "RPiSync" in words:
        remedy = "`--sync` needs a multicast route: follow the steps of the preset pi5-csi-i2s"
    elif "CaptureSession" in words:
        remedy = "Stop any other program that has the camera, and run `sudo systemctl restart nvargus-daemon`"
    return f"{what_happened}, saying {words!r}. {remedy}." if words else f"{what_happened}. {remedy}."
