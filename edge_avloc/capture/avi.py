"""Writes JPEGs to an AVI file as they are. OpenCV's writer would hide a full disk, and lose its buffer on a kill."""

import os
import struct
from pathlib import Path

MAX_CHUNK_BYTES = 0xFFFFFFFF


class AviFile:
    """An MJPG stream with no index, whole after every `flush`."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.size = size
        self.frames = 0
        self._movie_bytes = 0
        self._file = path.open("xb")
        self._file.write(self._header(fps=25.0))

    def write(self, jpeg: bytes) -> None:
        chunk = _chunk(b"00dc", jpeg)
        self._file.write(chunk)
        self.frames += 1
        self._movie_bytes += len(chunk)

    def flush(self, fps: float) -> None:
        self._file.flush()
        os.pwrite(self._file.fileno(), self._header(fps), 0)

    def close(self) -> None:
        self._file.close()

    def _header(self, fps: float) -> bytes:
        width, height = self.size
        main = struct.pack("<I12xI4xI4x2I16x", round(1e6 / fps), self.frames, 1, width, height)
        stream = struct.pack(
            "<4s4s12x2I4xI16x2H", b"vids", b"MJPG", 1000, round(1000 * fps), self.frames, width, height
        )
        bitmap = struct.pack("<3I2H4sI16x", 40, width, height, 1, 24, b"MJPG", 3 * width * height)
        streams = _chunk(b"LIST", b"strl" + _chunk(b"strh", stream) + _chunk(b"strf", bitmap))
        headers = b"AVI " + _chunk(b"LIST", b"hdrl" + _chunk(b"avih", main) + streams)
        movie_bytes = 4 + self._movie_bytes
        riff_bytes = len(headers) + 8 + movie_bytes
        if riff_bytes > MAX_CHUNK_BYTES:  # FFmpeg reads a length of 0 as "to the end of the file"
            riff_bytes = movie_bytes = 0
        return struct.pack("<4sI", b"RIFF", riff_bytes) + headers + struct.pack("<4sI4s", b"LIST", movie_bytes, b"movi")


def _chunk(name: bytes, data: bytes) -> bytes:
    return b"".join((name, struct.pack("<I", len(data)), data, b"\0" * (len(data) % 2)))
