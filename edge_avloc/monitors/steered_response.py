"""How well a window's sound fits a talker at some point, were the microphones wired or placed otherwise.

This is the steered response: each pair's cells are summed into one curve over the delay, and a layout's fit is the
mean of the curves at the delays that it predicts. A *layout* is (microphones, 3): where each channel's microphone is.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from edge_avloc.observations.heard import Itds
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray, all_itds, fill_itds
from edge_avloc.runtime.jit import kernel

STEP_S = 15e-6
MIN_CELLS = 8.0
ENOUGH_CELLS = 80  # for a clear curve; of many more, only every so many are summed
OWN_REACH = 1.3  # the way round a sphere, over its diameter
MAX_EXHAUSTIVE = 4  # microphones, for which `rewirings` gives every order
Order = tuple[int, ...]  # for each channel, which of the rig's positions its microphone is at


class SteeredResponse:
    """`reach` is the longest delay that a layout may predict, as a multiple of the array's own in free air."""

    def __init__(self, array: MicrophoneArray, reach: float = OWN_REACH) -> None:
        self.array = array
        self._own = round(array.aperture_m / SOUND_MPS / STEP_S)
        self._middle = round(reach * self._own) + 2
        self._spokes = np.array([(0, m) for m in range(len(array.positions_m))])  # fewer than the pairs, and imply them

    def curves(self, itds: Itds) -> np.ndarray | None:
        """(pairs, delays), 0 on average and 1 at the peaks. None if there is too little sound."""
        if itds.reliability.sum() < MIN_CELLS:
            return None
        curves = self.summed(itds, stride=max(len(itds.seconds) // ENOUGH_CELLS, 1))
        return curves / (curves.max(axis=1).mean() + 1e-9)

    def summed(self, itds: Itds, stride: int = 1) -> np.ndarray:
        """As `curves`, but the higher the more cells agree."""
        curves = np.zeros((len(self.array.pairs), 2 * self._middle + 1), np.float32)
        _sum_cells(itds.seconds, itds.period_s, itds.reliability, stride, self._own, curves)
        return curves

    def fits(
        self, curves: np.ndarray, points_m: np.ndarray, layouts_m: np.ndarray, lags_s: np.ndarray | None = None
    ) -> np.ndarray:
        """(points, layouts). `lags_s` is (layouts, microphones): how late each channel is recorded."""
        fits = np.zeros((len(points_m), len(layouts_m)))
        lags_s = np.zeros(layouts_m.shape[:2]) if lags_s is None else lags_s
        _read_curves(curves, points_m, layouts_m, lags_s, self.array.pairs, self._spokes, self.array.on_head, fits)
        return fits

    def likeliest_order(
        self, windows: Iterable[tuple[np.ndarray, np.ndarray]], layout_m: np.ndarray, columns: Sequence[int]
    ) -> Order:
        """Of every order of the channels, the one that best fits these windows: each one's curves and talker.

        `columns` are the channels that were heard, of all those in `layout_m`.
        """
        count, pairs = len(layout_m), np.array(columns)[self.array.pairs]
        ends = np.array(list(itertools.product(range(count), repeat=2)))
        table = np.zeros((len(pairs), len(ends)))  # each pair's fit, were it at any two of the positions
        for curves, talker_m in windows:
            [itds_s] = all_itds(talker_m[None], layout_m, ends, self.array.on_head)
            table += curves.take(self._middle + np.rint(itds_s / STEP_S).astype(int), axis=1, mode="clip")
        orders = _every_order(count)
        fits = sum(row[count * orders[:, i] + orders[:, j]] for row, (i, j) in zip(table, pairs))
        return tuple(orders[np.argmax(fits)].tolist())


def load_kernels() -> None:
    """Runs them once on made-up data, so that no window waits for them."""
    response = SteeredResponse(MicrophoneArray(np.eye(2, 3) / 10, on_head=False))
    if (curves := response.curves(Itds.zeros(2 * int(MIN_CELLS), 1))) is not None:
        response.fits(curves, np.ones((1, 3)), response.array.positions_m[None])


def rewirings(count: int) -> np.ndarray:
    """Orders of the channels: the unchanged one, its shifts, their mirrors, its swaps, and of a few all the rest."""
    own = tuple(range(count))
    shifts = [order[k:] + order[:k] for order in (own, own[::-1]) for k in own]
    swaps = [tuple({i: j, j: i}.get(m, m) for m in own) for i, j in itertools.combinations(own, 2)]
    rest = list(itertools.permutations(own)) if count <= MAX_EXHAUSTIVE else []
    return np.array(list(dict.fromkeys(shifts + swaps + rest)))


def _every_order(count: int) -> np.ndarray:
    """As `itertools.permutations`, which for eight would take a good part of a window."""
    orders = np.zeros((1, 0), np.int8)
    for m in range(count):
        orders = np.concatenate([np.insert(orders, k, m, axis=1) for k in range(m, -1, -1)])
    return orders


def placed(positions_m: np.ndarray, turn_deg: np.ndarray | float, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Layouts turned to the left about their centre, and scaled. `turn_deg` and `scale` broadcast to a stack."""
    centre_m = positions_m.mean(axis=-2, keepdims=True)
    x, y, z = np.moveaxis(positions_m - centre_m, -1, 0)
    turn, scale = np.radians(turn_deg)[..., None], np.asarray(scale)[..., None]
    axes = scale * (x * np.cos(turn) - y * np.sin(turn)), scale * (x * np.sin(turn) + y * np.cos(turn)), scale * z
    return centre_m + np.stack(np.broadcast_arrays(*axes), axis=-1)


@kernel
def _sum_cells(
    seconds: np.ndarray, period_s: np.ndarray, weights: np.ndarray, stride: int, own: int, curves: np.ndarray
) -> None:
    """Each cell adds a bump about 0.8 radians wide at its delay, and at every alias of it."""
    middle = curves.shape[1] // 2
    for p in range(len(curves)):
        curve = curves[p]
        for k in range(0, len(seconds), stride):
            first = np.float32((seconds[k, p] + middle * STEP_S) / period_s[k])
            step, weight = np.float32(STEP_S / period_s[k]), np.float32(weights[k])
            for d in range(len(curve)):
                turns = first - np.float32(d) * step
                turns -= np.rint(turns)
                bump = np.float32(1) - np.float32(4) * turns * turns
                for _ in range(3):
                    bump *= bump
                curve[d] += weight * bump
        total = 0.0
        for d in range(middle - own, middle + own + 1):
            total += curve[d]
        for d in range(len(curve)):
            curve[d] -= total / (2 * own + 1)


@kernel
def _read_curves(
    curves: np.ndarray,
    points: np.ndarray,
    layouts: np.ndarray,
    lags_s: np.ndarray,
    pairs: np.ndarray,
    spokes: np.ndarray,
    on_head: bool,
    fits: np.ndarray,
) -> None:
    arrivals_s, gradients, last = np.empty(len(spokes)), np.empty((len(spokes), 3)), curves.shape[1] - 1
    for n in range(len(points)):
        for h in range(len(layouts)):
            fill_itds(points[n], layouts[h], spokes[1:], on_head, arrivals_s[1:], gradients)
            arrivals_s[0] = 0.0
            for p in range(len(pairs)):
                i, j = pairs[p, 0], pairs[p, 1]
                itd_s = arrivals_s[j] + lags_s[h, j] - arrivals_s[i] - lags_s[h, i]
                place = min(max(last / 2 + itd_s / STEP_S, 0.0), last - 1e-6)
                d = int(place)
                fits[n, h] += (curves[p, d] + (place - d) * (curves[p, d + 1] - curves[p, d])) / len(pairs)
