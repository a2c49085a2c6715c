"""Who spoke in the last minute."""

import math
from collections import defaultdict

from edge_avloc.messages import WINDOW_S, Recap, Snapshot

HISTORY_S = 60.0
KEPT_S = HISTORY_S + 1.0  # so that "a minute ago" still holds by the time it is asked
UNBROKEN_S = 1.0  # a few skipped windows are taken to be like the one after them


class SpeechLog:
    """It knows of one run, from `since_t` to `until_t`."""

    def __init__(self) -> None:
        self.since_t = self.until_t = -math.inf
        self.run_id: str | None = None
        self._speech: list[tuple[int, float, float]] = []  # id, start and end

    def add(self, snapshot: Snapshot) -> None:
        t, previous_t = round(snapshot.t, 6), self.until_t
        if snapshot.run_id != self.run_id or not 0 < t - previous_t <= UNBROKEN_S:
            self._speech = self._speech if snapshot.run_id == self.run_id else []  # or its ids mean other people
            self.since_t = previous_t = round(t - WINDOW_S, 6)
        self.run_id, self.since_t, self.until_t = snapshot.run_id, max(self.since_t, t - KEPT_S), t
        if snapshot.recap:
            self.since_t, self._speech = snapshot.recap.since_t, snapshot.recap.speech
            return
        starts_t = {person.id: previous_t for person in snapshot.people if person.speaking}
        ended = []
        for id_, start_t, end_t in self._speech:
            if end_t == previous_t and id_ in starts_t:
                starts_t[id_] = max(start_t, t - KEPT_S)
            elif end_t > t - KEPT_S:
                ended.append((id_, start_t, end_t))
        self._speech = ended + [(id_, start_t, t) for id_, start_t in starts_t.items()]

    def recap(self) -> Recap:
        return Recap(self.since_t, self._speech)

    def knows_most_of(self, start_t: float, end_t: float, is_current: bool) -> bool:
        """While the log is current it knows of the near future too: nobody has spoken there yet."""
        if is_current and self.since_t <= start_t <= self.until_t + HISTORY_S:
            return True
        return self.run_id is not None and self.since_t <= (start_t + end_t) / 2 <= self.until_t

    def shares(self, start_t: float, end_t: float) -> dict[int, float]:
        """Each id's share of the speech between two times, largest first."""
        spoken_s: dict[int, float] = defaultdict(float)
        for id_, from_t, to_t in self._speech:
            if (overlap_s := min(to_t, end_t) - max(from_t, start_t)) > 1e-5:
                spoken_s[id_] += overlap_s
        total_s = sum(spoken_s.values())
        return {id_: spoken_s[id_] / total_s for id_ in sorted(spoken_s, key=lambda id_: -spoken_s[id_])}
