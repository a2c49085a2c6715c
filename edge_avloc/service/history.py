"""What has just happened, in memory: always the messages, and with `keep_s` the pictures and sound as well."""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import simplejpeg
import zmq
from msgspec import Struct

from edge_avloc.messages import WINDOW_S, Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.service.private import PrivateSocket
from edge_avloc.service.tapped import Tapped, pack, unpack
from edge_avloc.windows.window import Window

log = logging.getLogger(__name__)
SUFFIX = "-history"  # of its socket, which lies beside the tap
MESSAGES_S = 30.0
MEMORY_SHARE = 0.2  # of the board's; `record --last` takes as much again while it saves
JPEG_QUALITY = 90
PATIENCE_S = 10.0


class Moment(Struct, frozen=True):
    snapshot: Snapshot
    had_sound: bool  # without it, nobody knows who spoke


def has_sound(window: Window) -> bool:
    """Muted microphones give zeros, which are not silence."""
    return bool(window.sound and window.sound.samples.any())


class Recalled(Struct):
    rig: Rig
    moments: list[Moment]  # of the last MESSAGES_S


class History:
    """The service's end. A thread of its own answers, and copies nothing, so that saving delays no window."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._moments: deque[Moment] = deque(maxlen=round(MESSAGES_S / WINDOW_S))
        self._windows: deque[tuple[float, bytes]] = deque()  # each one's end, and its packed `Tapped`
        self._bytes, self._is_full = 0, False
        self._max_bytes = MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._lock = threading.Lock()
        self._context = zmq.Context()  # with its own I/O thread, so that no message queues behind a recording
        place = PrivateSocket(rig.network.publish, rig.network.tap, SUFFIX)
        self._socket, self._path = place.bind(self._context, zmq.REP, queue=1)
        threading.Thread(target=self._answer, name="history", daemon=True).start()

    def add(self, tapped: Tapped, snapshot: Snapshot) -> None:
        window, keep_s = tapped.window, self._rig.history.keep_s
        packed = pack(msgspec.structs.replace(tapped, window=_compact(window))) if keep_s else None
        with self._lock:
            self._moments.append(Moment(snapshot, has_sound(window)))
            if packed:
                self._windows.append((window.end_t, packed))
                self._bytes += len(packed)
                self._forget(window.end_t)

    def close(self) -> None:
        self._context.term()
        self._path.unlink(missing_ok=True)

    def _forget(self, now_t: float) -> None:
        while self._windows:
            age_s = now_t - self._windows[0][0]
            is_wanted = _is_within(age_s, self._rig.history.keep_s)
            if is_wanted and self._bytes <= self._max_bytes:
                return
            if is_wanted and not self._is_full:
                self._is_full = True
                log.warning(f"The history keeps only {age_s:.0f} s, which take {MEMORY_SHARE:.0%} of the memory.")
            self._bytes -= len(self._windows.popleft()[1])

    def _answer(self) -> None:
        with self._socket, suppress(zmq.ContextTerminated):
            while True:
                try:
                    last_s = msgspec.msgpack.decode(self._socket.recv_multipart()[0], type=float)
                except msgspec.DecodeError:  # each request must be answered before the next
                    last_s = 0.0
                with self._lock:
                    moments, windows = list(self._moments), list(self._windows)
                wanted = [packed for end_t, packed in windows if _is_within(windows[-1][0] - end_t, last_s)]
                self._socket.send_multipart([pack(Recalled(self._rig, moments)), *wanted], copy=False)


def recall(tap: Path, last_s: float = 0.0) -> tuple[Recalled, Iterator[Tapped]]:
    """Asks the service that has this tap. The windows are what it has of the last `last_s`, oldest first."""
    with zmq.Context.instance().socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(f"ipc://{tap}{SUFFIX}")
        socket.send(pack(last_s))
        if not socket.poll(round(1000 * PATIENCE_S)):
            raise ConnectionError(f"The service has not answered in {PATIENCE_S:.0f} s. Restart it.")
        recalled, *windows = socket.recv_multipart(copy=False)
    return unpack(recalled.buffer, Recalled), (unpack(packed.buffer, Tapped) for packed in windows)


def _is_within(age_s: float, span_s: float) -> bool:
    """Whether a window that ended `age_s` ago belongs to the last `span_s`, however the sound card's clock drifts."""
    return span_s > 0 and age_s < max(span_s - WINDOW_S / 2, WINDOW_S / 2)


def _compact(window: Window) -> Window:
    """Only the frame that the pipeline used, compressed."""
    frames = [
        replace(frame, pictures=tuple(_as_jpeg(np.asarray(each)) for each in frame.pictures))
        for frame in window.frames[-1:]
    ]
    return replace(window, frames=frames)


def _as_jpeg(picture: np.ndarray) -> np.ndarray:
    if picture.ndim == 1:
        return picture
    space = "BGR" if picture.ndim == 3 else "GRAY"
    pixels = np.ascontiguousarray(np.atleast_3d(picture))
    return np.frombuffer(simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, space, "420", fastdct=True), np.uint8)
