"""The persons and voices of REP-155 (ROS4HRI), under `/humans/`."""

from typing import Any

from hri_msgs.msg import IdsList
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Bool, Float32, Header, String

from edge_avloc.messages import Person
from edge_avloc.ros.frames import LATCHED
from edge_avloc.ros.people import has_voice

STREAMED = QoSProfile(depth=1)


def _topics_of(name: str, person: Person) -> dict[str, tuple[Any, QoSProfile]]:
    """The message for each of a person's topics."""
    confidence = 1.0 if person.state == "seen" else 0.5 if person.position_m else 0.0
    topics = {
        f"persons/{name}/anonymous": (Bool(data=True), LATCHED),  # nobody is recognised from one day to the next
        f"persons/{name}/location_confidence": (Float32(data=confidence), STREAMED),
    }
    if has_voice(person):
        topics[f"persons/{name}/voice_id"] = String(data=name), LATCHED
        topics[f"voices/{name}/is_speaking"] = Bool(data=person.speaking), STREAMED
    return topics


class Humans:
    """A publisher lives for as long as its person is listed."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publishers: dict[str, Any] = {}

    def publish(self, header: Header, people: dict[str, Person]) -> None:
        everyone = IdsList(header=header, ids=list(people))
        voices = IdsList(header=header, ids=[name for name, person in people.items() if has_voice(person)])
        topics: dict[str, tuple[Any, QoSProfile]] = {}
        for name, person in people.items():
            topics |= _topics_of(name, person)
        topics["persons/known"] = topics["persons/tracked"] = everyone, STREAMED
        topics["voices/tracked"] = voices, STREAMED

        for topic, (message, qos) in topics.items():
            if is_new := topic not in self._publishers:
                self._publishers[topic] = self._node.create_publisher(type(message), f"/humans/{topic}", qos)
            if is_new or qos is STREAMED:
                self._publishers[topic].publish(message)
        for topic in self._publishers.keys() - topics.keys():
            self._node.destroy_publisher(self._publishers.pop(topic))
