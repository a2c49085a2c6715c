"""Each person's own voice: from scripted decisions, where the truth is exact, and through the whole pipeline."""

import json
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from bench.voices import Take, quick_scores
from edge_avloc.errors import InputError
from edge_avloc.events import Arrival, Departure, SpeechStart, Utterance
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.voices import algebra
from edge_avloc.voices.folder import VoiceFolder
from edge_avloc.voices.log import EventLog
from edge_avloc.voices.spectra import RATE_HZ
from edge_avloc.voices.voices import Moment, Voices
from tests.voices.scripts import RING, arriving, as_pipeline, moments, part, purity_db, snapshots, speech

SECONDS = 6.0
FIRST, SECOND = speech(0, 1.2, 4.8, SECONDS), speech(1, 0.6, 5.4, SECONDS)
FIRST_LATE = "." * 13 + "#" * 27 + "." * 10  # by 0.36 s
SECOND_ROW = "." * 5 + "u" * 40 + "." * 5
HISS = np.random.default_rng(0).normal(0, 3e-4, (4, len(FIRST)))


def utterances(heard):
    voices = Voices()
    events = [event for moment in heard for event in voices.hear(moment)] + voices.finish()
    return sorted((event for event in events if isinstance(event, Utterance)), key=lambda each: each.id)


@pytest.mark.parametrize("turning_deg_s", [0, 40])
def test_two_who_talk_at_once_come_apart_from_their_first_syllable_while_the_head_turns(turning_deg_s):
    def azimuth_deg(id_, t):
        return 100.0 * id_ - turning_deg_s * t

    sound = HISS + arriving(FIRST, lambda t: azimuth_deg(1, t)) + arriving(SECOND, lambda t: azimuth_deg(2, t))
    first, second = utterances(moments(snapshots(FIRST_LATE, SECOND_ROW, azimuth_deg=azimuth_deg), sound))
    assert first.start_t <= 1.2 and purity_db(part(sound[0], first), part(FIRST, first)) < 1
    assert purity_db(first.samples, part(FIRST, first)) > 8 and purity_db(second.samples, part(SECOND, second)) > 8
    opening = slice(RATE_HZ // 2)
    assert purity_db(first.samples[opening], part(FIRST, first)[opening]) > 8


@pytest.mark.parametrize("other", ["fan", "robot"])
def test_what_is_nobody_is_taken_out(other):
    dry = SECOND if other == "robot" else np.random.default_rng(1).normal(0, 0.03, len(FIRST))
    sound = HISS + arriving(FIRST, lambda _: 60) + arriving(dry, lambda _: -50)
    script = snapshots(FIRST_LATE, robot=SECOND_ROW.replace("u", "#") * (other == "robot"))
    (first,) = utterances(moments(script, sound))
    assert purity_db(first.samples, part(FIRST, first)) > 8


def test_a_turn_outlasts_a_decision_that_drops_out_under_another_voice():
    sound = HISS + arriving(FIRST, lambda _: 60) + arriving(SECOND, lambda _: 120)
    flickering = FIRST_LATE[:20] + "." * 7 + FIRST_LATE[27:]
    first, _ = utterances(moments(snapshots(flickering, SECOND_ROW), sound))
    assert 4.7 < first.end_t < 5.2


def test_a_phantom_beside_a_talker_does_not_repeat_their_words_while_a_quiet_rival_is_kept():
    loud = HISS + arriving(SECOND, lambda _: 120)
    for sound, ids in ((loud, [2]), (loud + arriving(0.25 * FIRST, lambda _: 60), [1, 2])):
        assert [each.id for each in utterances(moments(snapshots(FIRST_LATE, SECOND_ROW), sound))] == ids


def test_with_one_microphone_a_monologue_is_simply_cut_at_its_pause():
    sound = np.random.default_rng(0).normal(0, 0.03, (1, 36 * RATE_HZ))
    sound[:, 22 * RATE_HZ : round(22.2 * RATE_HZ)] *= 0.1
    first, second = utterances(moments(snapshots("#" * 290 + "." * 10), sound, None))
    assert 22.0 < first.end_t == second.start_t < 22.2
    joined = np.concatenate([first.samples, second.samples])
    assert np.abs(joined - sound[0, : len(joined)]).max() < 1e-5 and len(joined) > 34.8 * RATE_HZ


def test_a_turn_that_the_recording_cuts_short_is_whole_to_its_last_sample():
    (utterance,) = utterances(moments(snapshots(FIRST_LATE[:30]), FIRST[None], None))
    assert utterance.end_t == 3.6 and np.abs(utterance.samples - part(FIRST, utterance)).max() < 1e-5


def test_skipped_windows_lose_no_sound():
    heard = moments(snapshots(FIRST_LATE), FIRST[None], None)
    for first, last in ((36, 43), (20, 30), (10, 15)):  # at the turn's end, middle and start
        skipped = np.hstack([moment.samples for moment in heard[first : last + 1]])
        heard[first : last + 1] = [Moment(heard[last].snapshot, skipped, None)]
    (utterance,) = utterances(heard)
    assert utterance.start_t <= 1.2 and utterance.end_t >= 4.8
    assert np.abs(utterance.samples - part(FIRST, utterance)).max() < 1e-5


def test_failing_microphones_and_a_clock_that_jumps_give_finite_sound_of_the_right_length():
    pair, loud = MicrophoneArray(RING.positions_m[:2], True), 30 * (HISS + arriving(FIRST, lambda _: 60))
    states = [(loud, RING), (0 * loud, RING), (loud[[0] * 4], RING), (loud[:2], pair), (loud[:1], None), (None, None)]
    chance, heard, offset_s = np.random.default_rng(0), [], 0.0
    rows = ["".join(" .##"[chance.integers(4)] * int(chance.integers(1, 12)) for _ in range(40)) for _ in range(3)]
    for snapshot in snapshots(*rows):
        if snapshot.seq % 7 == 0:
            sound, array = states[chance.integers(len(states))]
            offset_s += chance.choice([0, 0, 0, 0, 0.01, 0.5, 1e6, -100])
        samples = None if sound is None else sound[:, snapshot.seq % 50 * 1920 :][:, :1920]
        heard.append(Moment(replace(snapshot, t=snapshot.t + offset_s), samples, array))
    found = utterances(heard)
    assert len(found) > 10
    for each in found:
        assert len(each.samples) == round((each.end_t - each.start_t) * RATE_HZ) and np.abs(each.samples).max() <= 1


def test_nothing_is_kept_of_people_and_turns_that_are_over():
    voices, held = Voices(), []
    script = snapshots(*(" " * 8 * n + "#" * 10 for n in range(16)))
    tracemalloc.start()
    for snapshot in script:
        voices.hear(Moment(snapshot, HISS[:, :1920], RING))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[-30:]) < max(held[20:50]) + 300_000


