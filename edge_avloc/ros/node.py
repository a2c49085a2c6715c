"""The node's one loop: take in what has arrived, publish what follows from it, and now and then check on all."""

import itertools
import math
import time
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from edge_avloc.errors import InputError
from edge_avloc.messages import Health
from edge_avloc.ros.body import Body
from edge_avloc.ros.diagnostics import OK, SILENCE_S, WARN, Diagnostics, Status, health_status
from edge_avloc.ros.outputs import Outputs
from edge_avloc.ros.parameters import Parameters, declare_parameters
from edge_avloc.ros.relay import Relay
from edge_avloc.ros.stamps import is_simulated, now_t
from edge_avloc.service.signals import until_stopped

if TYPE_CHECKING:
    from edge_avloc.ros.estimator import Estimator

NAME = "edge_avloc"
CHECK_S = 0.2  # with SILENCE_S and a tick, well under a second


def run(ros_args: list[str]) -> None:
    """Until Ctrl-C or SIGTERM. ROS's own handlers would shut it down before the node could take its people away."""
    with ExitStack() as stack:
        try:
            rclpy.init(args=[NAME, "--ros-args", *ros_args], signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            cause = " ".join(str(error).partition(", at ")[0].split())
            raise InputError(f"ROS refuses its arguments: {cause}. Write them like -p rig:=FILE -r FROM:=TO.") from None
        stack.callback(rclpy.shutdown)
        node = Node(NAME)
        stack.callback(node.destroy_node)
        loop = stack.enter_context(closing(Loop(node, declare_parameters(node))))
        for _ in until_stopped(itertools.count()):
            loop.tick()


def _source(node: Node, parameters: Parameters, outputs: Outputs) -> "Relay | Estimator":
    if not parameters.rig:
        return Relay(node, parameters)
    from edge_avloc.ros.estimator import Estimator  # slow and large, and a relay does without

    return Estimator(node, parameters, outputs.frames)


class Loop:
    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._node = node
        self._outputs, self._diagnostics = Outputs(node, parameters), Diagnostics(node)
        self._source = _source(node, parameters, self._outputs)
        self._body = Body(node, parameters, self._source)
        self._executor = SingleThreadedExecutor()  # only for /clock and the parameter services
        self._executor.add_node(node)
        self._health: Health | None = None
        self._published_t = self._clock_t = 0.0  # on the node's clock
        self._check_t = self._clock_moved_t = -math.inf  # on the monotonic one

    def tick(self) -> None:
        self._source.wait()
        checking = time.monotonic() >= self._check_t
        if checking or is_simulated(self._node):
            self._executor.spin_once(timeout_sec=0)
        node_t = now_t(self._node)
        self._body.drain(node_t)  # first, so that each window knows its poses
        for snapshot, t in self._source.snapshots():
            self._outputs.publish(snapshot, t)
            self._health, self._published_t = snapshot.health, node_t
        if checking:
            self._check_t = time.monotonic() + CHECK_S
            self._check(node_t)

    def close(self) -> None:
        self._outputs.clear()
        self._body.close()
        self._source.close()
        self._executor.shutdown()

    def _check(self, node_t: float) -> None:
        statuses = [*self._source.check(), *(topic.check(node_t) for topic in self._body.topics)]
        if is_simulated(self._node):
            statuses.append(self._clock_status(node_t))
        if self._health and abs(node_t - self._published_t) > 2 * SILENCE_S:
            self._outputs.clear()
            self._health = None
        if self._health:
            statuses.append(health_status(self._health))
        self._diagnostics.update(statuses)

    def _clock_status(self, node_t: float) -> Status:
        """Other topics are judged in simulated time, so a paused bag shows only here."""
        if node_t != self._clock_t:
            self._clock_t, self._clock_moved_t = node_t, time.monotonic()
        if time.monotonic() - self._clock_moved_t <= SILENCE_S:
            return Status("/clock", OK, "Receiving.")
        return Status("/clock", WARN, "Waiting for /clock to run. Play the bag with --clock, or unset use_sim_time.")
