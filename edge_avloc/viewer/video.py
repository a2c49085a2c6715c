"""The figure as a video file, a frame for each window."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S

CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}  # those that OpenCV's wheels can write quickly


class VideoOutput:
    """Written beside `path`, whose place it takes on `close` unless it is empty or damaged."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._path, self._frames, suffix = path.resolve(), 0, path.suffix.lower()
        if suffix not in CODECS or path.is_dir():
            raise InputError(f"Cannot write a video to {path}. Give a file name that ends in {', '.join(CODECS)}.")
        try:
            if path.exists():
                path.open("r+b").close()  # a rename would not ask whether the old file is write-protected
            self._folder = tempfile.TemporaryDirectory(prefix=".edge-avloc-", dir=self._path.parent)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
        self._draft = Path(self._folder.name) / f"video{suffix}"
        self._writer = cv2.VideoWriter(str(self._draft), cv2.VideoWriter.fourcc(*CODECS[suffix]), 1 / WINDOW_S, size)

    def write(self, pixels: np.ndarray) -> None:
        self._writer.write(pixels)
        self._frames += 1

    def close(self) -> None:
        self._writer.release()
        with self._folder:
            if _count_frames(self._draft) < self._frames:  # OpenCV's writer reports no errors
                raise OSError(f"Could not write all of {self._path}. Check that its disk has room.")
            if self._frames:
                self._draft.replace(self._path)


def _count_frames(path: Path) -> int:
    """Those that are really there, whatever the header says."""
    video, count = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1]), 0  # not decoded
    while video.grab():
        count += 1
    return count
