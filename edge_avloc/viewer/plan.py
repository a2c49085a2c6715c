"""The room from above, with the head facing up: where everyone is, how surely, and who speaks; and the neck."""

import math

import numpy as np
from numpy.typing import ArrayLike

from edge_avloc.inspection.internals import Point
from edge_avloc.messages import Bearing, HeadPose, Person, Snapshot
from edge_avloc.viewer.drawing import BACKGROUND, CIRCLE, FAINT, GRID, INK, MARGIN, NOBODY, Panel, Tag, colour_of

LEAST_REACH_M = np.array([2.6, 0.45, 1.5])  # ahead, behind, and to either side
CLEARANCE_M = 0.45
ZOOM_OUT, ZOOM_IN = 0.5, 0.01  # of the way to the reach that is needed, a window
VOICE_DRAWN_AT_M, VOICE_WEDGE_DEG = 1.5, 4.0  # a voice has a direction and no range
HEAD_M = 0.11
SIGMAS_95 = 2.45  # in two dimensions
TITLE_PX = 50
ROBOT_PX = 12  # the radius of its head


class Plan:
    def __init__(self) -> None:
        self._reach_m = LEAST_REACH_M.copy()
        self._scale, self._origin = 1.0, np.zeros(2)
        self._far_m = 1.0  # beyond the panel's edge in every direction

    def draw(self, panel: Panel, snapshot: Snapshot, points: list[Point], bearing: Bearing | None) -> None:
        self._frame(panel, snapshot.people)
        self._draw_rings(panel)
        with panel.translucent(0.22):
            for person in snapshot.people:
                self._draw_doubt(panel, person)
        points_m = np.reshape([point.position_m[:2] for point in points], (-1, 2))
        panel.dots(self._pixels(points_m), 0.6, [colour_of(point.owner) for point in points])
        if bearing:
            tip = self._origin + 56 * _on_screen(bearing.azimuth_deg)
            panel.line([self._origin, tip], INK if bearing.speech else NOBODY, 2)
        tags = [self._draw_person(panel, person, person.id == snapshot.speaker) for person in snapshot.people]
        self._draw_robot(panel, snapshot.head, snapshot.robot_speaking)
        panel.title("From above", f"{snapshot.t:.1f} s" if snapshot.t_unix is None else "")
        poses = [(name, pose) for name, pose in (("neck", snapshot.head), ("target", snapshot.look_at)) if pose]
        for row, (name, pose) in enumerate(poses):
            panel.keep_clear(panel.text(f"{name}: {_in_words(pose)}", (MARGIN, 42 + 19 * row), anchor=0))
        panel.tags(tags)

    def _frame(self, panel: Panel, people: list[Person]) -> None:
        needed_m = LEAST_REACH_M
        for x_m, y_m in map(_place_m, people):
            needed_m = np.maximum(needed_m, np.array([x_m, -x_m, abs(y_m)]) + CLEARANCE_M)
        self._reach_m += np.where(needed_m > self._reach_m, ZOOM_OUT, ZOOM_IN) * (needed_m - self._reach_m)
        ahead_m, behind_m, aside_m = self._reach_m
        self._scale = min((panel.height - TITLE_PX) / (ahead_m + behind_m), panel.width / (2 * aside_m))
        self._origin = np.array([panel.width / 2, panel.height - self._scale * behind_m])
        self._far_m = math.hypot(panel.width / 2, panel.height) / self._scale

    def _pixels(self, places_m: ArrayLike) -> np.ndarray:
        return self._origin - self._scale * np.asarray(places_m)[..., ::-1]

    def _draw_rings(self, panel: Panel) -> None:
        for azimuth_deg in range(0, 360, 30):
            panel.line(self._pixels([_toward(azimuth_deg, 0.25), _toward(azimuth_deg, self._far_m)]), GRID)
        step_m = math.ceil(50 / self._scale)
        for range_m in range(step_m, math.ceil(self._far_m), step_m):
            panel.circle(self._origin, range_m * self._scale, GRID, 1)
            if (range_m + 0.1) * self._scale < panel.width / 2 - 30:
                panel.text(f"{range_m} m", self._pixels((0, -range_m)) + np.array([5, 12]), anchor=0)

    def _draw_doubt(self, panel: Panel, person: Person) -> None:
        """The 95% ellipse, or for a voice a wedge along its direction."""
        if person.covariance_m2:
            variances, axes = np.linalg.eigh(np.array(person.covariance_m2)[:2, :2])
            outline_m = _place_m(person) + SIGMAS_95 * (CIRCLE * np.sqrt(variances.clip(0))) @ axes.T
            panel.polygon(self._pixels(outline_m), colour_of(person.id))
        else:
            edges_m = [_toward(person.azimuth_deg + s * VOICE_WEDGE_DEG, self._far_m) for s in (-1, 1)]
            panel.polygon(self._pixels([np.zeros(2), *edges_m]), colour_of(person.id))

    def _draw_person(self, panel: Panel, person: Person, is_speaker: bool) -> Tag:
        centre, colour, radius = self._pixels(_place_m(person)), colour_of(person.id), max(HEAD_M * self._scale, 7)
        if is_speaker:
            length = float(np.linalg.norm(centre - self._origin))
            shares = np.arange(22, length - radius - 10, 8) / length
            panel.dots(self._origin + np.outer(shares, centre - self._origin), 0.8, len(shares) * [INK])
        if person.velocity_mps:
            panel.line([centre, self._pixels(_place_m(person) + person.velocity_mps[:2])], colour)
        panel.circle(centre, radius, colour, 2 if person.state == "seen" else 1)
        if person.speaking:
            panel.circle(centre, radius + 5, INK, 2)
            panel.circle(centre, radius + 10, FAINT, 1)
        words = str(person.id) if person.state == "seen" else f"{person.id} {person.state}"
        return Tag(person.id, words, centre, radius + 10 * person.speaking)

    def _draw_robot(self, panel: Panel, neck: HeadPose | None, speaking: bool) -> None:
        """The head always faces up, so it is the body beneath that turns. Its point is the base's front."""
        if neck:
            corners = [(0, 40), (120, 25), (180, 17), (-120, 25)]  # degrees, and points from the centre
            panel.polygon([self._origin + far * _on_screen(deg - neck.yaw_deg) for deg, far in corners], NOBODY)
        panel.keep_clear(self._origin + np.array([(-24, -24), (24, 24)]))
        panel.circle(self._origin, ROBOT_PX, INK)
        for side in (-1, 1):
            panel.circle(self._origin + np.array([4.5 * side, -5]), 1.8, BACKGROUND)
            panel.line(self._origin + np.array([(13 * side, -3), (13 * side, 3)]), INK, 3)
        if speaking:
            panel.circle(self._origin, 21, INK, 2)


def _place_m(person: Person) -> np.ndarray:
    return np.array(person.position_m[:2]) if person.position_m else _toward(person.azimuth_deg, VOICE_DRAWN_AT_M)


def _toward(azimuth_deg: float, range_m: float) -> np.ndarray:
    return range_m * np.array([math.cos(math.radians(azimuth_deg)), math.sin(math.radians(azimuth_deg))])


def _on_screen(azimuth_deg: float) -> np.ndarray:
    return -_toward(azimuth_deg, 1.0)[::-1]


def _in_words(pose: HeadPose) -> str:
    yaw_deg, pitch_deg = round(math.remainder(pose.yaw_deg, 360)), round(pose.pitch_deg)
    turn = f"{abs(yaw_deg)} deg {'left' if yaw_deg > 0 else 'right'}" if yaw_deg else "ahead"
    tilt = f"{abs(pitch_deg)} deg {'up' if pitch_deg > 0 else 'down'}" if pitch_deg else "level"
    return f"{turn}, {tilt}"
