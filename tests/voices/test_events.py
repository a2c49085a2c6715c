"""Events from snapshots, and the queue in which they wait."""

import random
import re

import numpy as np
import pytest

from edge_avloc.event_queue import MAX_EVENTS, EventQueue
from edge_avloc.events import Arrival, Departure, SpeechStart, Turns, Utterance
from tests.voices.scripts import snapshots


def events_of(script):
    turns = Turns()
    return [event for snapshot in script for event in turns.step(snapshot)] + turns.finish()


def utterances_of(*rows):
    return [event for event in events_of(snapshots(*rows)) if isinstance(event, Utterance)]


def test_a_turn_has_room_for_its_first_syllable_and_outlasts_a_breath():
    events = events_of(snapshots("  ........#####...#####.....  "))
    assert [type(event) for event in events] == [Arrival, SpeechStart, Utterance, Departure]
    assert events[2] == Utterance(1, 0.84, 2.88, facing=True)


def test_a_new_voice_gets_more_room_since_it_is_found_later():
    assert utterances_of(" " * 10 + "#####")[0].start_t < utterances_of("." * 10 + "#####")[0].start_t - 0.3


def test_a_flicker_is_no_turn_and_a_pause_ends_one():
    assert utterances_of(".....#.......") == []
    assert len(utterances_of("....####....####....")) == 2


@pytest.mark.parametrize(("row", "facing"), [("a###uuuu", True), ("aaa#uuuu", False), ("uuuu", None)])
def test_facing_is_how_they_were_mostly_seen(row, facing):
    assert utterances_of(row)[0].facing is facing


def test_a_monologue_is_cut_in_its_longest_pause_and_nothing_is_lost():
    first, *others = utterances = utterances_of("#" * 180 + "." + "#" * 19 + "..." + "#" * 600)
    assert 24.0 < first.end_t < 24.36
    assert all(0 < each.end_t - each.start_t < 30 for each in utterances)
    assert [each.start_t for each in others] == [each.end_t for each in utterances[:-1]]


@pytest.mark.parametrize("seed", range(10))
def test_each_persons_events_keep_their_order_through_flickers_gaps_and_restarts(seed):
    chance = random.Random(seed)
    rows = ["".join(chance.choice(" ..##") * chance.choice([1, 1, 2, 5, 260]) for _ in range(40)) + " " for _ in "abc"]
    script = [each for run in "ab" for each in snapshots(*rows, run_id=run) if each.seq % 97 > 6 or not each.people]
    events = events_of(script)
    for person in (1, 2, 3):
        letters = "".join(type(event).__name__[0] for event in events if event.id == person)
        assert re.fullmatch("(A(SU)*D)+", letters)
    assert all(0 < event.end_t - event.start_t < 30 for event in events if isinstance(event, Utterance))


@pytest.mark.parametrize(("samples", "bound"), [(None, MAX_EVENTS), (np.zeros(20 * 16000, np.float32), 30)])
def test_a_queue_keeps_all_up_to_its_bound_and_then_says_that_it_dropped_the_oldest(samples, bound, caplog):
    for extra in (0, 3):
        queue = EventQueue()
        queue.extend([Utterance(n, 0, 1, None, samples) for n in range(bound + extra)])
        assert [queue.get().id for _ in range(len(queue))] == list(range(extra, bound + extra))
        assert ("dropped" in caplog.text) == bool(extra)
