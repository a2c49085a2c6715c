"""Who spoke when, in the service's last seconds, and when nobody could know."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from edge_avloc.messages import WINDOW_S
from edge_avloc.service.history import MESSAGES_S, Moment

Spans = list[list[float]]  # each from so many seconds ago, until so many
JOIN_S = WINDOW_S / 2  # a smaller gap between two windows is the sound card's drift


class Row(Struct):
    listed: Spans
    speaking: Spans
    chosen: Spans  # as `speaker`


class Timeline(Struct):
    length_s: float
    unknown: Spans  # the service was not running, skipped windows, or had no sound
    robot: Spans  # speaking
    people: dict[int, Row]  # those who are listed now, and those who spoke


def timeline(moments: Sequence[Moment]) -> Timeline:
    now = moments[-1].snapshot
    heard: Spans = []
    robot: Spans = []
    rows: dict[int, Row] = {}
    for moment in moments:
        snapshot, age_s = moment.snapshot, now.t - moment.snapshot.t
        if age_s >= MESSAGES_S:
            continue
        marks = [(heard, moment.had_sound), (robot, snapshot.robot_speaking)]
        for person in snapshot.people:
            row = rows.setdefault(person.id, Row([], [], []))
            marks += [(row.listed, True), (row.speaking, person.speaking), (row.chosen, person.id == snapshot.speaker)]
        for spans, holds in marks:
            if holds:
                _extend(spans, age_s)
    listed = {person.id for person in now.people}
    people = {person_id: row for person_id, row in rows.items() if person_id in listed or row.speaking}
    return Timeline(MESSAGES_S, _gaps(heard), robot, people)


def _extend(spans: Spans, age_s: float) -> None:
    if spans and spans[-1][1] - age_s < WINDOW_S + JOIN_S:
        spans[-1][1] = age_s
    else:
        spans.append([min(age_s + WINDOW_S, MESSAGES_S), age_s])


def _gaps(spans: Iterable[list[float]]) -> Spans:
    edges = [MESSAGES_S, *(edge for span in spans for edge in span), 0.0]
    return [[start, end] for start, end in zip(edges[::2], edges[1::2]) if start - end > JOIN_S]
