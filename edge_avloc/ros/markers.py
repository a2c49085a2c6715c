"""What RViz shows."""

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from edge_avloc.messages import Person
from edge_avloc.ros.people import place_m

SPEAKING, SEEN, REMEMBERED = (0.2, 0.8, 0.3, 1.0), (0.3, 0.55, 0.95, 1.0), (0.6, 0.6, 0.6, 0.5)  # RGBA
HEAD_M, TEXT_M, SHAFT_M = 0.22, 0.15, 0.015
LIFETIME = Duration(sec=1)  # clears RViz even if the node is killed


def markers(header: Header, people: list[Person], speaker: Person | None) -> MarkerArray:
    """Each array replaces the last, so one that is lost leaves nobody behind."""
    drawn = [Marker(header=header, action=Marker.DELETEALL)]
    for person in people:
        drawn.append(_face(header, person) if person.position_m else _arrow(header, person, "voices"))
        drawn.append(_label(header, person))
    if speaker:
        drawn.append(_arrow(header, speaker, "speaker", thickness=2))
    return MarkerArray(markers=drawn)


def point(person: Person, above_m: float = 0.0) -> Point:
    x, y, z = place_m(person)
    return Point(x=x, y=y, z=z + above_m)


def _marker(header: Header, person: Person, group: str, shape: int) -> Marker:
    marker = Marker(header=header, ns=group, id=person.id, type=shape, lifetime=LIFETIME)
    colour = marker.color
    shade = SPEAKING if person.speaking else SEEN if person.state == "seen" else REMEMBERED
    colour.r, colour.g, colour.b, colour.a = shade
    return marker


def _face(header: Header, person: Person) -> Marker:
    marker = _marker(header, person, "faces", Marker.SPHERE)
    marker.pose.position = point(person)
    marker.scale.x = marker.scale.y = marker.scale.z = HEAD_M
    return marker


def _label(header: Header, person: Person) -> Marker:
    marker = _marker(header, person, "ids", Marker.TEXT_VIEW_FACING)
    marker.pose.position, marker.text, marker.scale.z = point(person, HEAD_M), str(person.id), TEXT_M
    return marker


def _arrow(header: Header, person: Person, group: str, thickness: float = 1.0) -> Marker:
    marker = _marker(header, person, group, Marker.ARROW)
    marker.points = [Point(), point(person)]
    marker.scale.x, marker.scale.y = thickness * SHAFT_M, 2 * thickness * SHAFT_M  # the shaft's width and the tip's
    return marker
