"""The service's newest window for the page. The tap is read only while a page keeps asking."""

import logging
import math
import threading
import time
from collections import deque
from typing import NoReturn

import cv2
from msgspec import Struct

from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.service.tap import Tapped, find_tap, live_windows
from edge_avloc.viewer.drawing import PEOPLE, css
from edge_avloc.viewer.figure import Figure

log = logging.getLogger(__name__)
HISTORY_S, PATIENCE_S, IDLE_S, RETRY_S = 30.0, 1.0, 3.0, 0.5
NO_SERVICE = "Waiting for the service. Start it with `edge-avloc run`, or give this viewer its rig with --rig."


class State(Struct):
    """What the page shows beside the figure. With no `snapshot`, `problem` says why."""

    problem: str | None = None
    snapshot: Snapshot | None = None
    turns: dict[int, list[list[float]]] = {}  # for each id, when they began and ceased to speak
    history_s: float = HISTORY_S
    colours: list[str] = []


class Feed:
    """One thread runs `follow`. The others ask, and draw for themselves."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._figure, self._drawing = rig, Figure(rig), threading.Lock()
        self._news = threading.Condition()
        self._asked_t, self._problem = -math.inf, NO_SERVICE
        self._newest: Tapped | None = None
        self._history: deque[Snapshot] = deque(maxlen=round(HISTORY_S / WINDOW_S))

    def next_state(self) -> State:
        """Waits for a window, so that a page is paced by the service."""
        with self._news:
            self._asked_t, seen = time.monotonic(), self._newest
            self._news.notify_all()
            if not self._news.wait_for(lambda: self._newest and self._newest is not seen, PATIENCE_S):
                return State(self._problem)
            return State(None, self._history[-1], _turns(self._history), colours=[*map(css, PEOPLE)])

    def jpeg(self) -> bytes | None:
        tapped = self._newest
        if not (tapped and tapped.snapshot and tapped.internals):
            return None
        with self._drawing:
            pixels = self._figure.draw(tapped.window, tapped.snapshot, tapped.internals)
            return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()

    def follow(self) -> NoReturn:
        while True:
            with self._news:
                self._news.wait_for(self._is_watched)
            try:
                self._read_tap()
                self._problem = NO_SERVICE
            except (InputError, ConnectionError) as error:
                if str(error) != self._problem:
                    log.warning(error)
                self._problem = str(error)
            self._newest = None
            time.sleep(RETRY_S)

    def close(self) -> None:
        """Ends drawing for good: a thread that came back from OpenCV while Python shuts down would abort it."""
        self._drawing.acquire()

    def _is_watched(self) -> bool:
        return time.monotonic() - self._asked_t < IDLE_S

    def _read_tap(self) -> None:
        if not find_tap(self._rig):  # or `live_windows` would take the devices, which the service needs
            return
        with live_windows(self._rig, internals=True) as windows:
            for tapped in windows:
                if not (tapped.snapshot and self._is_watched()):
                    return
                if not tapped.internals:  # the wish for them is still on its way
                    continue
                with self._news:
                    if self._history and self._history[-1].run_id != tapped.snapshot.run_id:  # ids start again
                        self._history.clear()
                    self._history.append(tapped.snapshot)
                    self._newest, self._problem = tapped, NO_SERVICE
                    self._news.notify_all()


def _turns(history: deque[Snapshot]) -> dict[int, list[list[float]]]:
    turns: dict[int, list[list[float]]] = {person.id: [] for person in history[-1].people}
    for snapshot in history:
        for person in snapshot.people:
            if person.speaking and snapshot.t > history[-1].t - HISTORY_S:
                own = turns.setdefault(person.id, [])
                if own and snapshot.t - own[-1][1] < 1.5 * WINDOW_S:
                    own[-1][1] = snapshot.t
                else:
                    own.append([snapshot.t - WINDOW_S, snapshot.t])
    return turns
