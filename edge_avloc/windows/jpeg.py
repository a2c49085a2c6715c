"""JPEGs as cameras send them: with stray bytes that do no harm, or with a part missing, which must not pass."""

import math
import re

import numpy as np
import simplejpeg

START, END = b"\xff\xd8", b"\xff\xd9"
START_OF_SCAN = 0xDA
FRAMES = (0xC0, 0xC1, 0xC2)  # the markers of the segment that gives the size
SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # its marker and length
DAMAGE = re.compile("premature end|bad huffman|instead of rst", re.IGNORECASE)  # libjpeg's words


class Jpeg:
    """Raises ValueError wherever it turns out to be corrupt."""

    def __init__(self, data: np.ndarray) -> None:
        self._bytes = np.ascontiguousarray(data).data
        if self._bytes[:2] != START:
            raise ValueError("not a JPEG")
        self._segments, self.size, at = [self._bytes[:2]], (0, 0), len(START)
        while (found := SEGMENT.search(self._bytes, at)) and found[1][0] != START_OF_SCAN:
            at = found.start() + 2 + int.from_bytes(found[2], "big")
            self._segments.append(segment := self._bytes[found.start() : at])
            if found[1][0] in FRAMES:
                self.size = int.from_bytes(segment[7:9], "big"), int.from_bytes(segment[5:7], "big")
        if not (found and all(self.size)):
            raise ValueError("a JPEG without a picture")
        self._scan = self._bytes[found.start() :]

    def decode(self, colour: bool, shrink: int) -> np.ndarray:
        """BGR or grey, at 1/`shrink` of the size. OpenCV takes twice as long."""
        data = b"".join((*self._segments, self._scan))  # without what lay between the segments
        has_end = data.rfind(END, len(data) - len(self._scan)) >= 0
        if not has_end:  # some cameras never send one
            data = data.rstrip(b"\0") + END
        width, height = (math.ceil(side / shrink) for side in self.size)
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
