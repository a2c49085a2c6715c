"""Films a scene with two ideal cameras. Everything is a flat card that faces them."""

import copy

import cv2
import numpy as np

from edge_avloc.demo import artwork
from edge_avloc.demo.artwork import Canvas
from edge_avloc.demo.scene import BASELINE_M, Scene

WALL_M, DESK_M = np.array([4.5, 0, 0]), np.array([1.2, 0, -0.47])
BLUR_PX = 0.5
GRAIN = 2  # grey levels either way
GRAIN_SHIFTS = 64


class StereoCamera:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._figures, self._desk = [artwork.figure(person) for person in range(scene.people)], artwork.desk()
        width, height = scene.size
        self._room = np.zeros((height, 2 * width, 3), np.uint8)
        self._draw(self._room, artwork.wall(), WALL_M)
        shape = (height + GRAIN_SHIFTS, 2 * width + GRAIN_SHIFTS, 3)
        self._grain = np.random.default_rng(0).integers(0, 2 * GRAIN + 1, shape, np.uint8)

    def picture(self, t: float) -> np.ndarray:
        """BGR, left and right side by side."""
        picture = self._room.copy()
        loudness = {turn.person: turn.loudness(t) for turn in self._scene.turns(t, t)}
        places_m = {person: self._scene.position_m(person, t) for person in range(self._scene.people)}
        for person in sorted(places_m, key=lambda person: -places_m[person][0]):
            figure = self._figures[person]
            if person in loudness:
                figure = copy.deepcopy(figure)
                artwork.open_mouth(figure, loudness[person])
            self._draw(picture, figure, places_m[person])
        self._draw(picture, self._desk, DESK_M)
        row, column = np.random.default_rng(round(abs(t) * 1000)).integers(GRAIN_SHIFTS, size=2)
        return cv2.add(picture, self._grain[row:, column:][: len(picture), : picture.shape[1]])

    def _draw(self, picture: np.ndarray, card: Canvas, origin_m: np.ndarray) -> None:
        x, y, z = origin_m
        calibration = self._scene.calibration
        corner_m = np.append(np.array([BASELINE_M / 2 - y, -z]) + card.corner_mm / 1000, x)  # in the left camera's axes
        scale = calibration.first.matrix[0, 0] / (1000 * x * card.px_per_mm)
        pixels = cv2.GaussianBlur(card.pixels, (0, 0), BLUR_PX / scale)
        for half, (corner_px,) in zip(np.hsplit(picture, 2), calibration.project(corner_m[None])):
            span_px = np.array([corner_px, corner_px + scale * np.array(pixels.shape[1::-1]) + 1])
            (left, top), (right, bottom) = np.clip(span_px, 0, self._scene.size).astype(int)
            if (area := half[top:bottom, left:right]).size:
                placement = np.array([[scale, 0, corner_px[0] - left], [0, scale, corner_px[1] - top]])
                seen = cv2.warpAffine(pixels, placement, area.shape[1::-1])
                behind = cv2.multiply(area, cv2.cvtColor(255 - seen[..., 3], cv2.COLOR_GRAY2BGR), scale=1 / 255)
                area[:] = cv2.add(behind, cv2.cvtColor(seen, cv2.COLOR_BGRA2BGR))
