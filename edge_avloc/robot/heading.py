"""Where the head points: the picture's turns, which are prompt but drift, tied to the reports, which are late but true.

The reports pass a picture's moment a little after it was taken. Until they have, its turn is *pending*, and is simply
added on. Then a Kalman step draws the sum toward them. If they disagree by more than either could err, the robot has
turned without saying so, and the difference is kept as a `bias`.
"""

import bisect
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_avloc.observations.seen import Turn
from edge_avloc.rig.geometry import Pose, angles_deg, wrap_degrees
from edge_avloc.robot.joint import DELAYS_S, Joint

TURN_ERROR, STILL_ERROR_DEG = 0.05, 0.05  # of a turn in the picture: as a share of it, and however small it is
GATE, LEAST_DISAGREEMENT_DEG = 3.0, 1.5  # in standard deviations, and beyond them
COAST_S = 0.2  # how long the picture's turn is taken to go on
LEVELLING_S = 60.0  # a pitch that only the picture vouches for fades, or its drift would tip the world over


class Glance(NamedTuple):
    """From one picture to the next."""

    start_t: float
    end_t: float
    turn_deg: np.ndarray | None  # of yaw and pitch; None if the picture could not tell


class Heading:
    """Angles are (yaw, pitch) in the world, in degrees."""

    def __init__(self, neck: Joint, base: Joint) -> None:
        self._neck, self._base = neck, base
        self._t = -math.inf  # of the last picture that the reports have passed
        self._offset = np.zeros(2)  # of the heading from the reported one, then
        self._variance_deg2 = 0.0
        self.bias = np.zeros(2)
        self._pending: deque[Glance] = deque()
        self._lessons: deque[Glance] = deque()
        self._trail: list[tuple[float, ...]] = [(-math.inf, 0.0, 0.0)]  # the last pictures' times and offsets
        self.unreported_deg = 0.0  # how far the picture has turned since the neck fell silent

    def offset_deg(self, t: float) -> tuple[float, float]:
        """From the reported heading to the true one."""
        trail = self._trail
        later = bisect.bisect_left(trail, (t,), 1, len(trail) - 1) if len(trail) > 1 else 0
        (start_t, start_yaw, start_pitch), (end_t, yaw, pitch) = trail[later - 1], trail[later]
        if not 0 < end_t - start_t < math.inf or t > end_t + COAST_S:
            return yaw, pitch
        beyond = (max(t, start_t) - end_t) / max(end_t - start_t, COAST_S / 2)
        return yaw + (yaw - start_yaw) * beyond, pitch + (pitch - start_pitch) * beyond

    def doubt_deg(self, t: float) -> float:
        """The picture's, if it saw the last turn, or else the reports'."""
        if self._lessons and self._lessons[-1].end_t == self.last_t:
            return math.sqrt(min(self._variance_deg2, self._reported_variance(t) or math.inf, 1.0))
        return math.sqrt(self._reported_variance(t))

    @property
    def last_t(self) -> float:
        return self._trail[-1][0]

    def look(self, t: float, turn: Turn | None, pose: Pose) -> None:
        """Takes a picture's `turn` from the last one, at which the head had `pose`."""
        turn_deg = None
        if turn and math.isfinite(self.last_t):
            turn_deg = np.zeros(2)
            if any(turn):
                scale = self._neck.picture_scale or self._base.picture_scale or 1.0
                ahead = Pose.facing(turn.left_rad / scale, turn.up_rad / scale).rotation[:, 0]
                change = np.subtract(angles_deg(pose.rotation @ ahead), angles_deg(pose.rotation[:, 0]))
                turn_deg[:] = wrap_degrees(change[0]), change[1]
            self._lessons.append(Glance(self.last_t, t, turn_deg * [scale if any(turn) else 1.0]))
        self._pending.append(Glance(self.last_t, t, turn_deg))
        self._retrace()

    def catch_up(self, now_t: float) -> None:
        """With whatever has been reported by now."""
        while self._pending and self._has_passed(self._pending[0].end_t, now_t):
            self._settle(self._pending.popleft())
        while len(self._lessons) > 1 and self._lessons[0].end_t + 2 * DELAYS_S[-1] < now_t:
            self._learn(self._lessons.popleft())
        if self._pending:
            self._retrace()

    def _has_passed(self, t: float, now_t: float) -> bool:
        streaming = [joint for joint in (self._neck, self._base) if joint.reports.is_streaming(now_t)]
        return t < self.last_t and all(joint.has_passed(t) for joint in streaming)

    def _reported(self, t: float) -> np.ndarray:
        neck = self._neck.at(t)
        return np.array([self._base.at(t)[0] + neck[0], neck[1]])

    def _reported_variance(self, t: float) -> float:
        return self._neck.doubt_deg(t) ** 2 + self._base.doubt_deg(t) ** 2

    def _unreported(self, glance: Glance) -> np.ndarray | float:
        if glance.turn_deg is None:
            return 0.0
        return glance.turn_deg - self._reported(glance.end_t) + self._reported(glance.start_t)

    def _retrace(self) -> None:
        offset = self._offset
        self._trail = [(self._t, *offset.tolist())]
        for glance in self._pending:
            offset = offset + self._unreported(glance)
            self._trail.append((glance.end_t, *offset.tolist()))

    def _settle(self, glance: Glance) -> None:
        unreported = self._unreported(glance)
        self._t, self._offset = glance.end_t, self._offset + unreported
        turned_deg = 0.0 if glance.turn_deg is None else math.hypot(*glance.turn_deg)
        reported_deg2 = self._reported_variance(self._t)
        if glance.turn_deg is None:
            self._variance_deg2 += reported_deg2 + self._reported_variance(max(glance.start_t, self._t - 1))
        else:
            self._variance_deg2 += (TURN_ERROR * turned_deg) ** 2 + STILL_ERROR_DEG**2
        is_neck_dead = self._neck.reports.has_streamed and not self._neck.reports.is_streaming(self._t)
        self.unreported_deg = self.unreported_deg + float(np.linalg.norm(unreported)) if is_neck_dead else 0.0
        if is_neck_dead:  # so the picture speaks for it
            return
        disagreement = self._offset - self.bias
        limit_deg = GATE * math.sqrt(self._variance_deg2 + reported_deg2) + LEAST_DISAGREEMENT_DEG
        if reported_deg2 and math.hypot(*disagreement) < limit_deg:
            gain = self._variance_deg2 / (self._variance_deg2 + reported_deg2)
            self._offset, self._variance_deg2 = self._offset - gain * disagreement, (1 - gain) * self._variance_deg2
        else:
            self.bias, self._variance_deg2 = self._offset, reported_deg2
        faded = np.array([0.0, self.bias[1] * min((glance.end_t - glance.start_t) / LEVELLING_S, 0.01)])
        self.bias, self._offset = self.bias - faded, self._offset - faded

    def _learn(self, glance: Glance) -> None:
        """Each joint is judged on what the other leaves unexplained. What it learns must not move the world."""
        start_t, end_t, turn_deg = glance
        assert turn_deg is not None
        for joint, other in ((self._neck, self._base), (self._base, self._neck)):
            if joint.reports.is_streaming(end_t) and len(set(joint.reports.values)) > 1:
                units, before = list(joint.units), self._reported(self._t)
                joint.learn(start_t, end_t, turn_deg - [other.at(end_t)[0] - other.at(start_t)[0], 0.0])
                self._offset = self._offset + before - self._reported(self._t)
                self.bias = self.bias if units == joint.units else self._offset
