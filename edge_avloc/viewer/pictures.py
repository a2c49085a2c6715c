"""Both cameras' pictures, with the matched points in their owners' colours."""

import math

import cv2
import numpy as np

from edge_avloc.inspection.internals import Point
from edge_avloc.messages import Person
from edge_avloc.viewer.drawing import BACKGROUND, INK, Panel, colour_of
from edge_avloc.windows.window import Frame

HEAD_MARGIN = 1.35  # from the points' reach to a ring that clears the face


def draw_pictures(panels: list[Panel], frame: Frame | None, points: list[Point], people: list[Person]) -> None:
    pictures = frame and frame.colour(max(k for k in (1, 2, 4, 8) if k == 1 or frame.size[0] / k >= panels[0].width))
    for side, (panel, name) in enumerate(zip(panels, ("First camera", "Second camera"))):
        if frame and pictures:
            scale, corner = _show(panel, pictures[side], frame.size)
            pixels = corner + scale * np.reshape([point.pixels[side] for point in points], (-1, 2))
            _mark(panel, pixels, [point.owner for point in points], people)
        else:
            panel.notice("No picture")
        panel.tag(name, (panel.width / 2, panel.height - 18), BACKGROUND, INK)


def _show(panel: Panel, picture: np.ndarray, full_size: tuple[int, int]) -> tuple[float, np.ndarray]:
    """Fits the picture into the panel. Returns the scale from its full size, and where its corner went."""
    scale = min(panel.width / full_size[0], panel.height / full_size[1])
    width, height = round(scale * full_size[0]), round(scale * full_size[1])
    left, top = (panel.width - width) // 2, (panel.height - height) // 2
    panel.pixels[top : top + height, left : left + width] = cv2.resize(picture, (width, height))
    return scale, np.array([left, top])


def _mark(panel: Panel, pixels: np.ndarray, owners: list[int | None], people: list[Person]) -> None:
    for pixel, owner in zip(pixels, owners):
        panel.circle(pixel, 1.8, BACKGROUND)
        panel.circle(pixel, 1.1, colour_of(owner))
    for person in people:
        own = pixels[[owner == person.id for owner in owners]]
        if not len(own) or not person.position_m:
            continue
        centre, colour = (own.min(axis=0) + own.max(axis=0)) / 2, colour_of(person.id)
        radius = HEAD_MARGIN * float(np.linalg.norm(own - centre, axis=1).max()) + 6
        panel.circle(centre, radius, colour, 3)
        if person.speaking:
            panel.circle(centre, radius + 5, INK, 3)
        words = f"{person.id}  {math.hypot(*person.position_m):.2f} m{'  speaks' * person.speaking}"
        panel.tag(words, centre - (0, radius + 22), colour)