def test_the_algebra_agrees_with_lapack():
    chance = np.random.default_rng(0)
    vectors = chance.normal(size=(9, 5, 3, 2)).astype(np.float32).view(np.complex64)[..., 0]
    weights, lower = chance.uniform(size=(9, 3)).astype(np.float32), np.zeros((5, 5, 3), np.complex64)
    algebra.add_scatter(vectors, weights, lower)
    matrices = np.einsum("nf,nif,njf->fij", weights, vectors, vectors.conj()) + 0.5 * np.eye(5)
    solved = np.linalg.solve(matrices, vectors.T).T
    factor = algebra.cholesky(lower, np.full(3, 0.5, np.float32))
    assert algebra.solve(factor, vectors) == pytest.approx(solved, abs=1e-4)
    distances = np.einsum("nif,nif->nf", vectors.conj(), solved).real
    assert algebra.energy(algebra.whiten(factor, vectors)) == pytest.approx(distances, abs=1e-4)


def test_voices_may_be_asked_for_in_the_middle_of_a_run():
    log = EventLog()
    for moment in moments(snapshots("#" * 40 + " "), FIRST[None], None):
        log.voices = moment.snapshot.seq >= 20
        log.add(moment.snapshot, as_pipeline(moment))
    events = log.take()
    assert [type(event) for event in events] == [Arrival, SpeechStart, Utterance, SpeechStart, Utterance, Departure]
    assert events[2].samples is None and events[2].end_t == events[4].start_t and events[4].samples.any()
    assert log.take() == []


def test_a_folder_replaces_an_earlier_replay_only_once_it_has_begun_and_leaves_other_files(tmp_path):
    def replay(row):
        with closing(VoiceFolder(tmp_path)) as folder:
            for moment in moments(snapshots(row), FIRST[None], None):
                folder.add(moment.snapshot, as_pipeline(moment))
        return [json.loads(line) for line in (tmp_path / "utterances.jsonl").read_text().splitlines()]

    (tmp_path / "mine.wav").write_text("mine")
    assert len(replay("####....####")) == len(replay("")) == 2
    (line,) = replay(FIRST_LATE)
    assert {path.name for path in tmp_path.iterdir()} == {"mine.wav", "utterances.jsonl", line["file"]}
    samples, rate_hz = soundfile.read(tmp_path / line.pop("file"))
    assert rate_hz == RATE_HZ and samples == pytest.approx(part(FIRST, Utterance(**line)), abs=1e-4)
    with pytest.raises(InputError, match="Choose another folder"):
        VoiceFolder(tmp_path / "mine.wav")


def test_a_party_is_far_clearer_than_on_one_microphone(rough):
    scores = quick_scores(Take.replayed(rough("party")))
    assert scores["voices"] > max(0.68, scores["delay and sum"] + 0.15), scores
