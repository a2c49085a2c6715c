"""Windows from pushes: no sample lost or repeated, and the time right, whatever the blocks and their stamps."""

from pathlib import Path

import numpy as np
import pytest

from edge_avloc.messages import Control, NeckPose
from edge_avloc.rig.settings import Microphones, Rig
from edge_avloc.windows.cutter import Cutter
from edge_avloc.windows.window import samples_per_window

RIG = Rig(Path("rig.toml"), microphones=Microphones([(0, 0.1, 0), (0, -0.1, 0)], [2, 0], playback_channel=1))
CHANNEL_OFFSETS = np.float32([0, 0.25, 0.5])


def cut_counting_card(rate_hz, seconds, true_hz=None, lose=lambda t: False, tells=False, skip=lambda index: False):
    """Windows from a card whose samples are their own numbers, in blocks of any size that are stamped 0-15 ms late."""
    cutter, random, true_hz = Cutter(RIG, str), np.random.default_rng(0), true_hz or rate_hz
    taken, after_gap, windows = 0, False, []
    while taken / true_hz < seconds:
        count, t = random.integers(1, rate_hz // 20), taken / true_hz
        block = np.arange(taken, taken + count, dtype=np.float32)[:, None] + CHANNEL_OFFSETS
        taken += count
        if not lose(t):
            cutter.push_sound(block, t + 0.015 * random.random() ** 3, rate_hz, after_gap)
        after_gap = tells and lose(t)
        if not skip(t):
            cutter.skip_to(t - 0.06)
            while cutter.has_sound():
                windows.append(cutter.cut())
    return windows


def numbers(windows):
    sounds = [sound for window in windows if window.sound for sound in (*window.missed_sound, window.sound)]
    return np.concatenate([sound.samples[:, 1] for sound in sounds])


@pytest.mark.parametrize(("rate_hz", "ppm"), [(16000, 0), (8000, 500), (22050, -500), (11111, 80)])
def test_windows_follow_a_drifting_card_and_lose_no_sample(rate_hz, ppm):
    true_hz = rate_hz * (1 + ppm * 1e-6)
    windows = cut_counting_card(rate_hz, 120, true_hz)  # 500 ppm adds up to 60 ms
    assert {window.sound.samples.shape for window in windows} == {(samples_per_window(rate_hz), 2)}
    assert np.array_equal(numbers(windows), np.arange(len(windows) * samples_per_window(rate_hz)))
    assert np.allclose([w.sound.samples[-1, 1] / true_hz for w in windows], [w.end_t for w in windows], atol=0.002)
    assert not any(window.sound_fault or window.microphones_lost or window.overruns for window in windows)
    sound = windows[0].sound
    assert (*sound.samples[0], sound.playback[0]) == (0.5, 0, 0.25)


@pytest.mark.parametrize(("lost_s", "tells", "back_by_s"), [(0.05, True, 0.3), (0.12, False, 1.3), (0.35, False, 0.6)])
def test_lost_samples_show_for_a_while_and_the_clock_recovers(lost_s, tells, back_by_s):
    windows = cut_counting_card(16000, 8, lose=lambda t: 2 < t < 2 + lost_s, tells=tells)
    later = [window for window in windows if window.end_t > 2 + back_by_s and window.sound]
    assert np.allclose([w.sound.samples[-1, 1] / 16000 for w in later], [w.end_t for w in later], atol=0.016)
    assert "being lost" in later[0].sound_fault and not windows[10].sound_fault and not later[-1].sound_fault
    assert np.allclose(np.diff([window.end_t - 0.12 * window.overruns for window in windows]), 0.12, atol=0.0601)


@pytest.mark.parametrize(("true_hz", "phrase"), [(44100, "more slowly"), (96000, "faster")])
def test_a_wrong_rate_is_named(true_hz, phrase):
    assert phrase in cut_counting_card(48000, 4, true_hz)[-1].sound_fault


def test_an_outage_is_lost_and_then_forgotten():
    windows = cut_counting_card(16000, 6, lose=lambda t: 2 < t < 4)
    assert any(window.microphones_lost for window in windows) and not any(window.sound_fault for window in windows)
    assert windows[-1].sound and not windows[-1].microphones_lost


def test_a_late_reader_skips_windows_but_no_sample():
    windows = cut_counting_card(16000, 6, skip=lambda t: 1 < t < 3)
    assert 14 <= windows[-1].overruns == sum(len(window.missed_sound) for window in windows)
    assert (np.diff(numbers(windows)) == 1).all() and not any(window.sound_fault for window in windows)


def test_a_flood_of_poses_does_not_push_out_the_robots_speech():
    cutter = Cutter(RIG, str)
    cutter.push_control(Control(0.01, robot_speaking=True))
    for index in range(50_000):
        cutter.push_control(Control(0.02, NeckPose(index)))
    controls = cutter.cut().controls
    assert len(controls) < 25_000 and any(control.robot_speaking for control in controls)
