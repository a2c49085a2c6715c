"""Runs a command that makes the robot talk, and ends it as soon as someone talks over it.

python examples/stop_when_interrupted.py [--publish ENDPOINT] [--control ENDPOINT] aplay story.wav

Give the rig a `playback_channel`, or only a voice nearly as loud as the loudspeaker is heard: see docs/hearing.md.
"""

import argparse
import subprocess
from contextlib import suppress

from edge_avloc import Client
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT

SURE_SNAPSHOTS = 3  # a third of a second, so that a cough or an "mm" does not cut the robot off


def talk(head: Client, command: list[str]) -> int | None:
    """The id of whoever interrupted, or None if the robot finished."""
    streaks: dict[int, int] = {}
    with head.robot_speaking(), subprocess.Popen(command) as player:
        try:
            while player.poll() is None:
                with suppress(TimeoutError):  # without the service, the robot still finishes
                    people = head.get(timeout=0.5).people
                    streaks = {person.id: streaks.get(person.id, 0) + 1 for person in people if person.speaking}
                for person_id, streak in streaks.items():
                    if streak >= SURE_SNAPSHOTS:
                        return person_id
        finally:
            player.terminate()
    return None


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--publish", default=PUBLISH_ENDPOINT)
parser.add_argument("--control", default=CONTROL_ENDPOINT)
parser.add_argument("player", help="the program that talks")
parser.add_argument("words", nargs=argparse.REMAINDER, help="its arguments")
args = parser.parse_args()
with Client(args.publish, args.control) as head:
    interrupter = talk(head, [args.player, *args.words])
print("I have finished." if interrupter is None else f"Go ahead, person {interrupter}.")
