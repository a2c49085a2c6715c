"""A video's pictures, its own timestamps and its sound, through PyAV.."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from edge_avloc.capture.text_files import MAX_GAP_S, Warn
from edge_avloc.errors import InputError
from edge_avloc.windows.decoding import LazyPicture, Picture

USUAL_FPS = 25  # for a file that states none
JITTER_S = 0.25  # sound that is stamped earlier than this before its turn follows a break in the file's clock
CUT_SHORT_S = 0.5
TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


class VideoFile:
    """Pictures come upright, as a player shows them. None is converted, nor a JPEG decoded, until it is used."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path, self._warn = path, warn
        with _open(path) as container:
            if not (stream := _moving_pictures(container)):
                raise InputError(
                    f"{path} holds no video. Give a video or a recording's folder or, for sound alone, a rig "
                    "without [camera]."
                )
            self.period_s = float(1 / (stream.average_rate or stream.guessed_rate or USUAL_FPS))
            self.duration_s = max((container.duration or 0) / av.time_base, stream.frames * self.period_s)
            frames = _decoded(container.demux(stream))
            first, self.is_still = next(frames, None), next(frames, None) is None
            self._turn_deg = first.rotation % 360 if first else 0
            self.is_jpeg = stream.codec_context.name == "mjpeg" and self._turn_deg not in TURNS
        if not first:
            raise InputError(f"{path} is not readable video. Copy it again, or convert it to MJPG or H.264.")
        self._stored_size = first.width, first.height
        self.size = self._stored_size[::-1] if self._turn_deg in (90, 270) else self._stored_size
        self._reformatter = VideoReformatter()  # one for all frames, since it is slow to set up

    def __iter__(self) -> Iterator[tuple[float, Picture]]:
        """Each picture after its time, in seconds from the file's start."""
        with _open(self.path) as container:
            stream, start_s, last_t = _moving_pictures(container), _start_s(container), -math.inf
            stream.codec_context.thread_count = 1
            packets, tick_s = self._packets(container, stream), float(stream.time_base)
            items: Iterator[Any] = (packet for packet in packets if packet.size) if self.is_jpeg else _decoded(packets)
            for item in items:
                t = -math.inf if item.pts is None else round(item.pts * tick_s - start_s, 6)
                if not last_t < t < max(last_t, 0) + MAX_GAP_S:  # it has no time, or the file's clock has a break
                    t = max(last_t + self.period_s, 0)
                last_t = t
                yield t, np.frombuffer(item, np.uint8) if self.is_jpeg else self._lazy(item)

    def _packets(self, container: InputContainer, stream: Any) -> Iterator[av.Packet]:
        """The stream's packets. Those of all streams together show whether the file is as long as it claims."""
        first_s, last_s = math.inf, -math.inf
        ticks_s = [float(each.time_base or 0) for each in container.streams]
        with suppress(av.FFmpegError):
            for packet in container.demux():
                if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    tick_s = ticks_s[packet.stream_index]
                    first_s, last_s = (
                        min(first_s, ticks * tick_s),
                        max(last_s, (ticks + (packet.duration or 0)) * tick_s),
                    )
                if packet.stream is stream:
                    yield packet
        if 0 <= (held_s := last_s - first_s) < self.duration_s - max(CUT_SHORT_S, 2 * self.period_s):
            self._warn(f"{self.path} is cut short; using its first {held_s:.1f} of {self.duration_s:.1f} s.")

    def _lazy(self, frame: av.VideoFrame) -> LazyPicture:
        def convert(_colour: bool) -> np.ndarray:  # FFmpeg's way to grey is the slower
            pixels = self._reformatter.reformat(frame, *self._stored_size, "bgr24").to_ndarray()
            return (
                cv2.rotate(pixels, TURNS[self._turn_deg]) if self._turn_deg in TURNS else np.ascontiguousarray(pixels)
            )

        return LazyPicture((self.size[1], self.size[0], 3), convert)


class SoundTrack:
    """The sound inside a video, on the same clock as its pictures. `mixed` makes one channel of all."""

    def __init__(self, path: Path, mixed: bool = False) -> None:
        self.path, self._mixed = path, mixed
        with _open(path) as container:
            first = next(_decoded(container.demux(audio=0)), None) if container.streams.audio else None
            self.duration_s = container.duration / av.time_base if container.duration else None
        if not first:
            raise InputError(f"{path} has no readable sound. Add its sound, or remove [microphones] from the rig.")
        self.rate_hz: int = first.sample_rate
        self.channel_count = 1 if mixed else len(first.layout.channels)
        self._layout = first.layout

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        """Blocks of float32 samples, each after the time of its first."""
        with _open(self.path) as container:
            start_s, next_t = _start_s(container), 0.0
            for _, frames in itertools.groupby(_decoded(container.demux(audio=0)), _sound_format):
                resampler = av.AudioResampler("flt", self._layout, self.rate_hz)  # one serves one format
                for frame in itertools.chain.from_iterable(map(resampler.resample, frames)):
                    t = next_t if frame.time is None else frame.time - start_s
                    t = t if -JITTER_S < t - next_t < MAX_GAP_S else next_t
                    samples = frame.to_ndarray().reshape(frame.samples, -1)
                    yield t, samples.mean(axis=1, keepdims=True) if self._mixed else samples
                    next_t = t + frame.samples / self.rate_hz


def has_sound(path: Path) -> bool:
    with _open(path) as container:
        return bool(container.streams.audio)


def _open(path: Path) -> InputContainer:
    try:  # a playlist may name other files, but nothing on a network
        return av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}, metadata_errors="ignore")
    except av.FFmpegError as error:
        remedy = "Check its permissions." if isinstance(error, OSError) else "Copy it again, or convert it to H.264."
        raise InputError(f"{path} is not readable video: {error.strerror}. {remedy}") from None


def _moving_pictures(container: InputContainer) -> Any:
    """The first stream of pictures that is not an album's cover."""
    return next((s for s in container.streams.video if not s.disposition & s.disposition.attached_pic), None)


def _start_s(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def _decoded(packets: Iterator[av.Packet]) -> Iterator[Any]:
    """A damaged packet is left out, and damage to the container ends the stream."""
    with suppress(av.FFmpegError):
        for packet in packets:
            with suppress(av.FFmpegError):
                yield from packet.decode()


def _sound_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate
