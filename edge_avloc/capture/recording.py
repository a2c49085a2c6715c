"""A recording's folder or an ordinary video, pushed in the order of arrival as the devices would have."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from edge_avloc.capture.depth_folder import DepthFolder
from edge_avloc.capture.jpeg_avi import JpegAvi
from edge_avloc.capture.sound_file import SoundFile
from edge_avloc.capture.text_files import Events, VideoTimes, Warn
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S
from edge_avloc.paths import in_any_case
from edge_avloc.rig.settings import USUAL_FOV_DEG, Camera, Microphones, Rig, load_rig
from edge_avloc.windows.cutter import EPSILON_S, Cutter
from edge_avloc.windows.window import RATES_HZ, Frame, Sense, Window, is_too_large

if TYPE_CHECKING:
    from edge_avloc.capture.video_file import SoundTrack, VideoFile

Item = TypeVar("Item")
SOUND_NAMES = ("audio.wav", "audio.flac")
VIDEO_NAMES = ("video.avi", "video.mp4", "video.mkv", "video.mov", "video.webm")
RIG_NAME, TIMES_NAME, EVENTS_NAME, DEPTH_NAME = "rig.toml", "video_times.txt", "events.jsonl", "depth"
NAMES = (*SOUND_NAMES, *VIDEO_NAMES, RIG_NAME, TIMES_NAME, EVENTS_NAME, DEPTH_NAME)


class Recording:
    """Opening one checks its files. Iterate over it once."""

    def __init__(self, path: Path, rig_path: Path | None = None) -> None:
        self.path = path
        self.warnings: list[str] = []  # damage that the replay can live with, found so far
        self.picture_size: tuple[int, int] | None = None
        self._video: JpegAvi | VideoFile | None = None
        self._sound: SoundFile | SoundTrack | None = None
        self._times: VideoTimes | None = None
        self._depth: DepthFolder | None = None
        self._events: Events | None = None
        self._frames_until_t = 0.0  # those read so far
        if path.is_dir():
            self._open_folder(rig_path or in_any_case(path / RIG_NAME))
        elif path.is_file():
            self._open_video(rig_path)
        else:
            raise InputError(
                f"{path} is not a folder or a video. Give a video file, or the folder that holds rig.toml."
            )

    @property
    def duration_s(self) -> float:
        """0 if the files do not say."""
        video_s = self._times.last_t if self._times else self._video.duration_s if self._video else 0.0
        return max(video_s, (self._sound and self._sound.duration_s) or 0.0)

    def includes(self, path: Path) -> bool:
        """Whether writing there would change the recording, as a new video.avi hides a video.mp4."""
        path, own = path.resolve(), self.path.resolve()
        if path.is_relative_to(own) and (path == own or path.relative_to(own).parts[0].casefold() in NAMES):
            return True
        parts = (self._video, self._sound, self._times, self._events, self.rig)
        return path in [file.resolve() for file in (*(p.path for p in parts if p), *self.rig.calibration_paths)]

    def __iter__(self) -> Iterator[Window]:
        cutter, video, sound = Cutter(self.rig, self._why_lost), self._video, self._sound
        frames = _Feed(self._frames(), lambda t, frame: cutter.push_frame(frame, arrival_t=t))
        events = _Feed(self._events or (), lambda _, control: cutter.push_control(control))
        blocks = iter(sound or ())
        while True:
            while sound and not cutter.has_sound() and (block := next(blocks, None)):
                cutter.push_sound(block[1], block[0], sound.rate_hz)
            end_t, started_s = cutter.next_end_t, time.thread_time()
            frames.push_beyond(end_t)
            decoding_s = time.thread_time() - started_s if video and not video.is_jpeg else 0.0
            if not cutter.has_sound() and end_t > self._frames_until_t + EPSILON_S:
                return
            events.push_beyond(end_t)
            window = cutter.cut()
            window.capture_s = decoding_s
            if self._events and self._events.doubt:
                window.warnings.append(self._events.doubt)
            yield window

    def _open_folder(self, rig_path: Path) -> None:
        self.rig = load_rig(rig_path)
        video_path, sound_path = _first_of(self.path, VIDEO_NAMES), _first_of(self.path, SOUND_NAMES)
        if self.rig.microphones:
            self._sound = SoundFile(sound_path, self._warn) if sound_path else _sound_inside(video_path)
            if not self._sound:
                raise InputError(
                    f"{self.path / SOUND_NAMES[0]} is missing. Add it, or remove [microphones] from the rig."
                )
        if self.rig.camera:
            if not video_path:
                raise InputError(f"{self.path / VIDEO_NAMES[0]} is missing. Add it, or remove [camera] from the rig.")
            self._video = _pictures_of(video_path, self._warn)
            if (times_path := in_any_case(self.path / TIMES_NAME)).exists():
                self._times = VideoTimes(times_path, self._video.period_s)
        self._fit_to_rig(self.path)
        self._events = Events(in_any_case(self.path / EVENTS_NAME), self.duration_s, self._warn)

    def _open_video(self, rig_path: Path | None) -> None:
        from edge_avloc.capture.video_file import SoundTrack, VideoFile

        rig = load_rig(rig_path) if rig_path else None
        if not rig or rig.camera:
            self._video = video = VideoFile(self.path, self._warn)
            if video.is_still:
                raise InputError(f"{self.path} is a still picture. Give a video.")
        if not rig and self.path.name.casefold() in VIDEO_NAMES and (self.path.parent / RIG_NAME).exists():
            self._warn(
                f"{self.path} was taken for an ordinary video. To use the {RIG_NAME} beside it, give its folder."
            )
        self.rig = rig or _rig_of(video)
        if self.rig.microphones:
            self._sound = SoundTrack(self.path, mixed=not rig)
        elif not rig:
            self._warn(f"{self.path} has no sound, so nobody is found to speak.")
        self._fit_to_rig(self.path.parent)

    def _fit_to_rig(self, folder: Path) -> None:
        camera, microphones, video, sound = self.rig.camera, self.rig.microphones, self._video, self._sound
        if microphones and sound:
            _check_sound(sound, microphones)
        if camera and video:
            self.picture_size = width, height = video.size[0] // camera.lenses, video.size[1]
            if is_too_large(self.picture_size):
                raise InputError(f"{video.path} has {width}x{height} a camera. Scale it to within 4096x2160.")
            if camera.kind == "depth":
                self._depth = DepthFolder(in_any_case(folder / DEPTH_NAME), self.picture_size, self._warn)

    def _frames(self) -> Iterator[tuple[float, Frame]]:
        """Each after its time of arrival."""
        if not (self._video and self.rig.camera and self.picture_size):
            return
        stated_times = iter(self._times or ())
        for index, (own_t, picture) in enumerate(self._video):
            times = next(stated_times, None) if self._times else (own_t, own_t)
            if not times:
                return self._warn(f"{TIMES_NAME} has fewer lines than the video has frames; using only the timed ones.")
            self._frames_until_t = max(times[0] + self._video.period_s, times[1])
            depth = self._depth.read(index) if self._depth else None
            yield times[1], Frame(times[0], self.picture_size, (picture,), cameras=self.rig.camera.lenses, depth=depth)

    def _why_lost(self, sense: Sense) -> str:
        file = self._video if sense == "camera" else self._sound
        assert file
        return f"{file.path.name} has no {'frames' if sense == 'camera' else 'sound'} here"

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


class _Feed(Generic[Item]):
    """Pushes timed items only as far as they are needed."""

    def __init__(self, items: Iterable[tuple[float, Item]], push: Callable[[float, Item], None]) -> None:
        self._items, self._push = iter(items), push
        self._last_t = -math.inf

    def push_beyond(self, t: float) -> None:
        while self._last_t <= t + EPSILON_S and (timed := next(self._items, None)):
            self._last_t = timed[0]
            self._push(*timed)


def _first_of(folder: Path, names: tuple[str, ...]) -> Path | None:
    path = next((path for name in names if (path := in_any_case(folder / name)).exists()), None)
    if path and not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy or record it again.")
    return path


def _pictures_of(path: Path, warn: Warn) -> "JpegAvi | VideoFile":
    with suppress(ValueError, OSError):
        return JpegAvi(path, warn)
    from edge_avloc.capture.video_file import VideoFile

    return VideoFile(path, warn)


def _sound_inside(video_path: Path | None) -> "SoundTrack | None":
    from edge_avloc.capture.video_file import SoundTrack, has_sound

    return SoundTrack(video_path) if video_path and has_sound(video_path) else None


def _check_sound(sound: "SoundFile | SoundTrack", microphones: Microphones) -> None:
    if sound.channel_count < microphones.channels_needed:
        held = "is mono" if sound.channel_count == 1 else f"has channels 0 to {sound.channel_count - 1}"
        key = "channels" if max(microphones.channels) >= sound.channel_count else "playback_channel"
        raise InputError(
            f"{sound.path} {held}, but the rig asks for {microphones.channels_needed - 1}. Record every channel, or "
            f"correct `{key}` in the rig."
        )
    if not RATES_HZ[0] <= sound.rate_hz <= RATES_HZ[1]:
        raise InputError(f"{sound.path} is sampled at {sound.rate_hz} Hz. Resample it to between 8 and 192 kHz.")
    if sound.duration_s is not None and sound.duration_s < WINDOW_S - EPSILON_S:
        raise InputError(f"{sound.path} holds less than 120 ms of sound. Copy or record it again.")


def _rig_of(video: "VideoFile") -> Rig:
    """An ordinary lens, whose usual angle is across the picture's longer side, and one microphone."""
    from edge_avloc.capture.video_file import has_sound

    half_width = math.tan(math.radians(USUAL_FOV_DEG / 2)) * video.size[0] / max(video.size)
    camera = Camera(kind="single", fov_deg=2 * math.degrees(math.atan(half_width)))
    return Rig(video.path, camera, Microphones([(0.0, 0.0, 0.0)]) if has_sound(video.path) else None)
