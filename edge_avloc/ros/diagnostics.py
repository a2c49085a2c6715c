"""`/diagnostics`, and a line in the log for each change."""

import math
import time
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

from edge_avloc.messages import Health
from edge_avloc.service.reports import describe

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
PERIOD_S = 1.0  # while nothing changes
SILENCE_S = 0.5  # after which a stream has stopped


class Status(NamedTuple):
    name: str
    level: bytes
    message: str  # holds no running figure, or each would be logged


def health_status(health: Health) -> Status:
    level = ERROR if "lost" in (health.camera, health.microphones) else WARN if health.warnings else OK
    return Status("health", level, describe(health))


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._last: list[Status] = []
        self._due_t = -math.inf

    def update(self, statuses: list[Status]) -> None:
        if statuses == self._last and time.monotonic() < self._due_t:
            return
        for status in statuses:
            if status not in self._last:
                self._log(status)
        self._last, self._due_t = statuses, time.monotonic() + PERIOD_S
        array, own = DiagnosticArray(), self._node.get_name()
        array.header.stamp = self._node.get_clock().now().to_msg()
        array.status = [
            DiagnosticStatus(level=level, name=f"{own}: {name}", message=message, hardware_id=own)
            for name, level, message in statuses
        ]
        self._publisher.publish(array)

    def _log(self, status: Status) -> None:
        line = status.message if status.name in status.message else f"{status.name}: {status.message}"
        if status.level == OK:
            self._node.get_logger().info(line)
        else:
            self._node.get_logger().warning(line)
