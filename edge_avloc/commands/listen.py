"""`edge-avloc listen`: show the live messages."""

import logging
import math
import sys
from collections.abc import Iterator

import msgspec

from edge_avloc.client import Client
from edge_avloc.messages import Person, Snapshot
from edge_avloc.service.reports import describe

log = logging.getLogger(__name__)
QUIET_S = 2.0


def main(endpoint: str, as_json: bool) -> None:
    with Client(endpoint) as head:
        snapshots = _snapshots(head, endpoint)
        if as_json:
            for snapshot in snapshots:
                print(msgspec.json.encode(snapshot).decode(), flush=True)
        elif sys.stdout.isatty():
            _redraw(snapshots)
        else:
            for snapshot in snapshots:
                print(" | ".join(_lines(snapshot)), flush=True)


def _snapshots(head: Client, endpoint: str) -> Iterator[Snapshot]:
    while True:
        try:
            yield head.get(QUIET_S)
        except TimeoutError:
            log.warning(f"Waiting for {endpoint}. Start `edge-avloc run` or `edge-avloc replay RECORDING --publish`.")
            yield head.get()


def _redraw(snapshots: Iterator[Snapshot]) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as screen:
        for snapshot in snapshots:
            screen.update(Text("\n".join(_lines(snapshot))), refresh=True)


def _lines(snapshot: Snapshot) -> list[str]:
    heading = f"{snapshot.t:.2f} s, {snapshot.compute_ms:.1f} ms. {describe(snapshot.health)}"
    heading += " The robot speaks." if snapshot.robot_speaking else ""
    people = [_person(person, person.id == snapshot.speaker) for person in snapshot.people]
    return ["".join(filter(str.isprintable, heading)), *(people or ["Nobody"])]


def _person(person: Person, is_speaker: bool) -> str:
    distance = f"{math.hypot(*person.position_m):5.2f} m" if person.position_m else "    ? m"
    roles = ["facing"] * bool(person.facing) + ["speaking"] * person.speaking + ["(speaker)"] * is_speaker
    return " ".join([f"Person {person.id:<3} {person.state:<9} {person.azimuth_deg:+6.1f} deg {distance}", *roles])
