"""The ways in which microphones may differ from their rig, each as a layout that the sound can be tested against."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge_avloc.monitors.delays import DETOUR, longest_spacing_m
from edge_avloc.monitors.steered_response import Order, placed, rewirings
from edge_avloc.rig.acoustics import SOUND_MPS

Kind = Literal["none", "order", "axes", "turn", "slip"]
TURNS_DEG = range(-175, 181, 5)
HARMLESS_TURN_DEG = 10  # as large as the errors of a head's model and of a camera's field of view
SLIP_STEP_S = 1 / 16000
# Of two miswirings that fit about equally well, the commoner one is believed. Boards rotate their channels, which one
# talker's voice cannot tell from a mirror image. Axes are more often exchanged on the level than with the vertical.
AS_WRITTEN, SHIFTED, REORDERED, EXCHANGED, OTHERWISE, TILTED = 1.3, 1.25, 1.2, 1.15, 1.0, 0.9
ALIKE_M = 0.002
DIRECTIONS = (("forward", "back"), ("left", "right"), ("up", "down"))


@dataclass(frozen=True, eq=False)
class Miswiring:
    kind: Kind
    positions_m: np.ndarray  # (channels, 3): where each channel's microphone really is
    preference: float
    order: Order | None = None  # if the rig's own positions will do
    axes: str = ""  # where the rig's axes point, if that explains it
    turn_deg: float = 0.0
    lags_s: dict[int, float] = field(default_factory=dict)  # by column


def miswirings(positions_m: np.ndarray) -> list[Miswiring]:
    """The rig as it is written comes first."""
    own, *orders = [tuple(order) for order in rewirings(len(positions_m)).tolist()]
    exchanges = _axis_exchanges(positions_m)
    found = [Miswiring("none", positions_m, AS_WRITTEN, own)]
    for order in orders:
        axes = next((one.axes for one in exchanges if _is_alike(one.positions_m, positions_m[list(order)])), "")
        found.append(reordered(positions_m, order, axes))
    for exchange in exchanges:
        tells_sides = np.ptp(exchange.positions_m[:, 1]) > ALIKE_M  # as any that someone would build does
        if tells_sides and not any(_is_alike(exchange.positions_m, one.positions_m) for one in found):
            found.append(exchange)
    for turn_deg, layout_m in zip(TURNS_DEG, placed(positions_m, np.array(TURNS_DEG))):
        if abs(turn_deg) > HARMLESS_TURN_DEG:
            found.append(Miswiring("turn", layout_m, OTHERWISE, turn_deg=turn_deg))
        elif turn_deg:
            found.append(Miswiring("none", layout_m, AS_WRITTEN, own))
    return found + _slips(positions_m)


def reordered(positions_m: np.ndarray, order: Order, axes: str = "") -> Miswiring:
    is_shift = all(place == (order[0] + column) % len(order) for column, place in enumerate(order))
    return Miswiring("order", positions_m[list(order)], SHIFTED if is_shift else REORDERED, order, axes)


def _axis_exchanges(positions_m: np.ndarray) -> list[Miswiring]:
    """The rig read by other conventions, such as x to the right. The commoner ones are first: right-handed, z up."""
    turns = [
        np.eye(3)[list(axes)] * np.array(signs)[:, None]
        for axes in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
    extended, exchanges = np.flatnonzero(np.ptp(positions_m, axis=0) > ALIKE_M), []
    for turn in sorted(turns, key=lambda turn: (-turn[2, 2], -np.linalg.det(turn))):
        words = [f"{'xyz'[k]} points {_direction(turn[k])}" for k in extended if turn[k, k] != 1]
        preference = EXCHANGED if turn[2, 2] else TILTED
        exchanges.append(Miswiring("axes", positions_m @ turn, preference, axes=" and ".join(words)))
    return exchanges


def _direction(axis: np.ndarray) -> str:
    return DIRECTIONS[np.abs(axis).argmax()][int(axis.sum() < 0)]


def _slips(positions_m: np.ndarray) -> list[Miswiring]:
    """One channel early or late, up to the delay that `delays` finds without a camera."""
    aperture_m = longest_spacing_m(positions_m)
    longest = math.ceil(DETOUR * aperture_m / SOUND_MPS / SLIP_STEP_S)
    # Between a pair, a slip is heard as a turn, and so one sample may be as harmless.
    is_pair = len(positions_m) == 2
    shortest_s = is_pair * aperture_m / SOUND_MPS * math.sin(math.radians(HARMLESS_TURN_DEG + 3))
    lags_s = [k * SLIP_STEP_S for k in range(-longest, longest + 1) if abs(k) * SLIP_STEP_S > shortest_s]
    return [
        Miswiring("slip", positions_m, OTHERWISE, lags_s={column: lag_s})
        for column in range(len(positions_m))
        for lag_s in lags_s
        if lag_s > 0 or not is_pair
    ]


def _is_alike(first_m: np.ndarray, second_m: np.ndarray) -> bool:
    """Apart from their place on the head, which hardly changes what they hear."""
    return bool(np.ptp(first_m - second_m, axis=0).max() < ALIKE_M)
