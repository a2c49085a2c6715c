"""Mending the channels' order, and naming a turn, a slip and exchanged axes, from voices and faces."""

import numpy as np
import pytest

from bench.miswire import ring
from edge_avloc.monitors.steered_response import placed
from tests.monitors.room import PAIR_M, Head, Person, heard

TWO = [Person(24), Person(-14)]


@pytest.mark.parametrize(
    ("positions_m", "order"),
    [
        (PAIR_M, [1, 0]),
        (ring(4), [1, 2, 3, 0]),
        (ring(4), [1, 0, 2, 3]),
        (ring(6, 0.046), [2, 3, 4, 5, 0, 1]),
        (ring(6, 0.046), [4, 2, 0, 5, 1, 3]),
        (ring(8, 0.05), [1, 0, 3, 2, 5, 4, 7, 6]),
    ],
    ids=["pair", "4 rotated", "4 swapped", "6 rotated", "6 shuffled", "8 in exchanged pairs"],
)
def test_the_true_order_is_used_and_its_remedy_is_right(positions_m, order):
    head = Head(positions_m).play(heard(positions_m[order], TWO, 8), TWO)
    assert head.wirings[-1].places == tuple(order)
    assert list(head.monitor.faults) == ["swapped_microphones"]
    assert f"Write `channels = {np.argsort(order).tolist()}`" in head.monitor.faults["swapped_microphones"]


def test_a_board_that_rotates_its_channels_anew_is_followed():
    head, samples = Head(ring(4)), heard(ring(4), TWO, 5)
    for shift in (0, 1, 3, 0):
        head.play(np.roll(samples, -shift, axis=1), TWO)
        assert head.wirings[-1].places == tuple(np.roll(range(4), -shift)) and bool(head.monitor.faults) == bool(shift)
        for _ in range(10):
            head.monitor.compare(None, None, False)


def test_an_order_is_mended_around_a_dead_microphone():
    head = Head(ring(4)).play(heard(ring(4)[[1, 2, 3, 0]], TWO, 5) * [1, 0, 1, 1], TWO)
    assert (head.wirings[-1].columns, head.wirings[-1].places) == ((0, 2, 3), (1, 3, 0))


def test_one_talker_is_enough_in_the_end():
    alone = [Person(12)]
    assert Head(ring(4)).play(heard(ring(4)[[3, 0, 1, 2]], alone, 8), alone).wirings[-1].places == (3, 0, 1, 2)


@pytest.mark.parametrize("lips", ["still", "chew", "laugh"])
@pytest.mark.parametrize(("positions_m", "hidden_deg"), [(PAIR_M, -25), (ring(4), 115)], ids=["pair", "ring"])
def test_a_hidden_talker_exactly_where_another_order_puts_a_face_changes_nothing(positions_m, hidden_deg, lips):
    people = [Person(25, talks=False, lips=lips), Person(hidden_deg, lips=None)]
    head = Head(positions_m).play(heard(positions_m, people, 12), people)
    assert not head.ever_raised and len(set(head.wirings)) == 1


def test_a_fan_where_another_order_puts_the_talker_changes_nothing():
    alone = [Person(20)]
    assert not Head(ring(4)).play(heard(ring(4), alone, 10, fan_deg=-70), alone).ever_raised


def slipped(samples, column):
    samples[:, column] = np.roll(samples[:, column], 3)
    return samples


@pytest.mark.parametrize(
    ("written_m", "sound", "words"),
    [
        (PAIR_M[:, [1, 0, 2]] * [-1, 1, 1], lambda: heard(PAIR_M, TWO, 6), "the rig's x points right"),
        (ring(3, 0.05)[:, [1, 0, 2]] * [-1, 1, 1], lambda: heard(ring(3, 0.05), TWO, 6), "right and y points forward"),
        (ring(4), lambda: heard(placed(ring(4), 40.0), TWO, 6), "degrees further left"),
        (ring(4), lambda: slipped(heard(ring(4), TWO, 6), 2), "channel 2 has slipped: it lags the rest by about 0.19"),
        (PAIR_M, lambda: slipped(heard(PAIR_M, TWO, 6), 1), "channel 1 has slipped and lags by about 0.1"),
    ],
    ids=["a pair's axes", "a triangle's axes", "turned ring", "slip in a ring", "slip in a pair"],
)
def test_what_no_order_mends_is_named(written_m, sound, words):
    head = Head(written_m).play(sound(), TWO)
    [message] = head.monitor.faults.values()
    assert words in message and head.wirings[-1].places == head.wirings[-1].columns
