"""Paints the people and the room. Lengths are millimetres, x to the right and y down; colours are BGR."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

SKINS = ((150, 180, 228), (112, 148, 198), (160, 192, 236), (92, 124, 172))
HAIRS = ((28, 38, 62), (24, 24, 28), (40, 66, 110))
SHIRTS = ((140, 92, 44), (62, 70, 168), (84, 132, 66), (56, 150, 196), (132, 76, 120))
SHADOW, WHITE, LIPS = (28, 36, 62), (222, 226, 230), (78, 78, 150)


class Canvas:
    """BGRA pixels, premultiplied, that reach from the origin to these edges."""

    def __init__(self, left: float, top: float, right: float, bottom: float, px_per_mm: float) -> None:
        self.px_per_mm, self.corner_mm = px_per_mm, np.array([left, top], float)
        self.pixels = np.zeros((round((bottom - top) * px_per_mm), round((right - left) * px_per_mm), 4), np.uint8)

    def oval(
        self, x: float, y: float, rx: float, ry: float, colour: ArrayLike,
        soft: float = 0, opacity: float = 1, square: float = 2,
    ) -> None:  # fmt: skip
        """An ellipse whose edge fades over `soft` mm, and which becomes a box as `square` grows."""
        soft = max(soft, 1 / self.px_per_mm)
        area, across, down = self._around(x, y, rx + soft, ry + soft)
        radius = (np.abs(across / rx) ** square + np.abs(down / ry) ** square) ** (1 / square)
        cover = opacity * np.clip(0.5 + (1 - radius) * min(rx, ry) / soft, 0, 1)[..., None]
        area[:] = area + cover * (np.append(colour, 255).astype(np.float32) - area) + 0.5

    def box(self, x: float, y: float, rx: float, ry: float, colour: ArrayLike) -> None:
        self._around(x, y, rx, ry)[0][:] = np.append(colour, 255)

    def mottle(self, rng: np.random.Generator, grain_mm: float, strength: float) -> None:
        """Uneven brightness, which gives stereo matching something to hold."""
        area = self.pixels
        cells = np.ceil(np.divide(area.shape[:2], grain_mm * self.px_per_mm)).astype(int)
        gain = cv2.resize(
            rng.normal(1, strength, cells).astype(np.float32), area.shape[1::-1], interpolation=cv2.INTER_CUBIC
        )
        area[:] = cv2.multiply(area, cv2.merge([gain, gain, gain, np.ones_like(gain)]), dtype=cv2.CV_8U)

    def _around(self, x: float, y: float, rx: float, ry: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pixels within reach of a point, and their offsets from it."""
        columns, rows = (
            (np.arange(self.pixels.shape[1 - axis]) / self.px_per_mm + self.corner_mm[axis] - centre).astype(np.float32)
            for axis, centre in enumerate((x, y))
        )
        across, down = slice(*columns.searchsorted([-rx, rx])), slice(*rows.searchsorted([-ry, ry]))
        return self.pixels[down, across], columns[None, across], rows[down, None]


def figure(person: int) -> Canvas:
    """Someone with a closed mouth, the origin at the centre of a face 190 mm from hairline to chin."""
    rng, canvas = np.random.default_rng(person), Canvas(-260, -150, 260, 1650, 0.4)
    skin, hair, shirt = (np.array(colours[person % len(colours)]) for colours in (SKINS, HAIRS, SHIRTS))
    if person % 2 == 0:
        canvas.oval(0, 30, 98, 140, hair, square=3)
    _body(canvas, shirt, skin)
    canvas.mottle(rng, 22, 0.1)
    canvas.oval(0, 110, 42, 58, skin * 0.72, square=3)  # neck
    canvas.oval(0, -38, 86, 98, hair)
    _face(canvas, skin, hair)
    canvas.mottle(rng, 9, 0.025)
    return canvas


