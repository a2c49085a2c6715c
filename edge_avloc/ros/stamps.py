"""Between ROS stamps and seconds."""

from builtin_interfaces.msg import Time
from rclpy.node import Node

NANOSECONDS = 1_000_000_000


def seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec / NANOSECONDS


def stamp_at(t: float) -> Time:
    sec, nanosec = divmod(round(t * NANOSECONDS), NANOSECONDS)
    return Time(sec=sec, nanosec=nanosec)


def now_t(node: Node) -> float:
    """On the node's clock, which may be simulated."""
    return node.get_clock().now().nanoseconds / NANOSECONDS


def is_simulated(node: Node) -> bool:
    return node.get_clock().ros_time_is_active
