"""What the page shows of one window: its pictures, at the sizes that the page asks for, and the rest as data."""

import math
import threading
from typing import Annotated

import simplejpeg
from msgspec import Meta, Struct

from edge_avloc.messages import Snapshot
from edge_avloc.viewer.drawing import PEOPLE, css
from edge_avloc.viewer.figure import Figure
from edge_avloc.viewer.follower import Follower
from edge_avloc.viewer.reasons import Reasons
from edge_avloc.viewer.timeline import Timeline, timeline

JPEG_QUALITY = 88
SIDES = (160, 1600)  # of a panel, in points; the browser scales it the rest of the way
MOST_PIXELS = 600_000  # of a panel, beyond which a fine screen gets no finer picture
HELD_S = 0.5  # a slow camera's last picture stays up only if the page saw the windows since
USUAL_ASPECT = 4 / 3


class Wish(Struct):
    """The panels that are on the screen, with their sizes."""

    sizes: dict[str, tuple[float, float]] = {}
    zoom: Annotated[float, Meta(gt=0)] = 1.0  # pixels a point


class PanelState(Struct):
    name: str
    aspect: float | None  # of a camera's picture; the other panels fit any box
    jpeg: bytes | None


class State(Struct):
    snapshot: Snapshot
    panels: list[PanelState]
    reasons: Reasons
    cues: list[str]  # those that this head has
    timeline: Timeline | None  # null for a rig that cannot hear
    colours: list[str]


class Problem(Struct):
    problem: str


class Feed:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._drawing = threading.Lock()
        self._figure: Figure | None = None
        self._run_id = ""
        self._aspect = USUAL_ASPECT

    def next_state(self, wish: Wish) -> State | Problem:
        if not (news := self._follower.next()):
            return Problem(self._follower.problem)
        tapped, snapshot = news.tapped, news.tapped.snapshot
        assert snapshot and tapped.internals
        with self._drawing:
            if not self._figure or snapshot.run_id != self._run_id:  # a new run may have a new rig
                self._figure, self._run_id = Figure(tapped.rig), snapshot.run_id
            elif snapshot.t - self._figure.t > HELD_S:
                self._figure.pictures = None
            figure = self._figure
            figure.update(tapped.window, snapshot, tapped.internals)
            if figure.pictures:
                self._aspect = figure.pictures.size[0] / figure.pictures.size[1]
            panels = [
                PanelState(name, self._aspect if name in figure.picture_panels else None, _jpeg(figure, name, wish))
                for name in figure.panels
            ]
            turns = timeline(news.moments) if "speaks" in figure.cues else None
            return State(snapshot, panels, figure.reasons, figure.cues, turns, [*map(css, PEOPLE)])

    def close(self) -> None:
        """Ends drawing for good: a thread that came back from OpenCV while Python shuts down would abort it."""
        self._drawing.acquire()


def _jpeg(figure: Figure, name: str, wish: Wish) -> bytes | None:
    if name not in wish.sizes:
        return None
    width, height = (round(min(max(side, SIDES[0]), SIDES[1])) for side in wish.sizes[name])
    zoom = max(1.0, min(wish.zoom, 2.0, math.sqrt(MOST_PIXELS / (width * height))))
    colour_detail = "420" if name in figure.picture_panels or zoom > 1.5 else "444"  # thin lines need it all
    return simplejpeg.encode_jpeg(figure.draw_panel(name, (width, height), zoom), JPEG_QUALITY, "BGR", colour_detail)
