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
SNAP_RAD_S = 0.8  # a head that turns so fast loses its faces
ALERT_S = 0.5  # so until this long after, no picture is skipped


class Looking:
    def __init__(self, eyes: Eyes, monitor: CameraMonitor, robot: Robot, tracker: Tracker) -> None:
        self.eyes, self.monitor, self._robot, self._tracker = eyes, monitor, robot, tracker
        self.seen: Seen | None = None  # in the last picture; None while the camera is blind
        self._frame_t = self._alert_t = -math.inf
        self._view: View | None = None  # that picture
        self._tidied_t, self._is_tidy = math.inf, True

    def step(self, window: Window, needs_lips: bool, turn_rate: float) -> bool:
        """Returns whether it looked."""
        if turn_rate > SNAP_RAD_S:
            self._alert_t = window.end_t + ALERT_S
        self.eyes.resume(self._view)
        frames = [frame for frame in window.frames if frame.t > self._frame_t]
        if frames:
            self._frame_t = frames[-1].t
        if not (frames and self._is_due(frames[-1], needs_lips)):
            if self.seen and window.end_t - self._frame_t > SIGHT_LASTS_S:
                self._go_blind(window.end_t)
            self._tidy_up()
        if is_due := bool(frames) and self._is_due(frames[-1], needs_lips):  # also if tidying up has found someone
            self._look(frames)
        return is_due

    def _is_due(self, frame: Frame, needs_lips: bool) -> bool:
        is_urgent = self._tracker.floor.reads_lips or self._tracker.is_restless or frame.t < self._alert_t
        return is_urgent or bool(self.monitor.faults) or self.eyes.is_due(frame, needs_lips)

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
        self._view, self._tidied_t, self._is_tidy = view, min(self._tidied_t, t), False
        if t > self._tidied_t + TIDY_S and eyes.has_time:
            self._tidy_up()

    def _tidy_up(self) -> None:
        """What the last picture left to do is put off to a window without one, so that no window is slow."""
        if self.seen and self._view and not self._is_tidy:
            self.eyes.tidy_up(self._view)
            if self.eyes.has_time:
                self.monitor.examine(self._view, self.seen)
            self._tidied_t, self._is_tidy = self._view.t, True

    def _go_blind(self, t: float) -> None:
        self.seen = self._view = None
        self.eyes.blink()
        self._robot.look(t, None)
        self._tracker.lose_sight()
