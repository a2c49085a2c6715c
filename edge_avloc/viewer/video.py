"""The figure as a video file: a frame for each window, with the window's sound."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import WINDOW_S, Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.viewer.figure import Figure
from edge_avloc.windows.window import Sound, Window

FRAME_RATE = 1 / Fraction(str(WINDOW_S))
RATE_HZ = 48000  # which every one of these codecs takes
EPSILON_S = 1e-6


class Codecs(NamedTuple):
    video: str
    pixels: str
    options: dict[str, str]
    audio: str


H264 = Codecs("h264", "yuv420p", {"preset": "veryfast", "crf": "20"}, "aac")
FORMATS = {
    ".mp4": H264,
    ".webm": Codecs("libvpx", "yuv420p", {"deadline": "realtime", "cpu-used": "8", "b": "3M"}, "libopus"),
    ".mkv": H264,
    ".avi": Codecs("mjpeg", "yuvj420p", {"qmin": "3", "qmax": "3"}, "pcm_s16le"),
}


class FigureVideo:
    """The windows between `from_s` and `to_s`. Written beside `path`, whose place it takes once it is whole."""

    def __init__(self, path: Path, rig: Rig, from_s: float | None = None, to_s: float | None = None) -> None:
        self._path = path.resolve()
        self._from_s = 0.0 if from_s is None else from_s
        self._to_s = math.inf if to_s is None else to_s
        if not 0 <= self._from_s < self._to_s:
            raise InputError("The video would be empty. Give --from a time from 0 up, and --to a later one.")
        if not (codecs := FORMATS.get(path.suffix.lower())) or path.is_dir():
            raise InputError(f"Cannot write a video to {path}. Give a file name that ends in {', '.join(FORMATS)}.")
        try:
            if path.exists():
                path.open("r+b").close()  # a rename would not ask whether the old file is write-protected
            self._folder = tempfile.TemporaryDirectory(prefix=".edge-avloc-", dir=self._path.parent)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
        self._draft = Path(self._folder.name) / f"video{path.suffix.lower()}"
        self._figure = Figure(rig)
        self._file = av.open(str(self._draft), "w", options={"movflags": "faststart"})  # plays while it loads
        self._video = cast("av.VideoStream", self._file.add_stream(codecs.video, FRAME_RATE, codecs.options))
        (self._video.width, self._video.height), self._video.pix_fmt = self._figure.size, codecs.pixels
        self._audio: Any = None
        if rig.microphones:
            self._audio = self._file.add_stream(codecs.audio, RATE_HZ, layout="stereo")
            leftward_m = [y_m for _, y_m, _ in rig.microphones.positions_m]
            self._ears = [int(np.argmax(leftward_m)), int(np.argmin(leftward_m))]
        self._frames = self._sounds = 0  # windows written to each stream
        self._end_t = 0.0

    def __enter__(self) -> "FigureVideo":
        return self

    @property
    def is_complete(self) -> bool:
        return self._end_t >= self._to_s - EPSILON_S

    def add(self, window: Window, snapshot: Snapshot, internals: Callable[[], Internals]) -> None:
        was_complete, self._end_t = self.is_complete, window.end_t
        if was_complete or window.end_t <= self._from_s + EPSILON_S:
            return
        frame = av.VideoFrame.from_ndarray(self._figure.draw(window, snapshot, internals()), "bgr24")
        frame.pts, frame.time_base = self._frames, 1 / FRAME_RATE
        with self._writing():
            self._file.mux(self._video.encode(frame))
            if self._audio and window.sound:
                while self._sounds < self._frames:  # the windows that had none
                    self._add_sound(Sound(np.zeros_like(window.sound.samples), window.sound.rate_hz))
                self._add_sound(window.sound)
        self._frames += 1

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        is_wanted = self._frames and (error is None or isinstance(error, KeyboardInterrupt))
        with self._folder:
            if is_wanted:
                with self._writing(), self._file:
                    for stream in filter(None, (self._video, self._audio)):
                        self._file.mux(stream.encode())
                self._draft.replace(self._path)
                return
            with suppress(av.FFmpegError):
                self._file.close()
        if error is None:
            raise InputError(f"The recording ends at {self._end_t:.1f} s, so the video is empty. Give --from less.")

    def _add_sound(self, sound: Sound) -> None:
        samples = np.nan_to_num(sound.samples.T[self._ears]).clip(-1, 1)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32), "fltp", "stereo")
        frame.sample_rate, frame.time_base = sound.rate_hz, Fraction(1, sound.rate_hz)
        frame.pts = self._sounds * frame.samples
        self._file.mux(self._audio.encode(frame))
        self._sounds += 1

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(f"Could not write {self._path}: {error.strerror}. Check that its disk has room.") from None
