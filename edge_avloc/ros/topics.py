"""Subscriptions that the node's loop empties itself, and that can say why they are silent.

rclpy's executor spends about half a millisecond on each message. With a camera, a neck and sound on topics, that
alone would cost more than the estimator.
"""

import math
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from edge_avloc.errors import InputError
from edge_avloc.ros.diagnostics import ERROR, OK, SILENCE_S, WARN, Status


class _NotExecuted(CallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


def is_remapped(node: Node, name: str) -> bool:
    return node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True)


class Topic:
    """`use` gets each message, and raises InputError or ValueError for one that is of no use.

    A topic with a text for `if_absent` is optional. One that is `latched` need not repeat itself.
    """

    def __init__(
        self,
        node: Node,
        name: str,
        kind: type,
        use: Callable[[Any], None],
        *,
        depth: int,
        latched: bool = False,
        if_absent: str = "",
    ) -> None:
        self._node, self._given_name, self._kind, self._use = node, name, kind, use
        self._depth, self._latched, self._if_absent = depth, latched, if_absent
        self.name = node.resolve_topic_name(name)
        self._used_t = -math.inf
        self._complaint = ""
        self._types: set[str] = set()  # of the publishers that were last found
        self._subscription: Any = None
        self._subscribe(reliable=False, durable=False)

    def drain(self, now_t: float) -> None:
        handle = self._subscription.handle
        with handle:
            for _ in range(self._depth):
                if not (taken := handle.take_message(self._kind, False)):
                    break
                try:
                    self._use(taken[0])
                    self._used_t, self._complaint = now_t, ""
                except (InputError, ValueError) as error:
                    self._complaint = self._complaint or str(error)

    def is_flowing(self, now_t: float) -> bool:
        if self._latched:
            return self._used_t > -math.inf and not self._complaint
        return abs(now_t - self._used_t) <= SILENCE_S

    def check(self, now_t: float) -> Status:
        """Also fits the subscription to its publishers, if they are new or silent."""
        flowing = self.is_flowing(now_t)
        if not (flowing and self._types):
            self._follow_publishers()
        return Status(self.name, *((OK, "Receiving.") if flowing else self._why_silent()))

    def _why_silent(self) -> tuple[bytes, str]:
        if self._complaint and self._types:
            return WARN if self._if_absent else ERROR, self._complaint
        if self._used_t > -math.inf:
            return ERROR, f"{self.name} has stopped. Check its driver."
        wanted = self._kind.__name__
        if self._types and wanted not in self._types:
            return ERROR, f"{self.name} carries {min(self._types)}, not {wanted}. Remap it to a topic that does."
        if self._if_absent:
            return OK, f"Nothing on {self.name}. {self._if_absent}"
        if self._types:
            return WARN, f"Waiting for {self.name}: it has a publisher, but nothing arrives."
        return WARN, f"Waiting for {self.name}: nobody publishes it. Start its driver, or remap it."

    def _follow_publishers(self) -> None:
        """Sensor QoS suits any publisher, but Fast DDS then drops large pictures. So take what all of them offer."""
        publishers = self._node.get_publishers_info_by_topic(self.name)
        self._types = {publisher.topic_type.rpartition("/")[2] for publisher in publishers}
        if offers := [publisher.qos_profile for publisher in publishers]:
            self._subscribe(
                reliable=all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers),
                durable=self._latched and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers),
            )

    def _subscribe(self, reliable: bool, durable: bool) -> None:
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if durable else DurabilityPolicy.VOLATILE,
        )
        if self._subscription:
            if qos == self._subscription.qos_profile:
                return
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._node.create_subscription(
            self._kind, self._given_name, self._use, qos, callback_group=_NotExecuted()
        )
