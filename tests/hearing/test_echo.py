"""The robot's own loudspeaker: cancelling it, knowing when it sounds, and hearing someone who talks over it."""

import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from scipy import signal

from bench import scoring
from bench.live_head import free_endpoints
from edge_avloc import replay
from edge_avloc.demo.scene import voice
from edge_avloc.hearing.ears import Ears
from edge_avloc.hearing.resampler import DELAY_SAMPLES, RATE_HZ, SAMPLES
from edge_avloc.rig.settings import Microphones
from edge_avloc.runtime import models
from edge_avloc.service.publisher import Publisher
from edge_avloc.windows.window import Sound
from tests.support import ROOT, SHARED

PAIR = [(0, 0.03, 0), (0, -0.03, 0)]
COUNT = 100 * SAMPLES  # 12 s
SENT = np.resize(np.concatenate([voice(0), voice(2)]), COUNT)
SENT = (0.1 * SENT / SENT.std()).astype(np.float32)


def echo_of(sent, delay_s, seed=0, limit=100.0):
    """At two microphones: a loudspeaker that squashes its peaks at `limit`, a strong direct path and a room."""
    rng, taps = np.random.default_rng(seed), np.arange(3000)
    paths = rng.normal(size=(2, len(taps))) * (0.3 * np.exp(-taps / 6) + 0.002 * np.exp(-taps / 800))
    played = np.pad(limit * np.tanh(sent / limit), (round(delay_s * RATE_HZ), 0))
    return signal.fftconvolve(played[None], paths, axes=1)[:, :COUNT] + rng.normal(0, 1e-4, (2, COUNT))


def listened(sound, sent=SENT, skipped=(), rate_hz=RATE_HZ):
    """Each window's `Heard`, and all their samples, brought back into step with `sound`."""
    ears, heard, missed = Ears(Microphones(PAIR[: len(sound)]), models.SPEECH.path if SHARED.is_dir() else None), [], []
    channels = signal.resample_poly(np.vstack([sound, sent]), rate_hz, RATE_HZ, axis=1).T.astype(np.float32)
    for k, block in enumerate(np.split(channels, COUNT // SAMPLES)):
        missed.append(Sound(block[:, :-1], rate_hz, block[:, -1]))
        if k not in skipped:
            heard.append(ears.listen(missed[-1], missed[:-1], ears.wiring, False))
            missed = []
    return heard, np.roll(np.hstack([each.samples for each in heard]), -DELAY_SAMPLES, axis=1)


def below_db(quiet, loud, start_s, end_s=11.9):
    span = slice(round(start_s * RATE_HZ), round(end_s * RATE_HZ))
    return 10 * np.log10(loud[:, span].var() / quiet[:, span].var())


@pytest.mark.parametrize(("delay_s", "rate_hz"), [(0.0, 16000), (0.047, 48000), (0.2, 16000)])
def test_the_echo_is_cancelled_however_late_the_loudspeaker(delay_s, rate_hz):
    echo = echo_of(SENT, delay_s)
    assert below_db(listened(echo, rate_hz=rate_hz)[1], echo, 5) > 25


def test_a_loudspeaker_that_distorts_is_cancelled():
    echo = echo_of(SENT, 0.03, limit=0.4)
    assert below_db(listened(echo)[1], echo, 6) > 23


def test_the_echo_is_found_again_after_the_head_turns():
    echo = np.hstack([echo_of(SENT, 0.03, seed)[:, half] for seed, half in enumerate(np.split(np.arange(COUNT), 2))])
    assert below_db(listened(echo)[1], echo, 9) > 20


def test_skipped_windows_change_nothing():
    echo = echo_of(SENT, 0.08)
    np.testing.assert_array_equal(listened(echo, skipped={20, 41, 42, 43})[1], listened(echo)[1])


@pytest.mark.parametrize("microphones", [1, 2])
def test_a_talker_20_db_under_the_robot_comes_through_unharmed_and_alone_opens_the_gate(shared, microphones):
    echo, talker = echo_of(SENT, 0.04)[:microphones], np.zeros(COUNT)
    talker[8 * RATE_HZ :] = np.resize(0.1 * echo.std() * voice(1) / voice(1).std(), 4 * RATE_HZ)
    talker = np.array([talker, np.roll(talker, 2)])[:microphones]
    heard, samples = listened(echo + talker)
    assert below_db(samples - talker, talker, 8) > 6
    is_open = [each.speech.is_open for each in heard]
    assert np.mean(is_open[30:65]) < 0.15 and np.mean(is_open[70:]) > 0.7


def test_a_silent_playback_leaves_the_sound_alone_and_a_sounding_one_is_noticed():
    sent = SENT * (np.arange(COUNT) // SAMPLES // 25 == 2) + np.random.default_rng(0).normal(0, 3e-4, COUNT)
    sound = echo_of(sent, 0.02)
    heard, samples = listened(sound, sent)
    playing = [each.robot_playing for each in heard]
    assert not any(playing[:50]) and all(playing[52:75]) and not any(playing[80:])
    assert below_db(samples - sound, sound, 1, 5) > 25


def test_a_muted_loudspeaker_deafens_nobody():
    talker = np.resize(voice(1), (2, COUNT)) + np.random.default_rng(0).normal(0, 1e-4, (2, COUNT))
    heard, samples = listened(talker)
    assert np.mean([each.speech.is_open for each in heard[10:]]) > 0.7 and below_db(samples - talker, talker, 1) > 20


def test_people_are_heard_over_the_robot(rough):
    folder = rough("barge_in")
    figures = scoring.tally(folder, scoring.replay(folder)).figures()
    assert figures["speaker_error_%"] <= 15 and figures["phantom_%"] <= 5 and figures["reaction_p90_s"] <= 0.5


@pytest.mark.parametrize(("end_t", "answer"), [(8.9, "I have finished."), (10.2, "Go ahead, person")])
def test_the_example_stops_talking_only_when_interrupted(rough, tmp_path, end_t, answer):
    """The robot talks from 7 to 11 s, and someone joins in at 9."""
    snapshots, network, enough = (
        [s for s in replay(rough("barge_in")) if 7.2 < s.t < end_t],
        free_endpoints(),
        tmp_path / "x",
    )
    assert all(snapshot.robot_speaking for snapshot in snapshots)
    player = f"import os, time\nprint(flush=True)\nwhile not os.path.exists({str(enough)!r}): time.sleep(0.05)"
    command = [sys.executable, ROOT / "examples/stop_when_interrupted.py", "--publish", network["publish"]]
    command += ["--control", network["control"], sys.executable, "-c", player]
    with (
        closing(Publisher(network["publish"])) as publisher,
        subprocess.Popen(command, stdout=-1, text=True) as example,
    ):
        example.stdout.readline()
        for snapshot in 2 * snapshots:  # twice, in case the example was slow to connect
            publisher.send(snapshot)
            time.sleep(0.06)
        enough.touch()
        assert example.communicate(timeout=30)[0].startswith(answer)
