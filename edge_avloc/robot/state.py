"""The robot at any recent moment: its head's pose and its own voice, from what it says and what its camera sees."""

import bisect
import math

import numpy as np

from edge_avloc.messages import Control, HeadPose, NeckPose
from edge_avloc.observations.seen import Turn
from edge_avloc.rig.geometry import Pose, angles_deg, wrap_degrees
from edge_avloc.robot.heading import Heading
from edge_avloc.robot.joint import Joint
from edge_avloc.robot.odometry import Odometry
from edge_avloc.robot.timeline import MEMORY_S, RATE_SPAN_S, Values

ECHO_S = 0.3  # a room rings on, and a loudspeaker's buffer runs late


class Robot:
    def __init__(self) -> None:
        self.neck = Joint(axes=2, rest=(0.0,) * 6)  # yaw, pitch, roll, and the lenses' x, y and z on the base
        self.base = Joint(axes=1, rest=(0.0,) * 3)  # yaw, x, y
        self.heading = Heading(self.neck, self.base)
        self._odometry = Odometry()
        self._lenses_from_m: tuple[float, float, float] | None = None
        self._bearings: list[tuple[float, float]] = []
        self._voice: list[tuple[float, bool]] = [(-math.inf, False)]

    def hear_from(self, controls: list[Control], now_t: float) -> None:
        self._bearings = []
        for control in controls:
            t = now_t if control.t is None else control.t
            if head := control.head:
                self.neck.reports.add(t, (head.yaw_deg, head.pitch_deg, head.roll_deg, *self._lenses_m(head)))
            if control.base:
                self.base.reports.add(t, self._odometry.in_world(t, control.base))
            if control.bearing and control.bearing.speech:
                self._bearings.append((t, math.radians(control.bearing.azimuth_deg)))
            if control.robot_speaking is not None:
                bisect.insort(self._voice, (t, control.robot_speaking), key=lambda entry: entry[0])
        self.heading.catch_up(now_t)
        self.neck.reports.forget(now_t)
        self.base.reports.forget(now_t)
        while len(self._voice) > 1 and self._voice[1][0] < now_t - MEMORY_S:
            del self._voice[0]

    def expected_turn(self, t: float) -> Turn:
        """From the last picture to one taken at `t`."""
        ahead = self.pose(self.heading.last_t).rotation.T @ self.pose(t).rotation[:, 0]
        return Turn(*map(math.radians, angles_deg(ahead)))

    def look(self, t: float, turn: Turn | None) -> None:
        """Takes the turn that a picture shows; None if it cannot tell."""
        if t > self.heading.last_t:
            self.heading.look(t, turn, self.pose(self.heading.last_t))

    def pose(self, t: float) -> Pose:
        """Of the head, in a world that stays put."""
        neck, (base_deg, x_m, y_m) = self.neck.at(t), self.base.at(t)
        roll_deg, ahead_m, left_m, up_m = neck[2:]
        cos, sin = math.cos(math.radians(base_deg)), math.sin(math.radians(base_deg))
        place_m = x_m + cos * ahead_m - sin * left_m, y_m + sin * ahead_m + cos * left_m, up_m
        return Pose.facing(*self._aim_rad(t, neck, base_deg), *place_m, roll=math.radians(roll_deg))

    def _aim_rad(self, t: float, neck: Values, base_deg: float) -> tuple[float, float]:
        """Yaw and pitch in the world, given the reported ones."""
        more_yaw_deg, more_pitch_deg = self.heading.offset_deg(t)
        return math.radians(base_deg + neck[0] + more_yaw_deg), math.radians(neck[1] + more_pitch_deg)

    def head(self, t: float) -> HeadPose | None:
        """On the base. What the picture adds to the reports is the neck's doing, unless it is the base that turns."""
        if not self.neck.reports.times:
            return None
        yaw_deg, pitch_deg, *_ = self.neck.at(t)
        if self.neck.reports.has_streamed and self.base.rate_deg_s(t) <= self.neck.rate_deg_s(t):
            yaw_deg, pitch_deg = (-self.heading.bias + self.heading.offset_deg(t) + (yaw_deg, pitch_deg)).tolist()
        return HeadPose(round(wrap_degrees(yaw_deg), 2) + 0.0, round(pitch_deg, 2) + 0.0)

    def on_base(self, t: float) -> np.ndarray:
        """The rotation from the head's axes to the base's."""
        head = self.head(t) or HeadPose(0.0)
        roll = math.radians(self.neck.at(t)[2])
        return Pose.facing(math.radians(head.yaw_deg), math.radians(head.pitch_deg), roll=roll).rotation

    def turn_rate(self, t: float) -> float:
        """Radians a second, around `t`, by neck and wheels alike."""
        times = t - RATE_SPAN_S, t + RATE_SPAN_S
        (yaw, pitch), (later_yaw, later_pitch) = [self._aim_rad(t, self.neck.at(t), self.base.at(t)[0]) for t in times]
        return math.hypot(math.remainder(later_yaw - yaw, math.tau) * math.cos(pitch), later_pitch - pitch) / (
            2 * RATE_SPAN_S
        )

    def doubt_rad(self, t: float) -> float:
        return math.radians(self.heading.doubt_deg(t))

    def bearings(self) -> list[float]:
        """Those of speech that its sound board has just reported, as azimuths in the world."""
        return [self.pose(t).yaw + azimuth for t, azimuth in self._bearings]

    def is_speaking(self, t: float) -> bool:
        return next((on for since, on in reversed(self._voice) if since <= t), False)

    def is_audible(self, t: float) -> bool:
        """Speaking, or its echo has not died."""
        return self.is_speaking(t - ECHO_S) or any(on and t - ECHO_S < since <= t for since, on in self._voice)

    def _lenses_m(self, head: NeckPose) -> tuple[float, ...]:
        """From where they were first said to be, so that the first report moves nobody."""
        if not head.position_m:
            return self.neck.reports.values[-1][3:] if self.neck.reports.values else (0.0, 0.0, 0.0)
        self._lenses_from_m = self._lenses_from_m or (0.0, 0.0, head.position_m[2])
        return tuple(now - first for now, first in zip(head.position_m, self._lenses_from_m))
