"""A camera's picture, upright, with the followed points in their owners' colours."""

import math

import cv2
import numpy as np

from edge_avloc.inspection.internals import Point
from edge_avloc.messages import Person
from edge_avloc.viewer.drawing import BACKGROUND, INK, Panel, Tag, colour_of
from edge_avloc.windows.window import Frame

HEAD_MARGIN = 1.35  # from the points' reach to a ring that clears the face
FARTHEST_MM = 5000  # where a depth picture's colours end
DOTS_FROM_PX = 14  # in a smaller ring they would hide the face
RANGE_TAG_PX = 90  # where these do not fit side by side, a tag is the id alone
TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Pictures:
    """One frame and the points that were found in it. It is decoded once, and no larger than it is shown."""

    def __init__(self, frame: Frame, points: list[Point], rotation_deg: int) -> None:
        self._frame, self._points, self._rotation_deg = frame, points, rotation_deg
        self.size = frame.size[::-1] if rotation_deg % 180 else frame.size  # upright
        self._decoded: dict[int, list[np.ndarray] | None] = {}

    def draw_camera(self, panel: Panel, camera: int, people: list[Person]) -> bool:
        """False if the picture is corrupt."""
        pixels_each = 1 / (self._scale(panel) * panel.zoom)
        shrink = max(k for k in (1, 2, 4, 8) if k == 1 or k <= pixels_each)
        if shrink not in self._decoded:
            self._decoded[shrink] = self._frame.colour(shrink)
        if pictures := self._decoded[shrink]:
            self._draw(panel, pictures[camera], camera, people)
        return bool(pictures)

    def draw_depth(self, panel: Panel, people: list[Person]) -> bool:
        """Near is bright, and black is unknown. False if there is none."""
        if (depth_mm := self._frame.depth_mm()) is None:
            return False
        nearness = 255 - cv2.convertScaleAbs(depth_mm, alpha=215 / FARTHEST_MM).clip(max=215)
        self._draw(panel, cv2.applyColorMap(nearness * (depth_mm > 0), cv2.COLORMAP_BONE), 0, people)
        return True

    def _scale(self, panel: Panel) -> float:
        return min(panel.width / self.size[0], panel.height / self.size[1])

    def _draw(self, panel: Panel, picture: np.ndarray, camera: int, people: list[Person]) -> None:
        scale, (rows, columns) = self._scale(panel), panel.pixels.shape[:2]
        width, height = np.clip(np.multiply(self.size, scale * panel.zoom).round().astype(int), 1, (columns, rows))
        left, top = (columns - width) // 2, (rows - height) // 2
        upright = cv2.rotate(picture, TURNS[self._rotation_deg]) if self._rotation_deg else picture
        panel.pixels[top : top + height, left : left + width] = cv2.resize(upright, (width, height))
        places = np.array([left, top]) / panel.zoom + scale * self._upright_pixels(camera)
        _mark(panel, places, [point.owner for point in self._points], people)

    def _upright_pixels(self, camera: int) -> np.ndarray:
        x, y = np.reshape([point.pixels[camera] for point in self._points], (-1, 2)).T
        width, height = self._frame.size
        for _ in range(self._rotation_deg // 90):
            x, y, width, height = height - 1 - y, x, height, width
        return np.column_stack([x, y])


def _mark(panel: Panel, places: np.ndarray, owners: list[int | None], people: list[Person]) -> None:
    tags, hidden = [], set()
    has_room = len(set(owners) - {None}) * RANGE_TAG_PX <= panel.width
    for person in people:
        own = places[[owner == person.id for owner in owners]]
        if not len(own) or not person.position_m:
            continue
        centre = (own.min(axis=0) + own.max(axis=0)) / 2
        radius = HEAD_MARGIN * float(np.linalg.norm(own - centre, axis=1).max()) + 5
        panel.circle(centre, radius, colour_of(person.id), 3)
        if person.speaking:
            panel.circle(centre, radius + 5, INK, 3)
        if radius < DOTS_FROM_PX:
            hidden.add(person.id)
        words = f"{person.id}: {math.hypot(*person.position_m):.1f} m" if has_room else str(person.id)
        tags.append(Tag(person.id, words, centre, radius + 5))
    shown = [n for n, owner in enumerate(owners) if owner not in hidden]
    panel.dots(places[shown], 1.6, len(shown) * [BACKGROUND])
    panel.dots(places[shown], 0.9, [colour_of(owners[n]) for n in shown])
    panel.tags(tags)
