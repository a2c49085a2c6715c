"""The figure's colours, and smooth shapes and text at fractional pixels. Colours are BGR."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[int, ...]


def _bgr(rgb_hex: str) -> Colour:
    return tuple(bytes.fromhex(rgb_hex)[::-1])


BACKGROUND, PANEL, GRID, FAINT, INK = map(_bgr, ("0d1117", "171d27", "2b3442", "8b96a8", "eef2f7"))
NOBODY = _bgr("667080")
PALETTE = "ffb02e 3ec9ff ff6b9d 5be37d b38cff ff7849 2ee6c8 f2e85c 6f93ff e879f9 b4e04a ffc2b0"
PEOPLE = [*map(_bgr, PALETTE.split())]
FONT = cv2.FONT_HERSHEY_DUPLEX
FRACTION_BITS = 4
CIRCLE = np.column_stack([wave(np.linspace(0, 2 * np.pi, 121)) for wave in (np.cos, np.sin)])


def colour_of(person_id: int | None) -> Colour:
    return NOBODY if person_id is None else PEOPLE[(person_id - 1) % len(PEOPLE)]


def css(colour: Colour) -> str:
    return "#" + bytes(colour[::-1]).hex()


def _whole(pixel: ArrayLike) -> list[int]:
    return np.rint(pixel).astype(int).tolist()


def _fixed(pixels: ArrayLike) -> np.ndarray:
    return np.rint(np.clip(pixels, -1e4, 1e4) * 2**FRACTION_BITS).astype(np.int32)


class Panel:
    """A rectangle of the figure. Whatever is drawn is cut off at its edges."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self.height, self.width = pixels.shape[:2]
        self.box((0, 0), (self.width, self.height), PANEL)

    def box(self, corner: ArrayLike, opposite: ArrayLike, colour: Colour) -> None:
        cv2.rectangle(self.pixels, _whole(corner), _whole(opposite), colour, cv2.FILLED)

    def line(self, points: ArrayLike, colour: Colour, thickness: int = 1) -> None:
        cv2.polylines(self.pixels, [_fixed(points)], False, colour, thickness, cv2.LINE_AA, FRACTION_BITS)

    def polygon(self, points: ArrayLike, colour: Colour) -> None:
        cv2.fillPoly(self.pixels, [_fixed(points)], colour, cv2.LINE_AA, FRACTION_BITS)

    def circle(self, centre: np.ndarray, radius: float, colour: Colour, thickness: int = 0) -> None:
        """Filled, unless it has a `thickness`. OpenCV's own small circles are lumpy."""
        corners = CIRCLE[:: 10 if radius < 3 else 3 if radius < 50 else 1]
        if not thickness:
            self.polygon(centre + radius * corners, colour)
        for inset in 0.7 * np.arange(thickness):
            self.line(centre + (radius - inset) * corners, colour)

    def text(self, words: str, at: ArrayLike, colour: Colour = FAINT, anchor: float = 0.5, size: float = 0.48) -> None:
        """ASCII, centred on the height of `at`. `anchor` runs from 0, its left end, to 1."""
        width, height = cv2.getTextSize(words, FONT, size, 1)[0]
        origin = _whole(np.add(at, (-anchor * width, height / 2 - 1)))
        cv2.putText(self.pixels, words, origin, FONT, size, colour, 1, cv2.LINE_AA)

    def tag(self, words: str, centre: ArrayLike, colour: Colour, ink: Colour = BACKGROUND) -> None:
        """Text on a pill, moved inside the panel if need be."""
        half = max(cv2.getTextSize(words, FONT, 0.48, 1)[0][0] / 2 - 4, 0)
        x, y = np.clip(centre, (half + 12, 12), (self.width - half - 12, self.height - 12))
        self.polygon((x, y) + 10 * CIRCLE + np.sign(CIRCLE) * (half, 0), colour)
        self.text(words, (x, y), ink)

    def title(self, words: str, note: str = "") -> None:
        self.text(words, (14, 20), INK, anchor=0, size=0.55)
        self.text(note, (self.width - 14, 20), anchor=1)

    def notice(self, words: str) -> None:
        self.text(words, (self.width / 2, self.height / 2), size=0.6)

    @contextmanager
    def translucent(self, opacity: float) -> Iterator[None]:
        beneath = self.pixels.copy()
        yield
        cv2.addWeighted(self.pixels, opacity, beneath, 1 - opacity, 0, self.pixels)
