"""One stream of poses, as a robot sends it: at any rate, rounded, late, and perhaps with gaps."""

import bisect
import math

import numpy as np

from edge_avloc.rig.geometry import wrap_degrees

Values = tuple[float, ...]  # the first is a yaw in degrees

MEMORY_S = 3.0
STREAM_GAP_S, STREAM_COUNT = 0.45, 5  # so many reports, none further apart, make a stream
RATE_SPAN_S = 0.08  # over less, rounding and jitter would pass for speed
COAST_S = 0.35  # how long a turn is taken to go on after the last word of it


class Timeline:
    """Interpolated between reports. Beyond the last, a stream coasts for a moment, and anything else is held."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.values: list[Values] = []
        self.has_streamed = False  # rather than spoken only now and then
        self._run = 0

    @property
    def last_t(self) -> float:
        return self.times[-1] if self.times else -math.inf

    def add(self, t: float, values: Values) -> None:
        """The yaw is unwrapped, so that it goes the short way round."""
        self._run = self._run + 1 if t - self.last_t < STREAM_GAP_S else 1
        self.has_streamed |= self._run >= STREAM_COUNT
        place = bisect.bisect(self.times, t)
        if self.values:
            before = self.values[max(place - 1, 0)][0]
            values = before + wrap_degrees(values[0] - before), *values[1:]
        self.times.insert(place, t)
        self.values.insert(place, values)

    def forget(self, now_t: float) -> None:
        if (old := bisect.bisect(self.times, now_t - MEMORY_S) - 1) > 0:
            del self.times[:old], self.values[:old]

    def is_streaming(self, t: float) -> bool:
        return self._run >= STREAM_COUNT and t - self.last_t < STREAM_GAP_S

    def at(self, t: float) -> Values:
        after = bisect.bisect(self.times, t)
        before = after - 1
        if after == len(self.times):
            after, before = before, bisect.bisect(self.times, self.last_t - RATE_SPAN_S) - 1
            if self._run < STREAM_COUNT or before < 0 or t > self.last_t + COAST_S:
                return self.values[-1]
        if before < 0 or self.values[before] == self.values[after]:
            return self.values[after]
        share = (t - self.times[before]) / (self.times[after] - self.times[before])
        return tuple([a + (b - a) * share for a, b in zip(self.values[before], self.values[after])])

    def unknown_s(self, t: float) -> float:
        """How far `t` is from the nearest report."""
        after = bisect.bisect(self.times, t)
        return min(abs(t - near_t) for near_t in self.times[max(after - 1, 0) : after + 1])

    def changes(self, start_t: np.ndarray, end_t: np.ndarray, axes: int) -> np.ndarray:
        """(axes, spans): by how much each of the first values changed in each span."""
        columns = np.array(self.values).T[:axes]
        return np.array([np.interp(end_t, self.times, v) - np.interp(start_t, self.times, v) for v in columns])
