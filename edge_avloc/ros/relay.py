"""Snapshots from the running service."""

import math
import time

from rclpy.node import Node

from edge_avloc.client import Client
from edge_avloc.errors import InputError
from edge_avloc.messages import Snapshot
from edge_avloc.ros.diagnostics import ERROR, OK, SILENCE_S, WARN, Status
from edge_avloc.ros.parameters import Parameters
from edge_avloc.ros.stamps import is_simulated, now_t

WAIT_S = 0.02  # short, since the robot's poses are passed on only in between


class Relay:
    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._node, self._endpoint = node, parameters.publish
        self.reporter = Client(parameters.publish, parameters.control)
        self._clock_offset_s: float | None = None  # the service's clock, less the wall clock
        self._received_t = -math.inf
        self._complaint = ""

    def wait(self) -> None:
        """`snapshots` does the waiting, so that each is passed on at once."""

    def snapshots(self) -> list[tuple[Snapshot, float]]:
        """Each with its moment on the node's clock."""
        try:
            snapshot = self.reporter.get(WAIT_S)
        except TimeoutError:
            return []
        except InputError as error:
            self._complaint = str(error)
            return []
        self._received_t, self._complaint = time.monotonic(), ""
        if snapshot.t_unix is None or is_simulated(self._node):  # a replay's, or a bag's
            self._clock_offset_s = None
            return [(snapshot, now_t(self._node))]
        self._clock_offset_s = snapshot.t - snapshot.t_unix
        return [(snapshot, snapshot.t_unix)]

    def report_t(self, stamp_t: float) -> float | None:
        return None if self._clock_offset_s is None else stamp_t + self._clock_offset_s

    def check(self) -> list[Status]:
        if time.monotonic() - self._received_t <= SILENCE_S:
            return [Status("service", OK, "Receiving.")]
        if self._complaint or self._received_t > -math.inf:
            return [Status("service", ERROR, self._complaint or f"The service at {self._endpoint} has stopped.")]
        remedy = "Start `edge-avloc run`, or give this node a `rig` parameter."
        return [Status("service", WARN, f"Waiting for the service at {self._endpoint}. {remedy}")]

    def close(self) -> None:
        self.reporter.close()
