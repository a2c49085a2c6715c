"""The one renderer: Figure 2 of Khalidov et al., for any window."""

import numpy as np

from edge_avloc.inspection.internals import Internals, Point
from edge_avloc.messages import Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.viewer.drawing import BACKGROUND, Panel
from edge_avloc.viewer.histogram import Histogram
from edge_avloc.viewer.pictures import draw_pictures
from edge_avloc.viewer.plan import Plan
from edge_avloc.windows.window import Frame, Window

GAP_PX, PANEL_WIDTH_PX, PICTURE_HEIGHT_PX, CHART_HEIGHT_PX = 8, 628, 472, 344


class Figure:
    """The pictures above, if the rig has a camera; the ITDs and the room below. Its size depends on the rig alone."""

    def __init__(self, rig: Rig) -> None:
        self._heights = [PICTURE_HEIGHT_PX, CHART_HEIGHT_PX] if rig.camera else [PICTURE_HEIGHT_PX]
        self.size = 2 * PANEL_WIDTH_PX + 3 * GAP_PX, sum(self._heights) + (len(self._heights) + 1) * GAP_PX
        self._blank = np.full((self.size[1], self.size[0], 3), BACKGROUND, np.uint8)
        self._histogram, self._plan = Histogram(rig.microphones), Plan()
        self._frame: Frame | None = None
        self._points: list[Point] = []

    def draw(self, window: Window, snapshot: Snapshot, internals: Internals) -> np.ndarray:
        """A new BGR picture."""
        if window.frames:  # a slow camera leaves some windows without one, and its last picture stays up
            self._frame, self._points = window.frames[-1], internals.points
        elif window.camera_lost:
            self._frame, self._points = None, []
        pixels = self._blank.copy()
        *pictures, sound, room = self._panels(pixels)
        if pictures:
            draw_pictures(pictures, self._frame, self._points, snapshot.people)
        self._histogram.draw(sound, internals, window.sound is not None)
        self._plan.draw(room, snapshot, self._points)
        return pixels

    def _panels(self, pixels: np.ndarray) -> list[Panel]:
        panels, top = [], GAP_PX
        for height in self._heights:
            for left in (GAP_PX, 2 * GAP_PX + PANEL_WIDTH_PX):
                panels.append(Panel(pixels[top : top + height, left : left + PANEL_WIDTH_PX]))
            top += height + GAP_PX
        return panels
