"""The node's parameters, read once."""

from dataclasses import dataclass, fields

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node

from edge_avloc.errors import InputError
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT

OWN_FRAME = "edge_avloc_head"
CHOICES = {
    "image_transport": ("raw", "compressed"),
    "depth_transport": ("raw", "compressedDepth"),
    "sound_from": ("auto", "device", "topic"),
    "sample_format": ("S16LE", "S32LE", "F32LE"),
}


@dataclass(frozen=True)
class Parameters:
    rig: str = ""  # without one, the node relays the service at these endpoints:
    publish: str = PUBLISH_ENDPOINT
    control: str = CONTROL_ENDPOINT
    frame_id: str = OWN_FRAME
    ros4hri: bool = True
    yaw_joint: str = ""
    pitch_joint: str = ""
    roll_joint: str = ""
    image_transport: str = "raw"
    depth_transport: str = "raw"
    side_by_side: bool = False
    sound_from: str = "auto"
    sample_format: str = "S16LE"


def declare_parameters(node: Node) -> Parameters:
    values = {}
    for field in fields(Parameters):
        name = field.name
        try:
            values[name] = value = node.declare_parameter(
                name, field.default, ParameterDescriptor(read_only=True)
            ).value
        except InvalidParameterTypeException:
            kind = "true or false" if field.type is bool else "text, in quotes if it looks like a number"
            raise InputError(f"The parameter `{name}` is of the wrong type. Give {kind}.") from None
        if name in CHOICES and value not in CHOICES[name]:
            raise InputError(f"The parameter `{name}` is {value!r}. Choose one of {', '.join(CHOICES[name])}.")
    return Parameters(**values)
