"""One pair's ITDs as a histogram, stacked by owner, under the mixture's Gaussians."""

import numpy as np

from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import Person
from edge_avloc.rig.settings import Microphones
from edge_avloc.viewer.drawing import FAINT, GRID, Panel, Tag, colour_of

BINS = 61
REACH = 1.15  # of the longest ITD that the array can have
SIDE_PX, TOP_PX, BOTTOM_PX = 18, 66, 54
TICKS_MS = (0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
TICK_PX = 52  # between labels, at least
LEAST_PEAK, PEAK_KEPT = 8.0, 0.97  # the scale jumps up and sinks slowly, so that silence looks quiet


class Histogram:
    def __init__(self, microphones: Microphones) -> None:
        self._microphones, self._peak = microphones, LEAST_PEAK

    def draw(self, panel: Panel, internals: Internals, people: list[Person], hearing: bool) -> None:
        panel.title("Time differences")
        if not (hearing and internals.pairs):
            panel.notice("Needs two working microphones" if hearing else "No sound")
            return
        # The pair that best tells left from right, turned so that a voice on the left appears on the left.
        positions_m, channels = self._microphones.positions_m, self._microphones.channels
        across_m = [positions_m[first][1] - positions_m[second][1] for first, second in internals.pairs]
        pair = int(np.argmax(np.abs(across_m)))
        sign = -1 if across_m[pair] > 0 else 1
        left, right = (channels[microphone] for microphone in internals.pairs[pair][::-sign])
        reach_s = REACH * internals.longest_itd_s
        _draw_axis(panel, reach_s, left, right)

        places = np.array([sign * itds_s[pair] / reach_s for itds_s in internals.itds_s])
        self._draw_bars(panel, places, np.array(internals.itd_reliabilities), internals.itd_owners)
        tags = []
        for cluster in sorted(internals.clusters, key=lambda cluster: cluster.itd_share):
            if cluster.id and any(person.id == cluster.id for person in people):
                mean, count = sign * cluster.itd_s[pair] / reach_s, cluster.itd_share * sum(internals.itd_reliabilities)
                tags.append(self._draw_cluster(panel, cluster.id, mean, cluster.itd_spread_s / reach_s, count))
        panel.tags(tags)

    def _draw_bars(self, panel: Panel, places: np.ndarray, weights: np.ndarray, owners: list[int | None]) -> None:
        edges = np.linspace(-1, 1, BINS + 1)
        layers = sorted(set(owners), key=lambda owner: (owner is None, owner))  # outliers on top
        counts = [np.histogram(places, edges, weights=weights * [o == layer for o in owners])[0] for layer in layers]
        tops = np.cumsum([np.zeros(BINS), *counts], axis=0)
        self._peak = max(LEAST_PEAK, PEAK_KEPT * self._peak, tops.max())
        for layer, lows, highs in zip(layers, tops / self._peak, tops[1:] / self._peak):
            for k in np.flatnonzero(highs > lows):
                corner, opposite = _pixels(panel, edges[k : k + 2], np.array([lows[k], highs[k]]))
                panel.box(
                    corner + np.array([1, -1]), np.maximum(opposite - (2, 0), (corner[0] + 1, 0)), colour_of(layer)
                )

    def _draw_cluster(self, panel: Panel, person_id: int, mean: float, spread: float, count: float) -> Tag:
        foot, head = _pixels(panel, np.full(2, mean), np.array([0, 1]))
        panel.line([foot, head], colour_of(person_id))
        if spread:
            deviations = np.linspace(-3.5, 3.5, 57)
            per_bin = count * 2 / BINS * np.exp(-0.5 * deviations**2) / (spread * np.sqrt(2 * np.pi))
            curve = _pixels(panel, mean + spread * deviations, np.minimum(per_bin / self._peak, 1))
            with panel.translucent(0.25):
                panel.polygon(curve, colour_of(person_id))
            panel.line(curve, colour_of(person_id))
        return Tag(person_id, str(person_id), head, 0.0)


def _draw_axis(panel: Panel, reach_s: float, left_channel: int, right_channel: int) -> None:
    least_ms = 1000 * reach_s * TICK_PX / (panel.width / 2 - SIDE_PX)
    step_ms = next(step for step in TICKS_MS if step >= least_ms)
    last = int(0.95 * 1000 * reach_s / step_ms)
    for tick_ms in step_ms * np.arange(-last, last + 1):
        foot, head = _pixels(panel, np.full(2, tick_ms / 1000 / reach_s), np.array([0, 1]))
        panel.line([foot, head], GRID)
        panel.text(f"{abs(tick_ms):g}", (foot[0], foot[1] + 15))
    panel.line(_pixels(panel, np.array([-1, 1]), np.zeros(2)), FAINT)
    panel.text(f"< channel {left_channel} first", (SIDE_PX, panel.height - 16), anchor=0)
    panel.text("ms", (panel.width / 2, panel.height - 16))
    panel.text(f"channel {right_channel} first >", (panel.width - SIDE_PX, panel.height - 16), anchor=1)


def _pixels(panel: Panel, places: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`places` run from -1 to 1, and `heights` from 0 to 1."""
    floor = panel.height - BOTTOM_PX
    return np.column_stack([panel.width / 2 + places * (panel.width / 2 - SIDE_PX), floor - heights * (floor - TOP_PX)])
