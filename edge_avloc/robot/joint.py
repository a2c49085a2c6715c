"""The neck or the base: what it reports, and what the picture has taught about how it reports."""

import math

import numpy as np

from edge_avloc.robot.timeline import RATE_SPAN_S, Timeline, Values

DELAYS_S = np.arange(-0.06, 0.305, 0.01)  # a pose can be early, too, against a camera that is late
USUAL_DELAY_S = 0.08  # the spread about zero, before anything is learnt
KEPT = 0.99  # of the lessons so far, with each new one
PICTURE_NOISE_DEG = 0.3
ENOUGH_LESSONS, ENOUGH_DEG2, ALIKE = 5, 30.0, 0.85  # to judge a unit by: turns, their squares, and their correlation²
EXACT = 0.98  # likewise to judge the picture's scale by, which sparse reports of a sudden turn would falsify
UNITS = (1.0, -1.0, math.degrees(1), -math.degrees(1))  # what a reported angle may have to be multiplied by
SCALE_ERROR = 1.4  # the picture's own: from a field of view that was guessed, and from lenses ahead of the axis

ROUNDING_DEG = 0.25
TIMING_S = 0.008  # what no delay explains: the jitter of a message, and a sensor's own
UNFORESEEN_DEG_S = 15.0  # how fast a joint may have begun to turn since its last report


class Joint:
    """`axes` is how many of its first values are angles that the picture can check: yaw, and perhaps pitch."""

    def __init__(self, axes: int, rest: Values) -> None:
        self.reports, self._rest = Timeline(), rest
        self.delay_s, self._delay_doubt_s = 0.0, USUAL_DELAY_S
        self.units = [1.0] * axes
        self.picture_scale: float | None = None  # the turn in the picture, for each degree of true yaw
        self._lessons = np.zeros((axes, 1))
        self._sums = np.zeros((3, axes, len(DELAYS_S)))  # of seen², seen × reported and reported², at each delay

    def at(self, t: float) -> Values:
        """The best guess from the reports alone, in degrees and metres."""
        if not self.reports.times:
            return self._rest
        values = self.reports.at(t + self.delay_s)
        return *(unit * angle for unit, angle in zip(self.units, values)), *values[len(self.units) :]

    def has_passed(self, t: float) -> bool:
        """Whether the reports tell of `t` by now, however late they may be."""
        return self.reports.last_t >= t + self.delay_s + 2 * self._delay_doubt_s

    def rate_deg_s(self, t: float, span_s: float = RATE_SPAN_S) -> float:
        """The mean, from `span_s` before to as long after."""
        if len(self.reports.times) < 2:
            return 0.0
        return math.dist(*(self.at(t + dt)[: len(self.units)] for dt in (-span_s, span_s))) / (2 * span_s)

    def doubt_deg(self, t: float) -> float:
        """Of `at(t)`. A pose that is late by d while the joint turns at w is wrong by d·w."""
        if not self.reports.is_streaming(t):
            return 0.0
        unknown_s = self.reports.unknown_s(t + self.delay_s)
        timing_s = math.hypot(self._delay_doubt_s, TIMING_S, unknown_s)
        rate_deg_s = self.rate_deg_s(t, max(2 * timing_s, RATE_SPAN_S))
        return math.hypot(ROUNDING_DEG, timing_s * rate_deg_s, UNFORESEEN_DEG_S * unknown_s)

    def learn(self, start_t: float, end_t: float, seen_deg: np.ndarray) -> None:
        """Takes the turn that the picture showed between two moments, which the reports must have passed by now."""
        reported = self.reports.changes(start_t + DELAYS_S, end_t + DELAYS_S, len(self.units))
        seen = seen_deg[: len(self.units), None]
        # A picture that turns while this joint rests says nothing of the joint.
        moved = (np.abs(reported).max(axis=1, keepdims=True) > np.abs(seen) / 200) & (np.abs(seen) > PICTURE_NOISE_DEG)
        moved |= np.abs(reported).max(axis=1, keepdims=True) > 2 * PICTURE_NOISE_DEG
        if not moved.any():
            return
        kept = np.where(moved, KEPT, 1.0)
        self._lessons = kept * self._lessons + moved
        self._sums = kept * self._sums + moved * np.array([seen**2 + 0 * reported, seen * reported, reported**2])
        self._conclude()

    def _conclude(self) -> None:
        """The delay is that at which the reports, at whatever scale, leave least of the picture's turns unexplained."""
        seen2, cross, reported2 = self._sums
        misfits = (seen2 - cross**2 / (reported2 + 1e-12)).sum(axis=0)
        best = int(misfits.argmin())
        noise_deg2 = PICTURE_NOISE_DEG**2 + 2 * misfits[best] / self._lessons.sum()
        weights = np.exp(-0.5 * ((misfits - misfits[best]) / noise_deg2 + (DELAYS_S / USUAL_DELAY_S) ** 2))
        self.delay_s = float(np.average(DELAYS_S, weights=weights))
        self._delay_doubt_s = math.sqrt(np.average((DELAYS_S - self.delay_s) ** 2, weights=weights))
        self._delay_doubt_s = math.hypot(self._delay_doubt_s, USUAL_DELAY_S / (1 + self._lessons.sum()))
        for axis, (seen, both, reported) in enumerate(self._sums[:, :, best].T.tolist()):
            if self._lessons[axis] > ENOUGH_LESSONS and seen > ENOUGH_DEG2 and both**2 > ALIKE * seen * reported:
                self._judge_unit(axis, both / reported, both**2 > EXACT * seen * reported)

    def _judge_unit(self, axis: int, gain: float, is_exact: bool) -> None:
        for unit in UNITS:
            if 1 / SCALE_ERROR < gain / unit < SCALE_ERROR:
                self.units[axis] = unit
                self.picture_scale = gain / unit if is_exact and not axis else self.picture_scale