def open_mouth(canvas: Canvas, openness: float) -> None:
    gap = 8 * openness
    canvas.oval(0, 50 + gap / 2, 25 - gap / 3, 7 + gap, LIPS, soft=3)
    canvas.oval(0, 50 + gap / 2, 21 - gap / 3, 1.5 + gap, SHADOW)


def _body(canvas: Canvas, shirt: np.ndarray, skin: np.ndarray) -> None:
    for side in (-1, 1):
        canvas.oval(side * 88, 1150, 84, 520, (84, 62, 52), square=5)
        canvas.oval(side * 208, 740, 34, 60, skin)
        canvas.oval(side * 198, 445, 50, 275, shirt * 0.8, square=3)
    canvas.oval(0, 450, 185, 315, shirt, square=5)
    for y in range(215, 740, 90):
        canvas.oval(0, y, 8, 8, WHITE)


def _face(canvas: Canvas, skin: np.ndarray, hair: np.ndarray) -> None:
    dark, light = skin * 0.5, np.minimum(skin * 1.15, 255)
    for side in (-1, 1):
        canvas.oval(side * 73, -4, 9, 24, skin * 0.78)
    canvas.oval(0, 0, 71, 95, skin * 0.8, square=2.3)
    canvas.oval(0, -4, 56, 82, skin, soft=22, square=2.3)
    canvas.oval(0, -62, 40, 18, light, soft=20)
    for side in (-1, 1):
        canvas.oval(side * 40, 12, 20, 16, light, soft=20, opacity=0.8)  # cheek
        canvas.oval(side * 31, -24, 23, 14, dark, soft=12, opacity=0.75)  # eye socket
        canvas.oval(side * 33, -40, 21, 4.5, hair, soft=3)
        canvas.oval(side * 31, -23.5, 15, 6.5, SHADOW)
        canvas.oval(side * 31, -21.5, 13, 4.5, WHITE, opacity=0.8)
        canvas.oval(side * 31, -22.5, 6.5, 6.5, SHADOW)
        canvas.oval(side * 14, 10, 6, 17, dark, soft=9, opacity=0.35)  # side of the nose
    canvas.oval(0, 25, 19, 7, dark, soft=7, opacity=0.75)
    canvas.oval(0, -4, 7, 26, light, soft=7)
    for side in (-1, 1):
        canvas.oval(side * 10, 24, 5, 3, SHADOW, soft=3)
    canvas.oval(0, 66, 18, 5, dark, soft=9, opacity=0.45)
    canvas.oval(-18, -98, 52, 20, hair)
    open_mouth(canvas, 0)


def wall() -> Canvas:
    """Plaster with a bookcase and two paintings, the origin straight ahead of the cameras."""
    rng, canvas = np.random.default_rng(0), Canvas(-3700, -2800, 3700, 2800, 0.1)
    canvas.box(0, 0, 3700, 2800, (168, 182, 190))
    canvas.box(0, 2000, 3700, 800, (78, 108, 140))
    canvas.box(2350, 0, 720, 1250, (40, 58, 84))
    for shelf in range(-830, 1200, 390):
        for x in range(1710, 3000, 70):
            height = rng.uniform(110, 160)
            canvas.box(x, shelf - height, 30, height, rng.uniform(50, 200, 3))
    for x, y in ((-2100, -1000), (150, -1600)):
        canvas.box(x, y, 580, 420, (36, 44, 56))
        canvas.box(x, y, 540, 380, WHITE)
        for _ in range(14):
            dx, dy, rx, ry = rng.uniform((-380, -230, 30, 30), (380, 230, 130, 130))
            canvas.box(x + dx, y + dy, rx, ry, rng.uniform(40, 230, 3))
    canvas.mottle(rng, 45, 0.025)
    canvas.mottle(rng, 900, 0.03)
    return canvas


def desk() -> Canvas:
    """The robot's desk, the origin at the middle of its top edge."""
    canvas = Canvas(-1200, 0, 1200, 400, 0.3)
    canvas.box(0, 200, 1200, 201, (62, 98, 142))
    canvas.mottle(np.random.default_rng(0), 30, 0.05)
    return canvas
