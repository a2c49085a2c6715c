"""The pipeline's answers against the scene's truth."""

import math
import statistics

from edge_avloc.demo.scene import Scene, TruePerson
from edge_avloc.messages import Person, Snapshot

MATCH_M, MATCH_DEG = 0.5, 15.0
SETTLE_S = 0.5  # allowed for finding people at the start, and for following each new talker


class Score:
    """Each list has an item for every moment, or every person and moment, at which it could be judged."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.found: list[bool] = []
        self.ghosts = 0
        self.errors_m: list[float] = []
        self.speaker_right: list[bool] = []
        self.unseen_errors_deg: list[float] = []
        self.compute_ms: list[float] = []

    def add(self, snapshot: Snapshot) -> None:
        self.compute_ms.append(snapshot.compute_ms)
        if snapshot.t < SETTLE_S:
            return
        talkers = [
            turn.person for turn in self._scene.turns(snapshot.t, snapshot.t) if snapshot.t > turn.start_t + SETTLE_S
        ]
        unmatched = list(snapshot.people)
        for index, true in enumerate(self._scene.truth(snapshot.t)):
            match = min(unmatched, key=lambda person: _error(person, true), default=None)
            if match and _error(match, true) <= (MATCH_M if true.visible else MATCH_DEG):
                unmatched.remove(match)
                (self.errors_m if true.visible else self.unseen_errors_deg).append(_error(match, true))
            else:
                match = None
            if true.visible:
                self.found.append(bool(match))
            if index in talkers:
                self.speaker_right.append(match is not None and match.id == snapshot.speaker)
        self.ghosts += len(unmatched)

    def __str__(self) -> str:
        def median(values: list[float], scale: float, unit: str) -> str:
            return f"{statistics.median(values) * scale:.1f} {unit} (median)" if values else "never found"

        def share(outcomes: list[bool]) -> str:
            return f"{sum(outcomes)} of {len(outcomes)}"

        rows = {
            "People in view found": f"{share(self.found)} times, with {self.ghosts} false reports",
            "Position error": median(self.errors_m, 100, "cm"),
            "Speaker right": f"{share(self.speaker_right)} windows, from {SETTLE_S} s into each turn",
            "Unseen voice's error": median(self.unseen_errors_deg, 1, "degrees"),
            "Compute": median(self.compute_ms, 1, "ms a window"),
        }
        return "\n".join(["Against the scene's own truth:", *(f"  {name:22}{value}" for name, value in rows.items())])


def _error(person: Person, true: TruePerson) -> float:
    """Metres for someone in view, degrees for someone out of it."""
    if true.visible:
        return math.dist(person.position_m, true.position_m) if person.position_m else math.inf
    return abs(math.remainder(person.azimuth_deg - true.azimuth_deg, 360))
