"""When to look. Decoding a picture is the dearest step of all, so a calm scene is not looked at in every window."""

import math

from edge_avloc.messages import WINDOW_S
from edge_avloc.vision.search import Search
from edge_avloc.vision.sentry import Sentry
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame

# How long a calm scene goes unwatched: so it is looked at in every second, third or fourth window.
LIVELY_REST_S, REST_S, EMPTY_REST_S = (windows * WINDOW_S for windows in (1.4, 2.4, 3.4))


class Pace:
    def __init__(self) -> None:
        self.is_calm = False  # whether the last picture showed only what was foretold
        self.has_walkers = False
        self._has_people = self._has_alarmed = False
        self._sentry: Sentry | None = None
        self._watched_t = -math.inf  # by a look, or by the sentry

    def note(self, view: View, has_people: bool, is_unchanged: bool) -> None:
        """After a look. An alarm costs a second decoding, so none is risked straight after one."""
        self._sentry = Sentry(view) if is_unchanged and not (has_people or self._has_alarmed) else None
        self._watched_t, self._has_people, self._has_alarmed = view.t, has_people, False

    def is_due(self, frame: Frame, needs_lips: bool, search: Search) -> bool:
        rested_s = frame.t - self._watched_t
        if rested_s < LIVELY_REST_S:
            return False
        if self.has_walkers or (self._has_people and (needs_lips or rested_s >= REST_S)) or search.is_owed(frame.t):
            return True
        if rested_s < EMPTY_REST_S:
            return False
        if not self._sentry or search.is_idle_due(frame.t):
            return True
        self._watched_t, self._has_alarmed = frame.t, self._sentry.sees_news(frame)
        self.is_calm = not self._has_alarmed
        return self._has_alarmed
