"""Finds a chessboard's corners in each camera's picture."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from edge_avloc.errors import InputError

SEARCH_WIDTH_PX = 1280  # larger pictures are searched shrunk, and refined at full size
SEARCH_FLAGS = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
REFINE_UNTIL = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)


@dataclass(frozen=True, eq=False)
class BoardView:
    name: str
    corners_px: np.ndarray  # camera, corner, xy


@dataclass(frozen=True)
class Board:
    columns: int  # of inner corners
    rows: int
    square_m: float

    @classmethod
    def parse(cls, corners: str, square_mm: float) -> "Board":
        match = re.fullmatch(r"\s*(\d{1,2})\s*[xX×*,]\s*(\d{1,2})\s*", corners)
        if not match or min(int(match[1]), int(match[2])) < 3:
            raise InputError(f"--board {corners} is not a chessboard. Give its inner corners, 3 or more each way: 9x6.")
        if not 3 <= square_mm <= 500:
            raise InputError(f"--square-mm {square_mm:g} is implausible. Give one square's side in millimetres.")
        return cls(int(match[1]), int(match[2]), square_mm / 1000)

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows}"

    @property
    def corners_m(self) -> np.ndarray:
        grid = [(column, row, 0) for row in range(self.rows) for column in range(self.columns)]
        return (np.array(grid) * self.square_m).astype(np.float32)

    def view(self, name: str, pictures: list[np.ndarray]) -> BoardView | None:
        """None unless each camera's grey picture shows the whole board."""
        grids: list[np.ndarray] = []
        for picture in pictures:
            if (grid := self._find(picture)) is None:
                return None
            grids.append(self._turned_like(grid, grids[0]) if grids else grid)
        return BoardView(name, np.stack(grids).reshape(len(grids), -1, 2))

    def _turned_like(self, grid: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The detector may start from any corner, but both cameras see the board the same way up."""
        turns = [np.rot90(grid, turn) for turn in range(0, 4, 1 if self.rows == self.columns else 2)]
        return max(turns, key=lambda turned: np.sum((other - other.mean((0, 1))) * turned))

    def _find(self, grey: np.ndarray) -> np.ndarray | None:
        scale = min(1.0, SEARCH_WIDTH_PX / grey.shape[1])
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        found, corners = cv2.findChessboardCorners(small, (self.columns, self.rows), flags=SEARCH_FLAGS)
        if not found:  # slower, but it copes with backlight and blur
            found, corners = cv2.findChessboardCornersSB(small, (self.columns, self.rows))
        if not found:
            return None
        grid = ((corners + 0.5) / scale - 0.5).astype(np.float32).reshape(self.rows, self.columns, 2)
        side_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
        reach = max(2, round(side_px / 3))  # a window that takes in the next corner is pulled toward it
        return cv2.cornerSubPix(grey, grid.reshape(-1, 1, 2), (reach, reach), (-1, -1), REFINE_UNTIL).reshape(
            grid.shape
        )
