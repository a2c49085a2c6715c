"""Reads an AVI of nothing but JPEGs, as a recording has it, without the 20 MB that loading FFmpeg takes."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge_avloc.capture.text_files import Warn
from edge_avloc.windows.decoding import Picture
from edge_avloc.windows.jpeg import Jpeg

PICTURE, STREAM_HEADER = b"00dc", b"strh"
MAX_CHUNK_BYTES = 1 << 26


class JpegAvi:
    """Like a `VideoFile`, to which it leaves any damage. Raises ValueError or OSError for any other kind of file."""

    is_jpeg = True

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path, self._warn = path, warn
        headers, first = [], b""
        for name, data in _chunks(path):
            headers += [data] if name == STREAM_HEADER else []
            if name == PICTURE or len(headers) > 1:
                first = data
                break
        self.size = Jpeg(np.frombuffer(first, np.uint8)).size
        scale, rate, _, self._count = map(int, np.frombuffer(b"".join(headers), "<u4", count=4, offset=20))
        if not (scale and rate):
            raise ValueError("an AVI without a frame rate")
        self.period_s = scale / rate
        self.duration_s = self._count * self.period_s

    def __iter__(self) -> Iterator[tuple[float, Picture]]:
        given = 0
        with suppress(ValueError):
            for index, data in enumerate(data for name, data in _chunks(self.path) if name == PICTURE):
                if data:  # an empty chunk keeps the place of a frame that was dropped
                    yield round(index * self.period_s, 6), np.frombuffer(data, np.uint8)
                    given += 1
            if index + 1 >= self._count:
                return
        from edge_avloc.capture.video_file import VideoFile

        yield from itertools.islice(VideoFile(self.path, self._warn), given, None)


def _chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name and data, in whatever lists. Raises ValueError where the file is anything else."""
    with path.open("rb") as file:
        if file.read(12)[8:] != b"AVI ":
            raise ValueError("not an AVI")
        while head := file.read(8):
            name, length = head[:4], int.from_bytes(head[4:], "little")
            if name in (b"RIFF", b"LIST"):
                file.read(4)  # the list's kind; its chunks follow
            elif name.isalnum() and length < MAX_CHUNK_BYTES and len(data := file.read(length)) == length:
                file.read(length % 2)
                yield name, data
            else:
                raise ValueError("a damaged chunk")
