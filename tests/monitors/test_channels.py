"""The faults that show in the sound alone."""

import io
import itertools

import av
import numpy as np
import pytest
import soundfile

from bench import miswire
from edge_avloc.observations.heard import Wiring
from edge_avloc.rig.settings import load_rig
from tests.monitors.room import PAIR_M, RATE_HZ, Head, Person, heard

RING_M = miswire.ring(6, 0.046)


def watched(positions_m, samples, channels=(), rate_hz=RATE_HZ):
    return Head(positions_m, channels, has_camera=False).play(samples, rate_hz=rate_hz)


def changes(head):
    return sum(before != after for before, after in itertools.pairwise(head.codes))


@pytest.fixture(scope="module")
def six():
    return heard(RING_M, [Person(30), Person(-100)], 5)


@pytest.fixture(scope="module")
def two():
    return heard(PAIR_M, [Person(0)], 5)


def test_real_recordings_raise_nothing_whatever_their_gains(shared):
    paths = [*shared.glob("data/microphones/*/audio.wav"), *shared.glob("data/arrays/*/audio.flac")]
    assert paths
    for path in paths:
        (samples, rate_hz), rig = soundfile.read(path), load_rig(path.with_name("rig.toml")).microphones
        samples = samples[:, rig.channels]
        for changed in (samples, 0.01 * miswire.with_first(samples, 0.3 * samples[:, 0])):
            assert not watched(rig.positions_m, changed, rate_hz=rate_hz).ever_raised, path


@pytest.mark.parametrize("name", ["near", "noisy"])
def test_a_real_respeakers_channel_0_is_dropped(shared, name):
    samples = soundfile.read(shared / f"data/arrays/respeaker-usb-{name}/audio.flac")[0]
    head = watched(miswire.ring(4), samples[:, :4])
    assert head.ever_raised == {"processed_channel"} and head.wirings[-1].columns == (1, 2, 3)


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (lambda x: 0.0, "silent_channel"),
        (lambda x: 0.3, "silent_channel"),
        (lambda x: np.nan, "silent_channel"),
        (lambda x: np.random.default_rng(0).normal(0, 3e-4, len(x)), "silent_channel"),
        (lambda x: miswire.hissing(x)[:, 0], "hissing_channel"),
        (lambda x: np.roll(x.mean(axis=1), 320), "processed_channel"),
        (lambda x: np.roll(x[:, 0], 3), "delayed_channel"),
        (lambda x: np.roll(x[:, 0], -20), "delayed_channel"),
        (lambda x: -x[:, 0], "inverted_channel"),
    ],
    ids=["zeros", "stuck", "no number", "open input", "hiss", "beamformed", "late", "early", "inverted"],
)
def test_a_bad_microphone_in_an_array_is_named_and_dropped(six, first, code):
    head = watched(RING_M, miswire.with_first(six, first(six)), channels=range(1, 7))
    assert list(head.monitor.faults) == [code] and "channel 1" in head.monitor.faults[code]
    assert head.wirings[-1].columns == (1, 2, 3, 4, 5)


def test_four_microphones_cannot_say_which_has_slipped():
    samples = heard(miswire.ring(4), [Person(30)], 4)
    head = watched(miswire.ring(4), miswire.with_first(samples, np.roll(samples[:, 0], 3)))
    assert head.ever_raised == {"impossible_delays"} and len(head.wirings[-1].columns) == 4


def test_a_microphone_that_returns_is_used_again(six):
    samples = six.copy()
    samples[32000:96000, 0] = 0
    head = watched(RING_M, samples)
    assert head.ever_raised == {"silent_channel"} and not head.monitor.faults and len(head.wirings[-1].columns) == 6


def through_aac(samples):
    with av.open(file := io.BytesIO(), "w", "adts") as container:
        stream = container.add_stream("aac", 48000, layout="stereo", bit_rate=64000)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T, np.float32), "fltp", "stereo")
        frame.rate = RATE_HZ
        container.mux(stream.encode(frame) + stream.encode(None))
    with av.open(io.BytesIO(file.getvalue())) as container:
        return np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)]).T, 48000


@pytest.mark.parametrize(
    "deliver",
    [
        lambda x: (x * [1, -0.6], RATE_HZ),
        lambda x: (x + np.random.default_rng(0).normal(0, 2e-5, x.shape), RATE_HZ),
        lambda x: (x * (np.arange(len(x)) // 24000 % 2 == 0)[:, None], RATE_HZ),
        through_aac,
    ],
    ids=["any gain", "dithered", "gated", "coded"],
)
def test_copies_become_one_microphone_and_stay_so(two, deliver):
    samples, rate_hz = deliver(two[:, [0, 0]])
    head = watched(PAIR_M, samples, rate_hz=rate_hz)
    assert head.wirings[25] == head.wirings[-1] == Wiring((0,), (0,)) and changes(head) == 1
    assert "lips decide" in head.monitor.faults["identical_channels"]


def test_a_talker_and_a_fan_straight_ahead_are_no_copies():
    assert not watched(PAIR_M, heard(PAIR_M, [Person(0)], 5, fan_deg=0)).ever_raised


def test_the_living_one_of_a_pair_serves_alone(two):
    head = watched(PAIR_M, two * [0, 1])
    assert head.wirings[-1] == Wiring((1,), (1,)) and changes(head) == 1
    assert "lips decide" in head.monitor.faults["silent_channel"]


def test_speech_is_detected_on_the_clear_one_of_a_pair(two):
    head = watched(PAIR_M, miswire.hissing(two))
    assert head.ever_raised == {"hissing_channel"} and head.wirings[-1] == Wiring((1, 0), (1, 0))


def test_a_lone_microphone_may_pause_but_is_missed_if_it_never_sounds(two):
    silence = np.zeros((8 * RATE_HZ, 1))
    assert not watched(PAIR_M[:1], np.vstack([two[:, :1], silence])).ever_raised
    head = watched(PAIR_M[:1], np.vstack([silence, two[:, :1]]))
    assert head.ever_raised == {"silent_channel"} and not head.monitor.faults
    assert set(head.wirings) == {Wiring((0,), (0,))}
