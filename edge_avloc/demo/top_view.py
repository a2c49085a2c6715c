"""A snapshot as the terminal shows it: the room from above, or one plain line."""

import math

import numpy as np
from rich.console import Group
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from edge_avloc.demo.scene import FOCAL_WIDTHS, SCRIPT, Scene
from edge_avloc.messages import Person, Snapshot

COLUMNS, ROWS = 43, 16
ROW_M, COLUMN_M = 0.22, 0.11  # a character is twice as high as wide
COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
VOICE_DRAWN_AT_M = 2.0  # a voice has a direction and no range


def top_view(scene: Scene, snapshot: Snapshot) -> Group:
    table = Table("id", "state", "range", "azimuth", box=None, pad_edge=False)
    for person in snapshot.people:
        style = _colour(person) + (" reverse" if person.speaking else "")
        table.add_row(str(person.id), person.state, _range(person), f"{person.azimuth_deg:+.0f}°", style=style)
    legend = Text(
        f"\n((n)) speaks\n  +   truth\n  •   the robot's gaze\n  .   edge of the view\n\n{_detectors(snapshot)}", "dim"
    )
    layout = Table.grid(padding=(0, 2))
    layout.add_row(
        Panel(_map(scene, snapshot), title=f"From above, {snapshot.t:4.1f} s", expand=False, padding=0),
        Group(table, legend),
    )
    words = [f'"{SCRIPT[turn.line][1]}"' for turn in scene.turns(snapshot.t, snapshot.t)]
    return Group(layout, Text(" ".join(words), "italic"))


def plain_line(snapshot: Snapshot) -> str:
    people = [
        f"{person.id} at {person.azimuth_deg:+.0f} deg, {_range(person)}{' SPEAKS' * person.speaking}"
        for person in snapshot.people
    ]
    return f"{snapshot.t:5.1f} s  {' | '.join(people) or 'nobody'}"


def _map(scene: Scene, snapshot: Snapshot) -> Text:
    cells = [[(" ", "")] * COLUMNS for _ in range(ROWS)]

    def put(x_m: float, y_m: float, label: str, style: str) -> None:
        row, first = ROWS - 1 - round(x_m / ROW_M), COLUMNS // 2 - round(y_m / COLUMN_M) - len(label) // 2
        for column, letter in enumerate(label, first):
            if 0 <= row < ROWS and 0 <= column < COLUMNS:
                cells[row][column] = letter, style

    def ray(azimuth_deg: float, length_m: float, mark: str, style: str) -> None:
        for range_m in np.arange(ROW_M, length_m, ROW_M):
            put(*_on_floor(azimuth_deg, range_m), mark, style)

    for side in (-1, 1):
        ray(side * math.degrees(math.atan(0.5 / FOCAL_WIDTHS)), 4.0, ".", "dim")
    for true in scene.truth(snapshot.t):
        put(*true.position_m[:2], "+", "dim")
    for person in sorted(snapshot.people, key=lambda person: person.id != snapshot.speaker):
        range_m = math.hypot(*person.position_m[:2]) if person.position_m else VOICE_DRAWN_AT_M
        if person.id == snapshot.speaker:
            ray(person.azimuth_deg, range_m, "•", _colour(person))
        label = f"{person.id}{'' if person.position_m else '?'}"
        put(
            *_on_floor(person.azimuth_deg, range_m),
            f"(({label}))" if person.speaking else label,
            f"bold {_colour(person)}",
        )
    put(0, 0, "[o o]", "bold")
    return Text("\n", no_wrap=True).join(Text.assemble(*row) for row in cells)


def _on_floor(azimuth_deg: float, range_m: float) -> tuple[float, float]:
    return range_m * math.cos(math.radians(azimuth_deg)), range_m * math.sin(math.radians(azimuth_deg))


def _colour(person: Person) -> str:
    return COLOURS[person.id % len(COLOURS)]


def _range(person: Person) -> str:
    return f"{math.hypot(*person.position_m):.2f} m" if person.position_m else "? m"


def _detectors(snapshot: Snapshot) -> str:
    return f"faces: {snapshot.health.face_detector}\nspeech: {snapshot.health.speech_detector}"
