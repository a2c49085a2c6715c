"""Why `speaker` is who it is: what speaks for each person, and the verdict in a sentence."""

import math
import textwrap
from collections import defaultdict

import numpy as np
from msgspec import Struct

from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.viewer.drawing import FAINT, GRID, INK, MARGIN, Panel, colour_of

BUSY_LIPS = 0.7  # the log ratio that fills the bar: the mouth changes twice as much as the nose
STEADY_S = 0.4
TOP_PX = 102  # above the first row
ROW_PX = 32
ID_PX = 34  # the first column
WIDEST_COLUMN_PX = 160
LETTER_PX = 9  # on average


class Cues(Struct):
    """Each runs from 0 to 1, and is null where this rig or this moment cannot tell."""

    id: int
    speaks: float | None  # the probability
    sound: float | None  # their share of it
    lips: float | None
    facing: bool | None


class Reasons(Struct):
    verdict: str
    speech: float | None  # the probability that anyone in the room speaks
    cues: list[Cues]


def cues_of(rig: Rig, has_heard: bool) -> list[str]:
    """The fields of `Cues` that this head can fill. One without microphones may yet hear, through bearings."""
    microphones = len(rig.microphones.channels) if rig.microphones else 0
    hears = bool(microphones) or has_heard
    fills = {"speaks": hears, "sound": microphones > 1, "lips": microphones and rig.camera, "facing": rig.camera}
    return [name for name, is_filled in fills.items() if is_filled]


def reasons(snapshot: Snapshot, internals: Internals, had_sound: bool) -> Reasons:
    cells: dict[int | None, float] = defaultdict(float)
    for owner, reliability in zip(internals.itd_owners, internals.itd_reliabilities):
        cells[owner] += reliability
    all_cells = sum(internals.itd_reliabilities) or 1.0
    lips = {owner: min(max(ratio / BUSY_LIPS, 0.0), 1.0) for owner, ratio in internals.lips.items()}
    cues = [
        Cues(
            id=person.id,
            speaks=person.speaking_probability if had_sound else None,
            sound=cells[person.id] / all_cells if had_sound and internals.pairs else None,
            lips=lips.get(person.id),
            facing=person.facing,
        )
        for person in snapshot.people
    ]
    return Reasons(_verdict(snapshot, had_sound), internals.speech_probability, cues)


def steady(new: Reasons, old: Reasons, elapsed_s: float) -> None:
    """Averages the sound and the lips in `new` with the past: they come and go with each syllable."""
    kept, before = math.exp(-abs(elapsed_s) / STEADY_S), {cues.id: cues for cues in old.cues}

    def blend(now: float | None, then: float | None) -> float | None:
        return now if now is None or then is None else now + kept * (then - now)

    for cues in new.cues:
        if earlier := before.get(cues.id):
            cues.sound, cues.lips = blend(cues.sound, earlier.sound), blend(cues.lips, earlier.lips)


def _verdict(snapshot: Snapshot, had_sound: bool) -> str:
    speaker = next((person for person in snapshot.people if person.id == snapshot.speaker), None)
    others = ", ".join(str(person.id) for person in snapshot.people if person.speaking and person is not speaker)
    if speaker and speaker.speaking and others:
        return f"Person {speaker.id} had the floor, and keeps it. Also speaking: {others}."
    if speaker and speaker.speaking:
        return f"Only person {speaker.id} speaks."
    if speaker and others:
        return f"Person {speaker.id} has paused. Not yet sure enough to take over: {others}."
    if speaker:
        pause_s = snapshot.t - (speaker.last_spoke_t or snapshot.t)
        return f"Person {speaker.id} spoke {pause_s:.1f} s ago, and keeps the floor."
    if not had_sound:
        return "Without sound, there is no speaker."
    return "Only the robot speaks." if snapshot.robot_speaking else "Nobody speaks."


def draw_reasons(panel: Panel, why: Reasons, speaker: int | None, headings: list[str]) -> None:
    """A table with a row for each person. The page has the same as text."""
    panel.title("Who speaks, and why", "" if why.speech is None else f"speech {why.speech:.0%}")
    for row, line in enumerate(textwrap.wrap(why.verdict, panel.width // LETTER_PX)[:2]):
        panel.text(line, (MARGIN, 44 + 18 * row), INK, anchor=0)
    if not why.cues:
        return
    column_px = min((panel.width - 2 * MARGIN - ID_PX) / max(len(headings) - 0.4, 1), WIDEST_COLUMN_PX)
    lefts = MARGIN + ID_PX + column_px * np.arange(len(headings))
    for heading, left in zip(headings, lefts):
        panel.text(heading, (left, TOP_PX - 16), anchor=0)
    row_px = min(ROW_PX, (panel.height - TOP_PX) / len(why.cues))
    for row, cues in enumerate(why.cues):
        y, colour = TOP_PX + (row + 0.5) * row_px - 4, colour_of(cues.id)
        if cues.id == speaker:
            panel.box((MARGIN / 2, y - row_px / 2), (panel.width - MARGIN / 2, y + row_px / 2), GRID)
        panel.pill(str(cues.id), np.array([MARGIN + 11, y]), colour)
        for heading, left in zip(headings, lefts):
            value = getattr(cues, heading)
            panel.text(_in_words(value), (left, y - 2), INK if value else FAINT, anchor=0)
            if isinstance(value, float) and value:
                panel.box((left, y + 7), (left + value * (column_px - 12), y + 9), colour)


def _in_words(value: float | bool | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.0%}"
