"""What the robot has said of itself: its head's pose, its base's pose and its own voice, at any recent moment."""

import bisect
import math

from edge_avloc.messages import BasePose, Control, HeadPose
from edge_avloc.rig.geometry import Pose, wrap_degrees

MEMORY_S = 2.0
ECHO_S = 0.3  # a room rings on, and a loudspeaker's buffer runs late
JUMP_M, JUMP_DEG, TOP_MPS, TOP_DEG_S = 0.3, 30.0, 3.0, 360.0  # beyond these, odometry was reset or relocalised
Values = tuple[float, ...]


class Timeline:
    """Values interpolated between messages and held beyond them. The first value is a yaw in degrees."""

    def __init__(self) -> None:
        self.entries: list[tuple[float, Values]] = []

    def add(self, t: float, values: Values) -> None:
        bisect.insort(self.entries, (t, values), key=lambda entry: entry[0])

    def forget(self, t: float) -> None:
        del self.entries[: max(self._after(t) - 1, 0)]

    def at(self, t: float) -> Values | None:
        after = self._after(t)
        if not 0 < after < len(self.entries):
            return self.entries[-1 if after else 0][1] if self.entries else None
        (t0, first), (t1, second) = self.entries[after - 1 : after + 1]
        second = (first[0] + wrap_degrees(second[0] - first[0]), *second[1:])
        return tuple(a + (b - a) * (t - t0) / (t1 - t0) for a, b in zip(first, second))

    def _after(self, t: float) -> int:
        return bisect.bisect(self.entries, t, key=lambda entry: entry[0])


class Robot:
    def __init__(self) -> None:
        self._head, self._base = Timeline(), Timeline()
        self._odometry_origin = (0.0, 0.0, 0.0)  # in the world: yaw, x, y
        self._voice: list[tuple[float, bool]] = [(-math.inf, False)]

    def hear_from(self, controls: list[Control], now_t: float) -> None:
        for control in controls:
            t = now_t if control.t is None else control.t
            if control.head:
                self._head.add(t, (control.head.yaw_deg, control.head.pitch_deg))
            if control.base:
                self._base.add(t, self._in_world(t, control.base))
            if control.robot_speaking is not None:
                bisect.insort(self._voice, (t, control.robot_speaking), key=lambda entry: entry[0])
        self._head.forget(now_t - MEMORY_S)
        self._base.forget(now_t - MEMORY_S)
        while len(self._voice) > 1 and self._voice[1][0] < now_t - MEMORY_S:
            del self._voice[0]

    def head(self, t: float) -> HeadPose | None:
        values = self._head.at(t)
        return HeadPose(*values) if values else None

    def base(self, t: float) -> Pose:
        yaw_deg, x_m, y_m = self._base.at(t) or (0.0, 0.0, 0.0)
        return Pose.facing(math.radians(yaw_deg), 0.0, x_m, y_m)

    def pose(self, t: float) -> Pose:
        yaw_deg, pitch_deg = self._head.at(t) or (0.0, 0.0)
        base_deg, x_m, y_m = self._base.at(t) or (0.0, 0.0, 0.0)
        return Pose.facing(math.radians(base_deg + yaw_deg), math.radians(pitch_deg), x_m, y_m)

    def turn_rate(self, t: float) -> float:
        """Radians a second, around `t`."""
        before, after = (self._head.at(t + dt) or (0.0, 0.0) for dt in (-0.06, 0.06))
        return math.radians(math.hypot(wrap_degrees(after[0] - before[0]), after[1] - before[1])) / 0.12

    def is_speaking(self, t: float) -> bool:
        return next((on for since, on in reversed(self._voice) if since <= t), False)

    def is_audible(self, t: float) -> bool:
        """Speaking, or its echo has not died."""
        return self.is_speaking(t - ECHO_S) or any(on and t - ECHO_S < since <= t for since, on in self._voice)

    def _in_world(self, t: float, base: BasePose) -> Values:
        """The first odometry, and any jump in it, moves the odometry's origin and not the people."""
        last_t, last = self._base.entries[-1] if self._base.entries else (t, (0.0, 0.0, 0.0))
        pose, elapsed_s = _compose(self._odometry_origin, base), abs(t - last_t)
        too_far = math.dist(pose[1:], last[1:]) > JUMP_M + TOP_MPS * elapsed_s
        if (
            self._base.entries
            and not too_far
            and abs(wrap_degrees(pose[0] - last[0])) < JUMP_DEG + TOP_DEG_S * elapsed_s
        ):
            return pose
        _, x_m, y_m = _compose((last[0] - base.yaw_deg, 0.0, 0.0), base)
        self._odometry_origin = (last[0] - base.yaw_deg, last[1] - x_m, last[2] - y_m)
        return last


def _compose(origin: Values, base: BasePose) -> Values:
    cos, sin = math.cos(math.radians(origin[0])), math.sin(math.radians(origin[0]))
    return (
        origin[0] + base.yaw_deg,
        origin[1] + cos * base.x_m - sin * base.y_m,
        origin[2] + sin * base.x_m + cos * base.y_m,
    )
