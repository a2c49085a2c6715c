"""The resampler, the correlograms and the speech gates, on signals with known answers."""

import numpy as np
import pytest
from scipy import signal

from edge_avloc.demo.scene import voice
from edge_avloc.hearing import silero
from edge_avloc.hearing.ears import ONLY_COLUMN, Ears
from edge_avloc.hearing.resampler import DELAY_SAMPLES, RATE_HZ, SAMPLES, Resampler
from edge_avloc.hearing.speech import SpeechGate
from edge_avloc.rig.settings import Microphones
from edge_avloc.runtime import models
from edge_avloc.runtime.inference import open_session
from edge_avloc.windows.window import Sound, samples_per_window

PAIR = Microphones([(0, 0.1, 0), (0, -0.1, 0)])


def windows_of(samples, count):
    return [samples[..., start : start + count] for start in range(0, samples.shape[-1] - count + 1, count)]


def heard_in(samples, rate=RATE_HZ):
    ears = Ears(PAIR, None)
    return [
        ears.listen(Sound(each.T, rate), [], ears.wiring, False)
        for each in windows_of(samples, samples_per_window(rate))
    ]


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000, 192000])
def test_resampling_keeps_a_tone_with_a_fixed_delay_and_drops_the_offset(rate):
    def tone(t):
        return np.sin(2 * np.pi * 1234 * t)

    resample, count = Resampler(rate, 1), samples_per_window(rate)
    out = np.hstack(
        [resample(window.T, ONLY_COLUMN)[0] for window in windows_of(0.3 + tone(np.arange(rate)[None] / rate), count)]
    )
    assert np.abs(out - tone((np.arange(len(out)) - DELAY_SAMPLES) / RATE_HZ))[SAMPLES:].max() < 0.01


def test_resampling_does_not_fold_ultrasound_into_speech():
    resample, whistle = Resampler(48000, 1), np.sin(2 * np.pi * 13000 * np.arange(48000)[None] / 48000)
    assert np.abs([resample(window.T, ONLY_COLUMN) for window in windows_of(whistle, 5760)][1:]).max() < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_itds_are_exact_to_a_fraction_of_a_sample_at_any_gain_and_rate(seed):
    rng = np.random.default_rng(seed)
    itd_s, gain, rate = rng.uniform(-5e-4, 5e-4), 10 ** rng.uniform(-4, 0), [8000, 16000, 44100][seed % 3]
    spectrum = np.fft.rfft(dry := gain * signal.resample_poly(voice(0), rate, RATE_HZ))
    later = np.fft.irfft(spectrum * np.exp(-2j * np.pi * np.fft.rfftfreq(len(dry), 1 / rate) * itd_s), len(dry))
    errors_s = []
    for itds in (heard.itds for heard in heard_in(np.array([dry, later]), rate)):
        assert ((itds.reliability >= 0) & (itds.reliability <= 1)).all()
        turns = (itds.seconds[:, 0] - itd_s) / itds.period_s
        errors_s += list((turns - np.rint(turns)) * itds.period_s)
    assert len(errors_s) > 500 and np.median(np.abs(errors_s)) < 0.1 / RATE_HZ


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_silence_and_a_steady_hiss_from_one_side_give_next_to_no_itds(level):
    hiss = np.random.default_rng(0).normal(0, level, 40 * SAMPLES)
    assert sum(heard.itds.reliability.sum() for heard in heard_in(np.array([hiss, np.roll(hiss, 3)]))[3:]) < 10


def test_silero_gives_what_its_published_graph_does(shared):
    session, samples = open_session(models.SPEECH.path), np.float32(voice(0))
    inputs, theirs = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(RATE_HZ)}, []
    padded = np.pad(samples, (silero.CONTEXT, 0))
    for chunk in np.lib.stride_tricks.sliding_window_view(padded, silero.CONTEXT + silero.CHUNK)[:: silero.CHUNK]:
        probability, inputs["state"] = session.run(None, inputs | {"input": chunk[None]})
        theirs.append(probability.item())
    ours = np.hstack(list(map(silero.Silero(models.SPEECH.path), windows_of(samples, SAMPLES))))
    assert np.ptp(ours) > 0.5
    np.testing.assert_allclose(ours, theirs[: len(ours)], atol=1e-3)


@pytest.mark.parametrize(("windows", "is_robot"), [(1, False), (30, True)])
def test_a_quiet_phrase_is_heard_straight_after_a_bang_or_the_robots_voice(shared, windows, is_robot):
    gate, rng = SpeechGate(models.SPEECH.path), np.random.default_rng(0)
    noise, phrase = rng.normal(0, 1e-4, (10, SAMPLES)).astype("f"), np.float32(0.002 * voice(1) / voice(1).std())
    for window in noise:
        gate(window)
    for window in rng.normal(0, 0.3, (windows, SAMPLES)).astype("f"):
        gate(window, is_robot=is_robot)
    assert np.mean([gate(window + noise[0]).is_open for window in windows_of(phrase, SAMPLES)][3:12]) > 0.85


@pytest.mark.parametrize("gain", [1.0, 0.001])
@pytest.mark.parametrize("name", ["silero", "voicing"])
def test_the_gate_opens_for_speech_and_not_for_noise(name, gain, request):
    if name == "silero":
        request.getfixturevalue("shared")
    ears = Ears(Microphones([(0, 0, 0)]), models.SPEECH.path if name == "silero" else None)
    sound = np.concatenate([np.zeros(20 * SAMPLES), voice(1), np.zeros(20 * SAMPLES)])
    sound += np.random.default_rng(0).normal(0, 0.03 * voice(1).std(), len(sound))
    sounds = [Sound(window[:, None], RATE_HZ) for window in windows_of(gain * sound, SAMPLES)]
    is_open = [ears.listen(each, [], ears.wiring, False).speech.is_open for each in sounds]
    assert not any(is_open[2:20]) and np.mean(is_open[22:-22]) > 0.85 and not any(is_open[-12:])


def test_a_long_clatter_is_located_only_now_and_then_but_the_first_word_after_it_at_once(shared):
    ears, rng = Ears(PAIR, models.SPEECH.path), np.random.default_rng(0)
    clatter = rng.normal(0, 0.05, 50 * SAMPLES) * np.tile(np.exp(-np.arange(SAMPLES) / 200), 50)
    sound = np.concatenate([clatter, voice(1)])
    sound = np.array([sound, np.roll(sound, 3)]) + rng.normal(0, 1e-4, (2, len(sound)))
    heard = [ears.listen(Sound(each.T, RATE_HZ), [], ears.wiring, False) for each in windows_of(sound, SAMPLES)]
    assert np.mean([each.is_skipped for each in heard[20:50]]) == pytest.approx(2 / 3, abs=0.05)
    first_word = next(each for each in heard if each.speech.is_open)
    assert first_word in heard[50:53] and len(first_word.itds.band) > 20
