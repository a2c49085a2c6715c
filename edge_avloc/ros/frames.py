"""TF: the head frame on the camera, and people in the head frame. Does nothing without tf2_msgs."""

from collections.abc import Sequence

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from edge_avloc.messages import Vector
from edge_avloc.ros.parameters import OWN_FRAME

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Frames:
    def __init__(self, node: Node, head_frame: str) -> None:
        self._node = node
        self._moving = TFMessage and node.create_publisher(TFMessage, "/tf", 100)
        is_ours = head_frame == OWN_FRAME  # any other is the robot's, and has its parent already
        self._fixed = TFMessage and is_ours and node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._mounting: tuple[object, ...] = ()

    def mount(self, optical_frame: str, origin_m: list[float], quaternion: list[float]) -> None:
        if self._fixed and self._mounting != (optical_frame, origin_m, quaternion):
            self._mounting = optical_frame, origin_m, quaternion
            header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=optical_frame)
            transform = _transform(header, OWN_FRAME, origin_m)
            q = transform.transform.rotation
            q.x, q.y, q.z, q.w = quaternion
            self._fixed.publish(TFMessage(transforms=[transform]))

    def broadcast(self, header: Header, places_m: dict[str, Vector]) -> None:
        if self._moving and places_m:
            transforms = [_transform(header, name, place_m) for name, place_m in places_m.items()]
            self._moving.publish(TFMessage(transforms=transforms))


def _transform(header: Header, child: str, origin_m: Sequence[float]) -> TransformStamped:
    transform = TransformStamped(header=header, child_frame_id=child)
    shift = transform.transform.translation
    shift.x, shift.y, shift.z = origin_m
    return transform
