"""How people are named and placed in ROS."""

import math

from edge_avloc.messages import Person, Snapshot, Vector

VOICE_RANGE_M = 1.5  # a voice that was never seen has only a direction. People converse at about this distance


def by_ros_id(snapshot: Snapshot) -> dict[str, Person]:
    """No part of a topic's name may start with a digit, and another run's ids mean other people."""
    run = snapshot.run_id[:4]
    return {f"p{person.id}_{run}": person for person in snapshot.people}


def place_m(person: Person) -> Vector:
    if person.position_m:
        return person.position_m
    azimuth, elevation = math.radians(person.azimuth_deg), math.radians(person.elevation_deg or 0.0)
    level_m = VOICE_RANGE_M * math.cos(elevation)
    return level_m * math.cos(azimuth), level_m * math.sin(azimuth), VOICE_RANGE_M * math.sin(elevation)


def has_voice(person: Person) -> bool:
    return person.speaking or person.last_spoke_t is not None


def frames_m(people: dict[str, Person]) -> dict[str, Vector]:
    """REP-155 gives no person's frame to someone who was never seen."""
    persons = {f"person_{name}": person.position_m for name, person in people.items() if person.position_m}
    return persons | {f"voice_{name}": place_m(person) for name, person in people.items() if has_voice(person)}
