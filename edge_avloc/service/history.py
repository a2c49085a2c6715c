"""What has just happened, in memory: always the messages, and with `keep_s` the pictures and sound as well."""

import bisect
import logging
import math
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import zmq
from msgspec import Struct

from edge_avloc.capture.camera import BYTES_PER_PIXEL, frame_bytes
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Control, Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.service.private import PrivateSocket
from edge_avloc.service.tapped import Tapped, pack, unpack
from edge_avloc.windows.decoding import LazyPicture, Picture
from edge_avloc.windows.window import Window

log = logging.getLogger(__name__)
SUFFIX = "-history"  # of its socket, which lies beside the tap
MESSAGES_S = 30.0
MEMORY_SHARE = 0.2  # of the board's
JPEG_QUALITY = 90
PATIENCE_S = 10.0
QUEUE = 1000  # one answer waits at most, but libzmq counts late, and drops what it takes for too many


class Moment(Struct, frozen=True):
    snapshot: Snapshot
    had_sound: bool  # without it, nobody knows who spoke


def has_sound(window: Window) -> bool:
    """Muted microphones give zeros, which are not silence. A sound board's bearings stand for sound."""
    return bool(window.sound and window.sound.samples.any()) or any(each.bearing for each in window.controls)


class Recalled(Struct):
    rig: Rig
    moments: list[Moment]  # of the last MESSAGES_S


class History:
    """The service's end. A thread of its own hands out one window at a time, so that saving delays no message."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._moments: deque[Moment] = deque(maxlen=round(MESSAGES_S / WINDOW_S))
        self._windows: deque[Tapped] = deque()
        self._bytes, self._is_full = 0, False
        self._max_bytes = MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._lock = threading.Lock()
        self._context = zmq.Context()  # with its own I/O thread, so that no message queues behind a recording
        place = PrivateSocket(rig.network.publish, rig.network.tap, SUFFIX)
        self._socket, self._path = place.bind(self._context, zmq.REP, QUEUE)
        threading.Thread(target=self._answer, name="history", daemon=True).start()

    def add(self, window: Window, snapshot: Snapshot, standing: Control) -> None:
        kept = Tapped(self._fitted(window), self._rig, standing, snapshot) if self._rig.history.keep_s else None
        with self._lock:
            if self._moments and self._moments[-1].snapshot.run_id != snapshot.run_id:  # the clock was set back
                self._moments.clear()
                self._forget(math.inf)
            self._moments.append(Moment(snapshot, has_sound(window)))
            if kept:
                self._windows.append(kept)
                self._bytes += self._bytes_of(kept.window)
                self._forget(window.end_t)

    def close(self) -> None:
        self._context.term()
        self._path.unlink(missing_ok=True)

    def _fitted(self, window: Window) -> Window:
        """Compressing a raw picture costs half a step, so it is done only where the history would not fit otherwise."""
        if self._bytes_of(window) * self._rig.history.keep_s / WINDOW_S <= self._max_bytes:
            return window
        frames = [replace(frame, pictures=tuple(map(_as_jpeg, frame.pictures))) for frame in window.frames]
        return replace(window, frames=frames)

    def _bytes_of(self, window: Window) -> int:
        sounds = filter(None, (window.sound, *window.missed_sound))
        parts: list[Picture | None] = [part for sound in sounds for part in (sound.samples, sound.playback)]
        parts += [part for frame in window.frames for part in (*frame.pictures, frame.depth)]
        return sum(self._held_bytes(part) for part in parts if part is not None)

    def _held_bytes(self, part: Picture) -> int:
        """A camera's YUV stays as it came, and is smaller than the BGR that it stands for."""
        pixel_format = self._rig.camera.format if self._rig.camera else None
        if isinstance(part, LazyPicture) and pixel_format in BYTES_PER_PIXEL:
            return frame_bytes(pixel_format, (part.shape[1], part.shape[0]))
        return part.nbytes

    def _forget(self, now_t: float) -> None:
        while self._windows:
            oldest = self._windows[0].window
            is_wanted = oldest.end_t > _before(now_t, self._rig.history.keep_s)
            if is_wanted and self._bytes <= self._max_bytes:
                return
            if is_wanted and not self._is_full:
                self._is_full, kept_s = True, now_t - oldest.end_t
                log.warning(f"The history keeps only {kept_s:.0f} s, which take {MEMORY_SHARE:.0%} of the memory.")
            self._bytes -= self._bytes_of(self._windows.popleft().window)

    def _answer(self) -> None:
        """A request is a time, for the first window that ends after it, or else null, for the rig and the messages."""
        with self._socket, suppress(zmq.ContextTerminated):
            while True:
                try:
                    after_t = unpack(self._socket.recv_multipart()[0], float | None)
                except InputError:  # each request must be answered before the next
                    after_t = None
                self._socket.send(pack(self._look_up(after_t)), copy=False)

    def _look_up(self, after_t: float | None) -> Recalled | Tapped | None:
        with self._lock:
            if after_t is None:
                return Recalled(self._rig, list(self._moments))
            index = bisect.bisect(self._windows, after_t, key=lambda tapped: tapped.window.end_t)
            return self._windows[index] if index < len(self._windows) else None


class HistoryReader:
    """The other end, for the service that has this `tap`. `recalled` is as things stood when it was opened."""

    def __init__(self, tap: Path) -> None:
        self._endpoint = f"ipc://{tap}{SUFFIX}"
        with self._connect() as socket:
            self.recalled: Recalled = _ask(socket, None, Recalled)

    def windows(self, last_s: float) -> Iterator[Tapped]:
        """What the service has of the `last_s` up to then, oldest first."""
        if not self.recalled.moments:
            return
        now_t = self.recalled.moments[-1].snapshot.t
        after_t = _before(now_t, last_s)
        with self._connect() as socket:
            while (tapped := _ask(socket, after_t, Tapped | None)) and tapped.window.end_t <= now_t:
                after_t = tapped.window.end_t
                yield tapped

    def _connect(self) -> zmq.Socket:
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.REQ)
        socket.linger = 0
        socket.connect(self._endpoint)
        return socket


def _ask(socket: zmq.Socket, after_t: float | None, kind: Any) -> Any:
    socket.send(pack(after_t))
    if not socket.poll(round(1000 * PATIENCE_S)):
        raise ConnectionError(f"The service has not answered in {PATIENCE_S:.0f} s. See `systemctl status edge-avloc`.")
    return unpack(socket.recv(copy=False).buffer, kind)


def _before(now_t: float, span_s: float) -> float:
    """The windows of the last `span_s`, one at least, end after this, however the sound card's clock drifts."""
    return now_t - max(span_s, WINDOW_S) + WINDOW_S / 2


def _as_jpeg(picture: Picture) -> Picture:
    if picture.ndim == 1:
        return picture
    space = "BGR" if picture.ndim == 3 else "GRAY"
    pixels = np.ascontiguousarray(np.atleast_3d(np.asarray(picture)))
    return np.frombuffer(simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, space, "420", fastdct=True), np.uint8)
