"""A recording's sound, from a file of its own."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from edge_avloc.capture.text_files import Warn
from edge_avloc.errors import InputError
from edge_avloc.windows.window import samples_per_window

UNKNOWN_LENGTH = 0x7FFF_0000  # a program that writes to a pipe claims at least this many bytes or samples


class SoundFile:
    def __init__(self, path: Path, warn: Warn) -> None:
        self.path, self._warn = path, warn
        try:
            self._file = file = _Stream(path)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path} is not readable sound: {error.error_string} Save it as WAV.") from None
        self.rate_hz: int = file.samplerate
        self.channel_count: int = file.channels
        self.duration_s: float | None = file.frames / self.rate_hz if file.frames < UNKNOWN_LENGTH else None
        promised = re.search(r"data\s*: (\d+) \(should be", file.extra_info)
        if promised and 0 < int(promised[1]) < UNKNOWN_LENGTH:
            warn(f"{path} is cut short; using the {file.frames / self.rate_hz:.1f} s that it holds.")

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        """Blocks of float32 samples, each after the time of its first."""
        t, done, is_damaged = 0.0, 0, False
        with self._file as file:
            try:
                while len(samples := file.read(samples_per_window(self.rate_hz), "float32", always_2d=True)):
                    yield t, samples
                    done += len(samples)
                    t = done / self.rate_hz
            except soundfile.LibsndfileError:
                is_damaged = True
        if is_damaged or t < (self.duration_s or 0):
            self._warn(f"{self.path} is cut short or damaged; using its first {t:.1f} s.")


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Or soundfile seeks after every read, which is slow in FLAC, and fails at the end of one of unknown length."""
        return False
