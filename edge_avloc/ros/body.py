"""What the robot says of itself on topics: its neck's joints, its odometry, and whether it speaks."""

import math
from contextlib import ExitStack
from typing import Protocol

from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from edge_avloc.errors import InputError
from edge_avloc.reporter import Reporter
from edge_avloc.ros.parameters import Parameters
from edge_avloc.ros.stamps import seconds
from edge_avloc.ros.topics import Topic, is_remapped

QUEUE_DEPTH = 50


class Listener(Protocol):
    @property
    def reporter(self) -> Reporter: ...

    def report_t(self, stamp_t: float) -> float | None:
        """A stamp on the reporter's clock, or None if the two cannot be compared."""


class Body:
    def __init__(self, node: Node, parameters: Parameters, listener: Listener) -> None:
        self._node, self._listener = node, listener
        self._joints = [parameters.yaw_joint, parameters.pitch_joint, parameters.roll_joint]
        self._angles_deg: dict[str, float | None] = {joint.removeprefix("-"): None for joint in self._joints if joint}
        self._speech = ExitStack()
        self._speaking = False
        self._told_speaking: Reporter | None = None

        still = "" if is_remapped(node, "odom") else "The base is taken to stand still."
        quiet = "The robot is taken to be quiet."
        self._voice = Topic(node, "robot_speaking", Bool, self._on_speaking, depth=1, latched=True, if_absent=quiet)
        self.topics = [
            Topic(node, "odom", Odometry, self._on_odometry, depth=QUEUE_DEPTH, if_absent=still),
            self._voice,
        ]
        if self._angles_deg:
            self.topics.append(Topic(node, "joint_states", JointState, self._on_joints, depth=QUEUE_DEPTH))

    def drain(self, now_t: float) -> None:
        for topic in self.topics:
            topic.drain(now_t)
        is_speaking = self._speaking and self._node.count_publishers(self._voice.name)  # a crash ends the speech too
        to_tell = self._listener.reporter if is_speaking else None
        if to_tell is not self._told_speaking:  # a new calibration brings a new reporter
            self._speech.close()
            if to_tell:
                self._speech.enter_context(to_tell.robot_speaking())
            self._told_speaking = to_tell

    def close(self) -> None:
        self._speech.close()

    def _on_joints(self, state: JointState) -> None:
        """Several drivers may share the topic, each with some of the joints."""
        named = {name: math.degrees(at) for name, at in zip(state.name, state.position) if name in self._angles_deg}
        self._angles_deg.update(named)
        missing = [name for name, angle in self._angles_deg.items() if angle is None]
        if missing or not named:
            wanted = " or ".join(missing or self._angles_deg)
            raise InputError(f"No position comes for the joint {wanted}. Name one of: {', '.join(state.name)}.")
        yaw_deg, down_deg, roll_deg = map(self._angle_deg, self._joints)  # about z, y and x, as in REP-103
        self._listener.reporter.report_pose(yaw_deg, -down_deg, roll_deg, t=self._time_of(state))

    def _angle_deg(self, joint: str) -> float:
        angle_deg = self._angles_deg.get(joint.removeprefix("-")) or 0.0
        return -angle_deg if joint.startswith("-") else angle_deg

    def _on_odometry(self, odometry: Odometry) -> None:
        place, q = odometry.pose.pose.position, odometry.pose.pose.orientation
        yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
        self._listener.reporter.report_base(place.x, place.y, math.degrees(yaw), t=self._time_of(odometry))

    def _on_speaking(self, speaking: Bool) -> None:
        self._speaking = speaking.data

    def _time_of(self, message: JointState | Odometry) -> float | None:
        """Small drivers often leave the stamp at zero. Their messages hold from their arrival."""
        stamp_t = seconds(message.header.stamp)
        return self._listener.report_t(stamp_t) if stamp_t else None
