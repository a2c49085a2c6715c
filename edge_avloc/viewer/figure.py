"""The one renderer: Figure 2 of Khalidov et al., for any rig and any window."""

import numpy as np

from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.service.history import has_sound
from edge_avloc.viewer.drawing import BACKGROUND, INK, Panel
from edge_avloc.viewer.histogram import Histogram
from edge_avloc.viewer.pictures import Pictures
from edge_avloc.viewer.plan import Plan
from edge_avloc.viewer.reasons import Reasons, cues_of, draw_reasons, reasons, steady
from edge_avloc.windows.window import Window

FIRST, SECOND, CAMERA, DEPTH = "First camera", "Second camera", "Camera", "Depth"
PLAN, ITDS, REASONS = "From above", "Time differences", "Who speaks, and why"
PICTURES = {"stereo": [FIRST, SECOND], "single": [CAMERA], "depth": [CAMERA, DEPTH]}
WIDTH_PX, GAP_PX, ROW_HEIGHTS_PX = 1280, 8, (472, 344)


class Figure:
    """For each window, either `draw` it whole, or `update` it and draw its `panels` one by one at any size."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._plan = rig, Plan()
        has_pairs = rig.microphones and len(rig.microphones.channels) > 1
        self._histogram = Histogram(rig.microphones) if rig.microphones and has_pairs else None
        self.picture_panels = PICTURES[rig.camera.kind] if rig.camera else []
        self.panels = [*self.picture_panels, PLAN, *[ITDS] * bool(self._histogram)]
        self.boxes = _lay_out([*self.panels, REASONS])  # in the whole figure, whose size depends on the rig alone
        self.size = WIDTH_PX, max(top + height for _, top, _, height in self.boxes.values()) + GAP_PX
        self.pictures: Pictures | None = None
        self.cues = cues_of(rig, has_heard=False)
        self.t, self.reasons = 0.0, Reasons("", None, [])  # of the last window

    def update(self, window: Window, snapshot: Snapshot, internals: Internals) -> None:
        self._has_sound = has_sound(window)
        if self._has_sound:
            self.cues = cues_of(self._rig, has_heard=True)
        why = reasons(snapshot, internals, self._has_sound)
        steady(why, self.reasons, snapshot.t - self.t)
        self.t, self.reasons, self._snapshot, self._internals = snapshot.t, why, snapshot, internals
        self._bearing = next((control.bearing for control in reversed(window.controls) if control.bearing), None)
        if window.frames and self._rig.camera:  # a slow camera leaves some windows without one; its last stays up
            self.pictures = Pictures(window.frames[-1], internals.points, self._rig.camera.rotation_deg)
        elif window.camera_lost:
            self.pictures = None

    def draw(self, window: Window, snapshot: Snapshot, internals: Internals) -> np.ndarray:
        """The whole figure, as a new BGR picture."""
        self.update(window, snapshot, internals)
        pixels = np.empty((self.size[1], self.size[0], 3), np.uint8)
        pixels[:] = np.full((self.size[0], 3), BACKGROUND, np.uint8)
        for name, (left, top, width, height) in self.boxes.items():
            pixels[top : top + height, left : left + width] = self.draw_panel(name, (width, height))
        return pixels

    def draw_panel(self, name: str, size: tuple[int, int], zoom: float = 1.0) -> np.ndarray:
        panel = Panel(size, zoom)
        if name == PLAN:
            self._plan.draw(panel, self._snapshot, self._internals.points, self._bearing)
        elif name == ITDS and self._histogram:
            self._histogram.draw(panel, self._internals, self._snapshot.people, self._has_sound)
        elif name == REASONS:
            draw_reasons(panel, self.reasons, self._snapshot.speaker, self.cues)
        elif not self._draw_picture(panel, name):
            panel.title(name)
            panel.notice("No picture")
        return panel.pixels

    def _draw_picture(self, panel: Panel, name: str) -> bool:
        if not self.pictures:
            return False
        people = self._snapshot.people
        if name == DEPTH:
            is_drawn = self.pictures.draw_depth(panel, people)
        else:
            is_drawn = self.pictures.draw_camera(panel, self.picture_panels.index(name), people)
        if is_drawn and len(self.picture_panels) > 1:
            panel.pill(name, np.array([panel.width / 2, panel.height - 16]), BACKGROUND, INK)
        return is_drawn


def _lay_out(names: list[str]) -> dict[str, tuple[int, int, int, int]]:
    """Left, top, width and height: two panels above, and the others below."""
    boxes, top = {}, GAP_PX
    for row, height in zip((names[:2], names[2:]), ROW_HEIGHTS_PX):
        for column, name in enumerate(row):
            pitch = (WIDTH_PX - GAP_PX) // len(row)
            boxes[name] = GAP_PX + column * pitch, top, pitch - GAP_PX, height
        top += height + GAP_PX
    return boxes
