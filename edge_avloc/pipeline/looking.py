"""The visual half of a step: whether to look at this window's picture, and what to do with the time if not."""

import math

from edge_avloc.fusion.tracker import Tracker
from edge_avloc.monitors.door import CameraMonitor
from edge_avloc.observations.seen import Seen
from edge_avloc.robot.state import Robot
from edge_avloc.vision.eyes import Eyes
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame, Window

SIGHT_LASTS_S = 0.3  # without a new frame, as from a slow camera
TIDY_S = 0.4  # the longest that chores wait for a window without a picture
SNAP_RAD_S = 0.8  # a head that has turned so fast may do so again
ALERT_S = 8.0  # so for this long, no picture is skipped


class Looking:
    def __init__(self, eyes: Eyes, monitor: CameraMonitor, robot: Robot, tracker: Tracker) -> None:
        self.eyes, self.monitor, self._robot, self._tracker = eyes, monitor, robot, tracker
        self.seen: Seen | None = None  # in the last picture; None while the camera is blind
        self._frame_t = self._alert_t = -math.inf
        self._untidy: View | None = None
        self._tidied_t = math.inf

    def step(self, window: Window, needs_lips: bool, turn_rate: float) -> None:
        if turn_rate > SNAP_RAD_S:
            self._alert_t = window.end_t + ALERT_S
        frames = [frame for frame in window.frames if frame.t > self._frame_t]
        if frames:
            self._frame_t = frames[-1].t
        if frames and (self._is_urgent() or self.eyes.is_due(self._frame_t, needs_lips)):
            self._look(frames)
        elif self.seen and window.end_t - self._frame_t > SIGHT_LASTS_S:
            self._go_blind(window.end_t)
        else:
            self._tidy_up()

    def _is_urgent(self) -> bool:
        tracker = self._tracker
        return (
            tracker.floor.reads_lips
            or tracker.is_restless
            or self._frame_t < self._alert_t
            or bool(self.monitor.faults)
        )

    def _look(self, frames: list[Frame]) -> None:
        eyes, robot, tracker, t = self.eyes, self._robot, self._tracker, frames[-1].t
        view = eyes.open(frames[-1])
        if not self.monitor.is_usable(view) or not view:
            self._go_blind(t)
            return
        robot.look(t, eyes.turn(view, robot.expected_turn(t)))
        pose = robot.pose(t)
        tracker.advance(t)
        self.seen = eyes.look(view, tracker.expectations(pose), frames if tracker.floor.reads_lips else None)
        tracker.see(self.seen, pose, robot.doubt_rad(t))
        self.monitor.compare(self.seen)
        self._untidy, self._tidied_t = view, min(self._tidied_t, t)
        if t > self._tidied_t + TIDY_S:
            self._tidy_up()

    def _tidy_up(self) -> None:
        """What the last picture left to do is put off to a window without one, so that no window is slow."""
        if self.seen and self._untidy:
            self.eyes.tidy_up(self._untidy)
            self.monitor.examine(self._untidy, self.seen)
            self._tidied_t, self._untidy = self._untidy.t, None

    def _go_blind(self, t: float) -> None:
        self.seen = None
        self.eyes.blink()
        self._robot.look(t, None)
        self._tracker.lose_sight()
