"""Chooses views from a live stream, and says which are still wanted.

Left and right are those of someone who faces the head and holds the board.
"""

import cv2
import numpy as np

from edge_avloc.rig.calibration import Size
from edge_avloc.setup.camera_fit import MAX_VIEWS, guessed_matrix
from edge_avloc.setup.chessboard import Board, BoardView

ENOUGH_VIEWS = 15
STILL, DIFFERENT = 0.003, 0.04  # mean movement of the corners, as a share of the picture's width
ZONE_EDGES = (0.25, 0.75)  # distortion shows only near the picture's edges
ZONES = (
    ("up and to your right", "up", "up and to your left"),
    ("to your right", "to the middle", "to your left"),
    ("down and to your right", "down", "down and to your left"),
)
NEAR_EDGES = {"left": (1, 0, 0), "right": (-1, 0, 0), "top": (0, -1, 0), "bottom": (0, 1, 0)}
MOVE, TILT = "Move the board {}.", "Tilt the board's {} edge toward the camera."
TILTED = np.sin(np.radians(15))


class Coverage:
    def __init__(self, board: Board, rotation_deg: int = 0) -> None:
        self._board, self._rotation_deg = board, rotation_deg
        self.advice = ""
        self._start((0, 0))

    def _start(self, size: Size) -> None:
        self.size = size
        self.views: list[BoardView] = []
        self._previous: BoardView | None = None
        self.wanted = [*(MOVE.format(zone) for row in ZONES for zone in row), *map(TILT.format, NEAR_EDGES)]

    @property
    def complete(self) -> bool:
        return len(self.views) >= ENOUGH_VIEWS and not self.wanted

    def offer(self, view: BoardView | None, size: Size) -> None:
        """Keeps a view that is held still and adds something, and updates `advice`."""
        if size != self.size:  # the first picture, or a camera that came back in another mode
            self._start(size)
        still = view and self._previous and self._distance(view, self._previous) < STILL
        self._previous = view
        if view and still:
            granted = self._grants(view)
            wanted = [wish for wish in self.wanted if wish not in granted]
            is_new = all(self._distance(view, kept) > DIFFERENT for kept in self.views)
            if wanted != self.wanted or (is_new and len(self.views) + len(wanted) < MAX_VIEWS):
                self.views.append(view)
                self.wanted = wanted
        wish = self.wanted[0] if self.wanted else "Move the board nearer or farther."
        state = "" if still else " Then hold it still." if view else f" Each lens must see all of it ({self._board})."
        self.advice = f"Views: {len(self.views)}. Places and tilts to go: {len(self.wanted)}. {wish}{state}"

    def _grants(self, view: BoardView) -> set[str]:
        corners_px, size = view.corners_px, self.size
        for _ in range(self._rotation_deg // 90):  # to upright, a quarter turn clockwise at a time
            corners_px, size = np.stack([size[1] - corners_px[..., 1], corners_px[..., 0]], -1), (size[1], size[0])
        cells = np.digitize(corners_px.reshape(-1, 2) / size, ZONE_EDGES)
        turn = cv2.solvePnP(self._board.corners_m, corners_px[0], guessed_matrix(size, 0.8), np.zeros(5))[1]
        normal = cv2.Rodrigues(turn)[0][:, 2]
        edges = [edge for edge, axis in NEAR_EDGES.items() if np.sign(normal[2]) * normal @ axis > TILTED]
        return {MOVE.format(ZONES[row][column]) for column, row in cells} | set(map(TILT.format, edges))

    def _distance(self, one: BoardView, other: BoardView) -> float:
        """The detector may count the corners from either end."""
        orders = (other.corners_px, other.corners_px[:, ::-1])
        return min(np.linalg.norm(one.corners_px - order, axis=2).mean() for order in orders) / self.size[0]
