"""Watches an empty, still room at little more than half the cost of a look: in grey, and at an eighth of the size."""

import cv2
import numpy as np

from edge_avloc.vision.backdrop import CHANGED_LEVELS, CHANGED_SHARE
from edge_avloc.vision.optics import LEFT
from edge_avloc.vision.view import View, grey
from edge_avloc.windows.window import Frame

SHRINK = 8  # the most that a JPEG can be decoded at; a pixel is then about a cell of the backdrop's map of changes
CHANGED_PIXELS = 2  # fewer are noise


class Sentry:
    def __init__(self, view: View) -> None:
        """`view` is the room as it was last looked at."""
        self._view, self._last = view, np.empty(0)

    def sees_news(self, frame: Frame) -> bool:
        """Also if the picture is corrupt or frozen, which a proper look must report."""
        view, pictures = self._view, frame.grey(SHRINK) if frame.size == self._view.frame.size else None
        if not pictures or np.array_equal(now := pictures[view.optics.order[LEFT]], self._last):
            return True
        self._last, before = now, cv2.resize(grey(view.thumbnail), now.shape[::-1], interpolation=cv2.INTER_AREA)
        changed = cv2.absdiff(before, now) > CHANGED_LEVELS + CHANGED_SHARE * cv2.mean(before)[0]
        return int(np.count_nonzero(changed)) >= CHANGED_PIXELS
