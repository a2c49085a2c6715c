"""JPEGs as cameras send them: with stray bytes that do no harm, or with a part missing, which must not pass."""

import math
import re

import numpy as np
import simplejpeg

START, END = b"\xff\xd8", b"\xff\xd9"
SEQUENTIAL_FRAME, START_OF_SCAN = 0xC0, 0xDA
FRAMES = (SEQUENTIAL_FRAME, 0xC1, 0xC2)  # the markers of the segment that gives the size
SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # its marker and length
DAMAGE = re.compile("premature end|bad huffman|instead of rst", re.IGNORECASE)  # libjpeg's words


class Jpeg:
    """Raises ValueError wherever it turns out to be corrupt."""

    def __init__(self, data: np.ndarray) -> None:
        self._bytes = np.ascontiguousarray(data).data
        if self._bytes[:2] != START:
            raise ValueError("not a JPEG")
        self._header, self._size_at, at = bytearray(START), 0, len(START)
        while (found := SEGMENT.search(self._bytes, at)) and found[1][0] != START_OF_SCAN:
            if found[1][0] in FRAMES:
                self._size_at, self._is_sequential = len(self._header) + 5, found[1][0] == SEQUENTIAL_FRAME
            at = found.start() + 2 + int.from_bytes(found[2], "big")
            self._header += self._bytes[found.start() : at]  # without what lies between segments
        if not (found and self._size_at):
            raise ValueError("a JPEG without a picture")
        self._scan_at = found.start()
        height, width = (int.from_bytes(self._header[at : at + 2], "big") for at in (self._size_at, self._size_at + 2))
        self.size = width, height

    def decode(self, colour: bool, shrink: int, rows: int) -> np.ndarray:
        """At least the first `rows`, as BGR or grey, at 1/`shrink` of the size. OpenCV takes twice as long."""
        data, has_end = self._header + self._bytes[self._scan_at :], True
        if not data.endswith(END) and data.rfind(END) < len(self._header):  # some cameras never send one
            data, has_end = data.rstrip(b"\0") + END, False
        if self._is_sequential and has_end:  # rows are stored top down, so a decoder told of fewer simply stops early
            data[self._size_at : self._size_at + 2] = rows.to_bytes(2, "big")
        else:
            rows = self.size[1]
        height, width = math.ceil(rows / shrink), math.ceil(self.size[0] / shrink)
        pixels = np.empty((height, width, 3 if colour else 1), np.uint8)

        def fill(strict: bool) -> None:
            space, fast = "BGR" if colour else "GRAY", {"fastdct": True, "fastupsample": True}
            simplejpeg.decode_jpeg(
                data, space, min_height=height, min_width=width, buffer=pixels, strict=strict, **fast
            )

        try:
            fill(strict=True)  # which decodes all that it can, and then raises its first complaint
        except KeyError:
            raise ValueError("a JPEG of an unknown kind") from None
        except ValueError as complaint:
            if DAMAGE.search(str(complaint)) or not (has_end or "before marker 0xd9" in str(complaint)):
                raise
            if "extraneous bytes" not in str(complaint):
                fill(strict=False)
        return pixels if colour else pixels[..., 0]
