"""Turns the neck toward whoever speaks, and tells the service where the head is.

python examples/turn_to_speaker.py [PUBLISH CONTROL]
"""

import sys
import time

from edge_avloc import Client

PERIOD_S = 0.02
SPEED_DEG_S = 90.0


class Neck:
    """A simulated neck. Put your servos' commands and encoders here."""

    def __init__(self) -> None:
        self.pose_deg = (0.0, 0.0)

    def move_toward(self, goal_deg: tuple[float, float]) -> None:
        step = SPEED_DEG_S * PERIOD_S
        self.pose_deg = tuple(now + max(-step, min(step, goal - now)) for now, goal in zip(self.pose_deg, goal_deg))


neck, speaker = Neck(), None
goal_deg = neck.pose_deg
with Client(*sys.argv[1:]) as head:
    while True:
        head.report_pose(*neck.pose_deg)  # as measured, not as commanded
        try:
            snapshot = head.get(timeout=0)
        except TimeoutError:  # the neck runs faster than the snapshots come
            snapshot = None
        if snapshot and snapshot.look_at:
            goal_deg = snapshot.look_at.yaw_deg, snapshot.look_at.pitch_deg  # a pose, not a step: it cannot overshoot
            if snapshot.speaker != speaker:
                speaker = snapshot.speaker
                print(f"Turning to person {speaker}, at {goal_deg[0]:+.0f} degrees", flush=True)
        neck.move_toward(goal_deg)
        time.sleep(PERIOD_S)
