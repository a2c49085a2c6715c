"""Turns the neck toward whoever speaks, and tells the service where the head is.

python examples/turn_to_speaker.py [PUBLISH CONTROL]
"""

import sys
import threading
import time

from edge_avloc import Client

PERIOD_S = 0.02
SPEED_DEG_S = 90.0


class Neck:
    """A simulated neck. Put your servos' commands and encoders here."""

    def __init__(self) -> None:
        self._pose_deg = self._goal_deg = (0.0, 0.0)

    def go_to(self, yaw_deg: float, pitch_deg: float) -> None:
        self._goal_deg = yaw_deg, pitch_deg

    def measure(self) -> tuple[float, ...]:
        step = SPEED_DEG_S * PERIOD_S
        moves = zip(self._pose_deg, self._goal_deg)
        self._pose_deg = tuple(now + max(-step, min(step, goal - now)) for now, goal in moves)
        return self._pose_deg


def report_poses(neck: Neck, head: Client) -> None:
    """Where the neck is, and never where it was told to go; in a loop of its own, faster than the snapshots."""
    while True:
        t = time.monotonic()  # leave `t` out if the service is on another computer
        head.report_pose(*neck.measure(), t=t)
        time.sleep(PERIOD_S)


neck, speaker = Neck(), None
with Client(*sys.argv[1:]) as head:
    threading.Thread(target=report_poses, args=(neck, head), daemon=True).start()
    for snapshot in head:
        if goal := snapshot.look_at:
            neck.go_to(goal.yaw_deg, goal.pitch_deg)  # a pose, not a step: it cannot overshoot
            if snapshot.speaker != speaker:
                speaker = snapshot.speaker
                print(f"Turning to person {speaker}, at {goal.yaw_deg:+.0f} degrees", flush=True)
