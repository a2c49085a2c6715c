"""The figure's colours, and smooth shapes and text at fractional pixels. Colours are BGR."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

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
TEXT_SIZE = 0.48  # capitals of 10 points, as in a 14 px font
MARGIN = 14
PILL_RADIUS = 10
# Where a tag may go, the best first: in half its width to the right, and in its height down.
TAG_STEPS = np.array([(x, y) for rows in range(1, 7) for y in (-rows, rows) for x in (0, -1, 1, -2, 2)])
FRACTION_BITS = 4
CIRCLE = np.column_stack([wave(np.linspace(0, 2 * np.pi, 121)) for wave in (np.cos, np.sin)])


def colour_of(person_id: int | None) -> Colour:
    return NOBODY if person_id is None else PEOPLE[(person_id - 1) % len(PEOPLE)]


def css(colour: Colour) -> str:
    return "#" + bytes(colour[::-1]).hex()


class Tag(NamedTuple):
    """Words that name a person, who is drawn within `radius` of `centre`."""

    id: int
    words: str
    centre: np.ndarray
    radius: float


class Panel:
    """One picture of the figure. Sizes are in points, each of `zoom` pixels, so that a fine screen gets fine text."""

    def __init__(self, size: tuple[int, int], zoom: float = 1.0) -> None:
        (self.width, self.height), self.zoom = size, zoom
        self.pixels = np.empty((round(zoom * self.height), round(zoom * self.width), 3), np.uint8)
        self.box((0, 0), size, PANEL)
        self._taken: list[np.ndarray] = []  # rectangles that a tag should not cover

    def box(self, corner: ArrayLike, opposite: ArrayLike, colour: Colour) -> None:
        cv2.rectangle(self.pixels, self._whole(corner), self._whole(opposite), colour, cv2.FILLED)

    def line(self, points: ArrayLike, colour: Colour, thickness: int = 1) -> None:
        thickness = int(thickness * self.zoom)
        cv2.polylines(self.pixels, [self._fixed(points)], False, colour, thickness, cv2.LINE_AA, FRACTION_BITS)

    def polygon(self, points: ArrayLike, colour: Colour) -> None:
        cv2.fillPoly(self.pixels, [self._fixed(points)], colour, cv2.LINE_AA, FRACTION_BITS)

    def circle(self, centre: np.ndarray, radius: float, colour: Colour, thickness: int = 0) -> None:
        """Filled, unless it has a `thickness`. OpenCV's own small circles are lumpy."""
        corners = CIRCLE[:: 3 if radius < 50 else 1]
        if not thickness:
            self.polygon(centre + radius * corners, colour)
        for inset in 0.7 * np.arange(thickness):
            self.line(centre + (radius - inset) * corners, colour)

    def dots(self, centres: np.ndarray, radius: float, colours: list[Colour]) -> None:
        for corners, colour in zip(self._fixed(centres[:, None] + radius * CIRCLE[::15]), colours):
            cv2.fillConvexPoly(self.pixels, corners, colour, cv2.LINE_AA, FRACTION_BITS)

    def text(
        self, words: str, at: ArrayLike, colour: Colour = FAINT, anchor: float = 0.5, size: float = TEXT_SIZE
    ) -> np.ndarray:
        """ASCII, centred on the height of `at`. `anchor` runs from 0, its left end, to 1. Returns its rectangle."""
        width, height = cv2.getTextSize(words, FONT, size, 1)[0]
        origin = np.add(at, (-anchor * width, height / 2 - 1))
        weight = int(self.zoom)
        cv2.putText(self.pixels, words, self._whole(origin), FONT, size * self.zoom, colour, weight, cv2.LINE_AA)
        return origin + np.array([(0, -height), (width, 3)])

    def title(self, words: str, note: str = "") -> None:
        self.keep_clear(self.text(words, (MARGIN, 20), INK, anchor=0, size=0.55))
        self.keep_clear(self.text(note, (self.width - MARGIN, 20), anchor=1))

    def notice(self, words: str) -> None:
        self.text(words, (self.width / 2, self.height / 2), size=0.6)

    def keep_clear(self, rectangle: np.ndarray) -> None:
        self._taken.append(rectangle)

    def pill(self, words: str, centre: ArrayLike, colour: Colour, ink: Colour = BACKGROUND) -> None:
        half = _half_pill(words)
        self.polygon(centre + PILL_RADIUS * CIRCLE + np.sign(CIRCLE) * (half[0] - PILL_RADIUS, 0), colour)
        self.text(words, centre, ink)
        self.keep_clear(centre + np.array([-half, half]))

    def tags(self, tags: list[Tag]) -> None:
        """Each goes just above what it names, or else to the nearest place where it covers nothing."""
        for tag in tags:
            self.keep_clear(tag.centre + tag.radius * np.array([(-0.8, -0.8), (0.8, 0.8)]))
        placed = []
        for tag in sorted(tags, key=lambda tag: tag.id):  # in a lasting order, so that they do not trade places
            place = self._place_for(tag)
            away = place - tag.centre
            self.line([tag.centre + tag.radius * away / max(np.linalg.norm(away), 1), place], colour_of(tag.id))
            placed.append((tag, place))
        for tag, place in placed:  # over every line
            self.pill(tag.words, place, colour_of(tag.id))

    @contextmanager
    def translucent(self, opacity: float) -> Iterator[None]:
        beneath = self.pixels.copy()
        yield
        cv2.addWeighted(self.pixels, opacity, beneath, 1 - opacity, 0, self.pixels)

    def _place_for(self, tag: Tag) -> np.ndarray:
        half = _half_pill(tag.words) + 1
        wished = tag.centre + np.sign(TAG_STEPS) * (0, tag.radius - half[1] + 4) + TAG_STEPS * half * (1, 2)
        places = np.clip(wished, half, (self.width, self.height) - half)
        taken = np.array(self._taken)
        shared = np.minimum(places[:, None] + half, taken[:, 1]) - np.maximum(places[:, None] - half, taken[:, 0])
        place = places[shared.clip(0).prod(axis=2).sum(axis=1).argmin()]
        self.keep_clear(place + np.array([-half, half]))
        return place

    def _whole(self, point: ArrayLike) -> list[int]:
        return np.rint(np.multiply(point, self.zoom)).astype(int).tolist()

    def _fixed(self, points: ArrayLike) -> np.ndarray:
        return np.rint(np.clip(points, -1e4, 1e4) * (self.zoom * 2**FRACTION_BITS)).astype(np.int32)


def _half_pill(words: str) -> np.ndarray:
    width = cv2.getTextSize(words, FONT, TEXT_SIZE, 1)[0][0]
    return np.array([max(width / 2 + 6, PILL_RADIUS), PILL_RADIUS], float)
