"""Windows into a recording. The folder can be replayed after every window, so a kill or a full disk loses one."""

import errno
import wave
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import tomlkit

from edge_avloc.capture.avi import AviFile
from edge_avloc.capture.depth_folder import depth_name
from edge_avloc.errors import InputError, read_bytes
from edge_avloc.messages import WINDOW_S, Control
from edge_avloc.rig.settings import Rig
from edge_avloc.windows.window import Frame, Sound, Window

JPEG_QUALITY = 95
MAX_WAV_BYTES = 4_290_000_000


class Recorder:
    """The recording starts with the first window. Each later one keeps its place, so that a gap stays a gap."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already exists, and a recording overwrites nothing. Choose a new folder.")
        self._folder, self._rig = folder, rig
        # A head that is not yet calibrated can be recorded too. ROS users have two files of one name.
        names = [path.name for path in rig.calibration_paths]
        self._calibration_names = names if len(set(names)) == len(names) else [f"{n}-{names[0]}" for n in (1, 2)]
        self._calibrations = {
            name: read_bytes(path, "calibration file")
            for name, path in zip(self._calibration_names, rig.calibration_paths)
            if path.exists()
        }
        self._files = ExitStack()
        self._audio: wave.Wave_write | None = None
        self._video: AviFile | None = None
        self._last_t: float | None = None  # the end of the last window, on the live clock
        self._frames_from_t = self._frame_t = 0.0
        self.duration_s = 0.0

    @property
    def is_empty(self) -> bool:
        return not (self._audio or self._video)

    def write(self, window: Window) -> None:
        if self._last_t is None:
            if not window.sound and not window.frames:
                return
            self._begin()
            self._last_t = window.end_t - WINDOW_S
        # Live windows keep the sound card's pace, and replayed ones are exactly 120 ms apart.
        steps = max(1, round((window.end_t - self._last_t) / WINDOW_S))
        end_t = round(self.duration_s + WINDOW_S * steps, 6)
        offset_s, self._last_t = end_t - window.end_t, window.end_t
        senses = bool(self._audio), bool(self._video)
        for control in window.controls:
            self._write_event(control, (control.t or 0.0) + offset_s)
        if window.sound:
            sounds = [*window.missed_sound, window.sound]
            for later, sound in zip(reversed(range(len(sounds))), sounds):
                self._write_sound(sound, end_t - later * WINDOW_S)
        for frame in window.frames:
            self._write_frame(frame, frame.t + offset_s, end_t)
        if senses != (bool(self._audio), bool(self._video)):
            self._write_rig()
        self.duration_s = end_t

    def close(self) -> None:
        self._files.close()

    def _create(self, name: str) -> Any:
        return self._files.enter_context((self._folder / name).open("xb", buffering=0))

    def _begin(self) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._events = self._create("events.jsonl")
        except OSError as error:
            raise InputError(f"Cannot write in {self._folder}: {error.strerror}. Choose another folder.") from None
        for name, data in self._calibrations.items():
            (self._folder / name).write_bytes(data)

    def _write_rig(self) -> None:
        """Names only the senses that have delivered, and no device or command."""
        camera, microphones = self._rig.camera, self._rig.microphones
        tables: dict[str, dict[str, Any]] = {}
        if camera and self._video:
            names = self._calibration_names
            keys = {"kind": camera.kind, "calibration": names[0] if len(names) == 1 else names}
            numbers = {"fov_deg": camera.fov_deg, "rotation_deg": camera.rotation_deg, "baseline_m": camera.baseline_m}
            tables["camera"] = {key: value for key, value in (keys | numbers).items() if value}
        if microphones and self._audio:
            tables["microphones"] = {
                "channels": list(range(len(microphones.channels))),
                "positions_m": microphones.positions_m,
                "mounting": microphones.mounting,
            }
            if self._audio.getnchannels() > len(microphones.channels):
                tables["microphones"]["playback_channel"] = len(microphones.channels)
        draft = self._folder / "rig.toml.new"
        draft.write_text(tomlkit.dumps(tables), encoding="utf-8")
        draft.replace(self._folder / "rig.toml")

    def _write_event(self, control: Control, t: float) -> None:
        self._events.write(msgspec.json.encode(msgspec.structs.replace(control, t=round(max(t, 0.0), 6))) + b"\n")

    def _write_sound(self, sound: Sound, end_t: float) -> None:
        """In its place, after zeros for any gap. What is already written stays."""
        samples = sound.samples if sound.playback is None else np.column_stack((sound.samples, sound.playback))
        count, channel_count = samples.shape
        if not self._audio:
            self._wav = self._files.enter_context((self._folder / "audio.wav").open("xb"))
            self._audio = self._files.enter_context(wave.open(self._wav, "wb"))  # noqa: SIM115
            self._audio.setparams((channel_count, 4, sound.rate_hz, 0, "NONE", ""))
        if (sound.rate_hz, channel_count) != (self._audio.getframerate(), self._audio.getnchannels()):
            raise OSError(errno.EIO, "The sound device changed its rate or its channels")
        end = round(end_t * sound.rate_hz)
        if end * channel_count * 4 > MAX_WAV_BYTES:
            raise OSError(errno.EFBIG, "audio.wav has reached the 4 GB that a WAV file can hold")
        while (gap := end - count - self._audio.getnframes()) > 0:
            self._audio.writeframesraw(bytes(min(gap, count) * channel_count * 4))
        pcm = np.clip(samples[-gap:].astype(float) * 2**31, -(2**31), 2**31 - 1).astype(np.int32)
        self._audio.writeframes(pcm.tobytes())  # which also brings the header up to date
        self._wav.flush()

    def _write_frame(self, frame: Frame, t: float, arrival_t: float) -> None:
        size = frame.cameras * frame.size[0], frame.size[1]
        if (jpeg := _side_by_side_jpeg(frame)) is None:
            return
        if not self._video:
            self._video = self._files.enter_context(closing(AviFile(self._folder / "video.avi", size)))
            self._times, self._frames_from_t = self._create("video_times.txt"), t
        if size != self._video.size:
            raise OSError(errno.EIO, "The camera changed its picture size")
        if self._rig.camera and self._rig.camera.kind == "depth":
            (self._folder / "depth").mkdir(exist_ok=True)
            (self._folder / "depth" / depth_name(self._video.frames)).write_bytes(_depth_png(frame))
        self._frame_t = min(max(t, self._frame_t), arrival_t)
        self._times.write(f"{self._frame_t:.6f} {arrival_t:.6f}\n".encode())
        self._video.write(jpeg)
        span_s = t - self._frames_from_t
        self._video.flush(max(1.0, (self._video.frames - 1) / span_s) if span_s > 0 else 25.0)


def _depth_png(frame: Frame) -> bytes:
    if frame.depth is not None and frame.depth.ndim == 1:
        return np.asarray(frame.depth).tobytes()
    unknown_mm = np.zeros(frame.size[::-1], np.uint16)
    return cv2.imencode(".png", unknown_mm if frame.depth is None else np.asarray(frame.depth))[1].tobytes()


def _side_by_side_jpeg(frame: Frame) -> bytes | None:
    if len(frame.pictures) == 1 and frame.pictures[0].ndim == 1:
        return np.asarray(frame.pictures[0]).tobytes() or None
    if pictures := frame.colour():
        return cv2.imencode(".jpg", np.hstack(pictures), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
    return None
