"""How far each sense has got on a program's own clock, and so which windows are complete."""

import math
from dataclasses import dataclass, replace

from edge_avloc.windows.cutter import BACKLOG_S, EPSILON_S
from edge_avloc.windows.pushes import PushError
from edge_avloc.windows.window import LOST_S, Sense

FIRST_PUSH_S = 1.5  # how long a sense is awaited at the start: its blocks may be a second long
SET_BACK_S = 1.0  # a push that goes back further than this is not just out of order
OTHER_CLOCK_S = 3600.0  # a sense that starts this much later than the other left off has a clock of its own
LEAP_S = 5.0  # between pushes. Once is a pause; each time, the unit is wrong
MAX_LEAPS = 3
MAX_STANDSTILL_S = 1.0  # of sound pushed with one and the same time
LATEST_T = 1e11  # Unix time in milliseconds or less is beyond this
NAMES: dict[Sense, str] = {"camera": "frame", "microphones": "sound"}


@dataclass(frozen=True)
class Push:
    t: float
    length_s: float  # of sound; 0 for a frame
    next_t: float  # when the next is expected to start
    patience_t: float  # if time gets this far with no further push, this one has stopped
    leaps: int  # how many pushes in a row came after a leap
    standstill_s: float
    is_stale: bool  # so far behind the rest that it is on another clock


class Progress:
    """Time is what the program says. A sense is awaited while it keeps pushing, even if it runs seconds behind."""

    def __init__(self, senses: list[Sense]) -> None:
        self._senses = senses
        self.last: dict[Sense, Push] = {}
        self.first_t = math.inf
        self.now_t = -math.inf  # the latest time at which a push starts, or that was told
        self.reached_t = -math.inf  # likewise, but with the ends of the pushes

    def tell(self, now_t: float) -> None:
        self.first_t, self.now_t = min(self.first_t, now_t), max(self.now_t, now_t)
        self.reached_t = max(self.reached_t, now_t)

    def note(self, sense: Sense, t: float, length_s: float = 0.0) -> None:
        """Raises PushError if `t` cannot be seconds on the clock of the earlier pushes."""
        last, is_stale = self.last.get(sense), t + length_s < self.now_t - BACKLOG_S
        if self.last and not last and (is_stale or t > self.reached_t + OTHER_CLOCK_S):
            raise PushError(
                f"The {NAMES[sense]}'s t is {t:.3f}, but the other sense has got to {self.reached_t:.3f}. Use one "
                "clock for both, and push them in step."
            )
        step_s = t - last.t if last else 0.0
        leaps = last.leaps + 1 if last and step_s - last.length_s > LEAP_S else 0
        if leaps >= MAX_LEAPS and last:
            self.last[sense] = replace(last, t=t)  # so that pushes at a proper pace are taken again
            raise PushError(f"The {NAMES[sense]}'s t rises by {step_s:g} from push to push. Give it in seconds.")
        standstill_s = last.standstill_s + last.length_s if last and not step_s else 0.0
        if standstill_s > MAX_STANDSTILL_S:
            raise PushError(f"The sound's t stays at {t:.3f}. Give each block the time of its first sample.")
        self.tell(t)
        self.reached_t = max(self.reached_t, t + length_s)
        next_t = t + (length_s or min(step_s, LOST_S))
        patience_t = max(self.now_t, t + length_s) + length_s + LOST_S
        self.last[sense] = Push(t, length_s, next_t, patience_t, leaps, standstill_s, is_stale)

    def goes_back(self, sense: Sense, t: float) -> bool:
        return sense in self.last and t < self.last[sense].t - SET_BACK_S

    def is_stale(self, sense: Sense) -> bool:
        """Whether it is pushing, but what is too old to use."""
        return sense in self.last and self.last[sense].is_stale and self._is_pushing(sense)

    def covers(self, end_t: float) -> bool:
        return any(end_t <= push.next_t + EPSILON_S for push in self.last.values())

    def is_complete(self, end_t: float, has_sound: bool) -> bool:
        """Whether nothing more is to come for the window that ends at `end_t`."""
        has_frames = "camera" in self.last and self.last["camera"].next_t > end_t + EPSILON_S
        delivered = {"camera": has_frames, "microphones": has_sound}
        awaited = (sense for sense in self._senses if self._is_pushing(sense) and not self.is_stale(sense))
        return end_t <= self.reached_t + EPSILON_S and all(delivered[sense] for sense in awaited)

    def _is_pushing(self, sense: Sense) -> bool:
        return self.now_t <= (self.last[sense].patience_t if sense in self.last else self.first_t + FIRST_PUSH_S)


def checked_time(t: float) -> float:
    try:
        if abs(t := float(t)) < LATEST_T:
            return t
    except (TypeError, ValueError):
        pass
    raise PushError(f"t is {t!r}. Give a finite number of seconds, such as time.monotonic() or time.time().")
