"""Readers for the files of a recording. Each checks its file when opened, and then streams it."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import msgspec
import soundfile

from edge_avloc.errors import InputError
from edge_avloc.messages import MAX_CONTROL_BYTES, Control
from edge_avloc.windows.window import MAX_PICTURE_SIZE, RATES_HZ, Frame, Sound, samples_per_window

Warn = Callable[[str], None]
MAX_FRAME_GAP_S = 3600.0
LATEST_EVENT_S = 1e8  # three years: a larger time is the wall clock's


def _find(folder: Path, names: tuple[str, ...], table: str) -> Path:
    path = next((folder / name for name in names if (folder / name).exists()), None)
    if not path:
        raise InputError(f"{folder / names[0]} is missing. Add it, or remove [{table}] from the rig.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy or record it again.")
    return path


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from ((n, line) for n, line in enumerate(file, 1) if line.strip()[:1] not in ("", "#"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


class AudioFile:
    def __init__(self, folder: Path, channels: list[int], warn: Warn) -> None:
        self.path = _find(folder, ("audio.wav", "audio.flac"), "microphones")
        self._channels, self._warn = channels, warn
        try:
            self._file = file = soundfile.SoundFile(self.path)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{self.path} is not readable sound: {error.error_string} Save it as WAV.") from None
        if file.channels == 1:
            raise InputError(f"{self.path} is mono, and direction needs two microphones. Record two channels or more.")
        if max(channels) >= file.channels:
            raise InputError(
                f"{self.path} has channels 0 to {file.channels - 1}, but the rig asks for {max(channels)}. "
                "Correct `channels` in the rig."
            )
        if not RATES_HZ[0] <= file.samplerate <= RATES_HZ[1]:
            raise InputError(f"{self.path} is sampled at {file.samplerate} Hz. Resample it to between 8 and 192 kHz.")
        if file.frames < samples_per_window(file.samplerate):
            raise InputError(f"{self.path} holds less than 120 ms of sound. Copy or record it again.")
        self.duration_s = file.frames / file.samplerate
        if re.search(r"data\s*: \d+ \(should be", file.extra_info):
            warn(f"{self.path} is cut short; using the {self.duration_s:.1f} s that it holds.")

    def read(self, end_t: float) -> Sound | None:
        """The window that ends at `end_t`, or None past the end of the file."""
        file = self._file
        count, end = samples_per_window(file.samplerate), round(end_t * file.samplerate)
        if file.closed or end > file.frames:
            return None
        try:
            if file.tell() != end - count:  # a window is not a whole number of samples at every rate
                file.seek(end - count)
            samples = file.read(count, "float32")
            if len(samples) == count:
                return Sound(samples[:, self._channels], file.samplerate)
        except soundfile.LibsndfileError:
            pass
        self._warn(f"{self.path} is cut short or damaged; using its first {end_t:.1f} s.")
        file.close()
        return None


class VideoFile:
    def __init__(self, folder: Path, warn: Warn) -> None:
        self.path = _find(folder, ("video.avi", "video.mp4", "video.mkv"), "camera")
        self._warn, self._times_path = warn, folder / "video_times.txt"
        self._video = video = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        self.size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)) // 2, int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if self.size[0] > MAX_PICTURE_SIZE[0] or self.size[1] > MAX_PICTURE_SIZE[1]:
            raise InputError(f"{self.path} has {self.size[0]}x{self.size[1]} a camera. Scale it to within 4096x2160.")
        # JPEGs are passed on undecoded, since the pipeline wants one in three.
        self.is_jpeg = int(video.get(cv2.CAP_PROP_FOURCC)).to_bytes(8, "little", signed=True)[:4].upper() == b"MJPG"
        if self.is_jpeg:
            video.set(cv2.CAP_PROP_FORMAT, -1)
        if not video.grab() or video.get(cv2.CAP_PROP_FPS) <= 0:
            raise InputError(f"{self.path} is not readable video. Copy it again, or convert it to MJPG.")
        self.period_s = 1 / video.get(cv2.CAP_PROP_FPS)
        self._promised = video.get(cv2.CAP_PROP_FRAME_COUNT)
        self.duration_s = max(self._promised, 0) * self.period_s
        if self._times_path.exists():
            self.duration_s = max((arrival_t for _, arrival_t in self._times()), default=0)
            if not self.duration_s:
                raise InputError(f"{self._times_path} holds no times. Fill it in or delete it.")

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        """Each frame after its time of arrival."""
        for count, (t, arrival_t) in enumerate(self._times(), 1):
            decoded, picture = self._video.retrieve()
            if decoded:
                yield arrival_t, Frame(t, self.size, (picture.ravel() if self.is_jpeg else picture,))
            if not self._video.grab():
                if count < self._promised - 1:
                    self._warn(f"{self.path} is cut short; using its first {count} of {self._promised:.0f} frames.")
                return
        self._warn(f"{self._times_path} has fewer lines than the video has frames; using only the timed ones.")

    def _times(self) -> Iterator[tuple[float, float]]:
        if not self._times_path.exists():
            yield from ((index * self.period_s,) * 2 for index in itertools.count())
        previous_t = -1.0
        for number, line in _lines(self._times_path):
            try:
                times = [float(word) for word in line.split()]
            except ValueError:
                times = [math.nan]
            if len(times) > 2 or not previous_t <= times[0] <= times[-1] < previous_t + MAX_FRAME_GAP_S:
                if previous_t >= 0 and not line.endswith("\n"):  # the recorder was killed in mid-line
                    return
                raise InputError(
                    f"{self._times_path}, line {number}: {line.strip()[:40]!r} is not a frame's time. Write the "
                    "capture time and, optionally, the arrival time, as rising seconds from the start: `0.04 0.08`."
                )
            previous_t = times[0]
            yield times[0], times[-1]


def read_events(path: Path, warn: Warn) -> Iterator[tuple[float, Control]]:
    """The control messages of `events.jsonl`, each after its time. The whole file is checked first."""
    if not path.exists():
        return iter(())
    if all(first[0] <= second[0] for first, second in itertools.pairwise(_events(path, warn))):
        return _events(path, warn)
    return iter(sorted(_events(path, warn), key=lambda event: event[0]))


def _events(path: Path, warn: Warn) -> Iterator[tuple[float, Control]]:
    decoder = msgspec.json.Decoder(Control)
    for number, line in _lines(path):
        try:
            if len(line) > MAX_CONTROL_BYTES + 1:
                raise ValueError("the line is over 4 kB")
            event = decoder.decode(line)
            if event.t is None or event.t > LATEST_EVENT_S:
                raise ValueError("`t` must give the seconds from the start of the recording")
        except (msgspec.DecodeError, ValueError) as error:
            if "truncated" in str(error) and not line.endswith("\n"):
                warn(f"{path} is cut short at line {number}; using the lines before it.")
                return
            example = '{"t": 1.5, "robot_speaking": true}'
            raise InputError(f"{path}, line {number}: {error}. Write one message a line, such as {example}.") from None
        yield event.t, event
