"""Keeps the world still when odometry starts anywhere, is reset, or relocalises."""

import math

from edge_avloc.messages import BasePose
from edge_avloc.rig.geometry import wrap_degrees
from edge_avloc.robot.timeline import Values

# No base goes further between two reports than a jump and its top speed allow.
JUMP_M, TOP_MPS = 0.15, 3.0
JUMP_DEG, TOP_DEG_S = 30.0, 360.0


class Odometry:
    """Values are (yaw in degrees, x, y)."""

    def __init__(self) -> None:
        self._origin: Values = (0.0, 0.0, 0.0)
        self._last: Values = (0.0, 0.0, 0.0)
        self._last_t: float | None = None

    def in_world(self, t: float, base: BasePose) -> Values:
        """The first report, and any jump, moves the odometry's origin and not the people."""
        pose, last = _compose(self._origin, base), self._last
        if self._last_t is None or _is_jump(last, pose, abs(t - self._last_t)):
            _, x_m, y_m = _compose((last[0] - base.yaw_deg, 0.0, 0.0), base)
            self._origin, pose = (last[0] - base.yaw_deg, last[1] - x_m, last[2] - y_m), last
        self._last_t, self._last = t, pose
        return pose


def _is_jump(before: Values, after: Values, elapsed_s: float) -> bool:
    too_far = math.dist(before[1:], after[1:]) > JUMP_M + TOP_MPS * elapsed_s
    return too_far or abs(wrap_degrees(after[0] - before[0])) > JUMP_DEG + TOP_DEG_S * elapsed_s


def _compose(origin: Values, base: BasePose) -> Values:
    cos, sin = math.cos(math.radians(origin[0])), math.sin(math.radians(origin[0]))
    return (
        origin[0] + base.yaw_deg,
        origin[1] + cos * base.x_m - sin * base.y_m,
        origin[2] + sin * base.x_m + cos * base.y_m,
    )
