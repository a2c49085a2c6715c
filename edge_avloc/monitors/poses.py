"""Names what is wrong with the poses that the robot reports. `robot/` has made the best of them already."""

import math

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.debounce import Debounced
from edge_avloc.robot.joint import Joint
from edge_avloc.robot.state import Robot

STRIDE = 3  # windows between looks: each of these faults lasts
UNREPORTED_DEG = 8.0  # of turning, since the neck fell silent
JERK_DEG, JERK_DEG_S2 = 2.0, 3000.0  # there and back by so much, more sharply than any neck can
JERKS = 4  # among the reports that are remembered
ANGLES = {"neck": (("yaw_deg", "to the left"), ("pitch_deg", "up")), "base": (("yaw_deg", "to the left"),)}

RADIANS = "The {joint}'s `{key}` is in radians, going by the picture, and is being converted. Report degrees."
REVERSED = (
    "The {joint}'s `{key}` has its sign reversed, going by the picture, and is being corrected. Report it as positive "
    "{way}, and check the camera's `rotation_deg`."
)
TWO_REPORTERS = (
    "The {joint}'s reported pose jumps to and fro, as if two programs reported it. Let one program report it, and only "
    "the measured pose."
)
SILENT = (
    "The head turns, but the neck's pose is no longer reported. Check that the program which called `report_pose` is "
    "still running."
)


class PoseMonitor:
    def __init__(self) -> None:
        self.faults: dict[str, str] = {}
        self._windows = 0
        self._jerky = {name: Debounced(0.3, 3.0) for name in ANGLES}

    def update(self, robot: Robot) -> None:
        self._windows += 1
        if self._windows % STRIDE:
            return
        self.faults = {"pose_reports_stopped": SILENT} if robot.heading.unreported_deg > UNREPORTED_DEG else {}
        for name, joint in (("neck", robot.neck), ("base", robot.base)):
            if self._jerky[name].update(_jerks(joint) >= JERKS, STRIDE * WINDOW_S):
                self.faults["two_pose_reporters"] = TWO_REPORTERS.format(joint=name)
            for unit, (key, way) in zip(joint.units, ANGLES[name]):
                if unit < 0:
                    self.faults.setdefault("pose_reversed", REVERSED.format(joint=name, key=key, way=way))
                if not math.isclose(abs(unit), 1):
                    self.faults.setdefault("pose_in_radians", RADIANS.format(joint=name, key=key))


def _jerks(joint: Joint) -> int:
    yaws_deg = [values[0] for values in joint.reports.values]
    if len(yaws_deg) <= JERKS or max(yaws_deg) - min(yaws_deg) < JERK_DEG:
        return 0
    steps_deg, times = np.diff(yaws_deg), np.array(joint.reports.times)
    legs_deg = np.minimum(np.abs(steps_deg[:-1]), np.abs(steps_deg[1:])) * (steps_deg[:-1] * steps_deg[1:] < 0)
    return int(np.count_nonzero(legs_deg > np.maximum(JERK_DEG, JERK_DEG_S2 * (times[2:] - times[:-2]) ** 2 / 8)))
