"""A snapshot, on every topic that tells of it."""

from importlib.util import find_spec

import msgspec
from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from edge_avloc.messages import Person, Snapshot
from edge_avloc.ros.frames import Frames
from edge_avloc.ros.markers import markers, point
from edge_avloc.ros.parameters import Parameters
from edge_avloc.ros.people import by_ros_id, frames_m
from edge_avloc.ros.stamps import now_t, stamp_at

QUEUE_DEPTH = 10


class Outputs:
    """Publishers are reliable, which suits subscribers of either kind."""

    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._node, self._frame_id = node, parameters.frame_id
        self._snapshot = node.create_publisher(String, "~/snapshot", QUEUE_DEPTH)
        self._speaker = node.create_publisher(PointStamped, "~/speaker", QUEUE_DEPTH)
        self._markers = node.create_publisher(MarkerArray, "~/markers", QUEUE_DEPTH)
        self.frames = Frames(node, parameters.frame_id)
        self._humans = None
        if parameters.ros4hri and find_spec("hri_msgs"):
            from edge_avloc.ros.humans import Humans

            self._humans = Humans(node)

    def publish(self, snapshot: Snapshot, t: float) -> None:
        self._snapshot.publish(String(data=msgspec.json.encode(snapshot).decode()))
        speaker = next((person for person in snapshot.people if person.id == snapshot.speaker), None)
        self._show(t, by_ros_id(snapshot), speaker)

    def clear(self) -> None:
        """Takes everyone away, for when no more snapshots come."""
        self._show(now_t(self._node), {}, None)

    def _show(self, t: float, people: dict[str, Person], speaker: Person | None) -> None:
        header = Header(stamp=stamp_at(t), frame_id=self._frame_id)
        self.frames.broadcast(header, frames_m(people))
        if speaker:
            self._speaker.publish(PointStamped(header=header, point=point(speaker)))
        if self._markers.get_subscription_count():
            self._markers.publish(markers(header, list(people.values()), speaker))
        if self._humans:
            self._humans.publish(header, people)
