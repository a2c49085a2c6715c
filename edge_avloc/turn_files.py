"""Who spoke when, as a file for other tools: RTTM, which diarisation tools read, or CSV."""

import re
from pathlib import Path

from edge_avloc.errors import InputError
from edge_avloc.events import Event, Turn, Turns, Utterance
from edge_avloc.messages import WINDOW_S, Snapshot

DECIDING_S = WINDOW_S  # speech has usually gone on for this long before the first window that says so
CSV_HEADER = "id,start_t,end_t,facing\n"


class TurnFile:
    def __init__(self, path: Path, recording: Path) -> None:
        if path.suffix.lower() not in (".rttm", ".csv"):
            raise InputError(f"Cannot write turns to {path}. Give a file name that ends in .rttm or .csv.")
        self._path, self._turns = path, _BareTurns()
        name = recording.resolve().name if recording.is_dir() else recording.stem
        self._name = re.sub(r"\s+", "_", name)  # RTTM's fields are parted by spaces
        self._utterances: list[Utterance] = []

    def add(self, snapshot: Snapshot) -> None:
        self._keep(self._turns.step(snapshot))

    def write(self) -> None:
        """All turns, in the order in which they began."""
        self._keep(self._turns.finish())
        turns = sorted(self._utterances, key=lambda turn: turn.start_t)
        is_csv = self._path.suffix.lower() == ".csv"
        lines = [CSV_HEADER, *map(_csv_line, turns)] if is_csv else map(self._rttm_line, turns)
        self._path.write_text("".join(lines), encoding="utf-8", errors="replace")

    def _keep(self, events: list[Event]) -> None:
        self._utterances += [event for event in events if isinstance(event, Utterance)]

    def _rttm_line(self, turn: Utterance) -> str:
        span = f"{turn.start_t:.3f} {turn.end_t - turn.start_t:.3f}"
        return f"SPEAKER {self._name} 1 {span} <NA> <NA> person_{turn.id} <NA> <NA>\n"


def _csv_line(turn: Utterance) -> str:
    return f"{turn.id},{turn.start_t:.3f},{turn.end_t:.3f},{'' if turn.facing is None else str(turn.facing).lower()}\n"


class _BareTurns(Turns):
    """Without the room at either end that a recogniser wants."""

    def _utterance(self, turn: Turn, end_t: float) -> Utterance:
        start_t = max(turn.start_t, turn.spoken[0][0] - WINDOW_S - DECIDING_S, 0.0)
        return Utterance(turn.id, start_t, min(end_t, turn.spoke_t), turn.facing(end_t))
