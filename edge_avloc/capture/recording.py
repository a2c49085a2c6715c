"""A recording, streamed as the windows that the live service would have cut."""

import itertools
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from edge_avloc.capture.files import AudioFile, VideoFile, read_events
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.settings import load_rig
from edge_avloc.windows.window import Window

Item = TypeVar("Item")
EPSILON_S = 1e-6
CAMERA_LOST_S = 0.5


class Recording:
    """Opening one checks its files. Iterate over it once."""

    def __init__(self, folder: Path, rig_path: Path | None = None) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds rig.toml, audio.wav and video.avi.")
        self.rig = load_rig(rig_path or folder / "rig.toml")
        self.warnings: list[str] = []  # damage that the replay can live with, found so far
        warn = self._warn
        self._audio = AudioFile(folder, self.rig.microphones.channels, warn) if self.rig.microphones else None
        self._video = VideoFile(folder, warn) if self.rig.camera else None
        self._events = _Arrivals(read_events(folder / "events.jsonl", warn))
        self.duration_s = max(file.duration_s for file in (self._audio, self._video) if file)
        self.picture_size = self._video.size if self._video else None

    def __iter__(self) -> Iterator[Window]:
        frames = _Arrivals(iter(self._video or ()))
        last_frame_t = 0.0
        for index in itertools.count(1):
            window = Window(end_t=round(index * WINDOW_S, 6))
            started = time.thread_time()
            window.frames = frames.until(window.end_t)
            if self._video and not self._video.is_jpeg:  # reading such a file decodes it
                window.capture_s = time.thread_time() - started
            window.sound = self._audio.read(window.end_t) if self._audio else None
            if not window.sound and not (
                self._video and window.end_t <= frames.last_t + self._video.period_s + EPSILON_S
            ):
                return
            last_frame_t = window.end_t if window.frames else last_frame_t
            if self._video and window.end_t - last_frame_t > CAMERA_LOST_S:
                window.camera_lost = f"{self._video.path.name} has no frames here"
            if self._audio and not window.sound:
                window.microphones_lost = f"{self._audio.path.name} has ended"
            window.controls = self._events.until(window.end_t)
            yield window

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


class _Arrivals(Generic[Item]):
    """Hands out timed items no earlier than they arrive."""

    def __init__(self, items: Iterator[tuple[float, Item]]) -> None:
        self._items = items
        self.last_t = -math.inf
        self._advance()

    def until(self, t: float) -> list[Item]:
        arrived = []
        while self._next and self._next[0] <= t + EPSILON_S:
            arrived.append(self._next[1])
            self._advance()
        return arrived

    def _advance(self) -> None:
        self._next = next(self._items, None)
        if self._next:
            self.last_t = self._next[0]
