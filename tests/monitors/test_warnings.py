"""The faults that the service raises itself, from damaged copies of good sound and pictures."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest
import soundfile

from bench import miswire
from edge_avloc.capture.recording import Recording
from edge_avloc.hearing.correlogram import Correlogram
from edge_avloc.monitors.alignment import judge
from edge_avloc.monitors.channels import ChannelMonitor
from edge_avloc.monitors.wiring import Faces, LayoutTally
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import Camera, Rig
from edge_avloc.vision.optics import Optics


def watched(samples, rate=16000):
    """The monitor at the end, and every code that it raised."""
    monitor, codes, size = ChannelMonitor([1, 2, 3, 4][: samples.shape[1]]), set(), round(0.12 * rate)
    for start in range(0, len(samples) - size, size):
        monitor.update(np.ascontiguousarray(samples[start : start + size].T, np.float32))
        codes |= set(monitor.faults)
    return monitor, codes


@pytest.fixture(scope="module")
def triangle(shared):
    return soundfile.read(shared / "data/microphones/triangle-clean-3source/audio.wav")[0]


def test_real_recordings_raise_nothing_at_any_gain(shared):
    paths = sorted(shared.glob("data/microphones/*/audio.wav"))
    assert paths
    for path, gain in itertools.product(paths, (1.0, 0.01)):
        samples, rate = soundfile.read(path)
        samples[:, 0] *= 0.3
        assert not watched(gain * samples, rate)[1], path


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (lambda x: 0.0, "silent_channel"),
        (lambda x: 0.3, "silent_channel"),
        (lambda x: np.random.default_rng(0).normal(0, 3e-4, len(x)), "silent_channel"),
        (lambda x: np.roll(x.mean(axis=1), 320), "processed_channel"),
        (lambda x: -x[:, 0], "inverted_channel"),
    ],
    ids=["zeros", "stuck", "hiss", "beamformed", "inverted"],
)
def test_a_bad_microphone_in_an_array_is_named_and_dropped(triangle, first, code):
    monitor, codes = watched(miswire.with_first(triangle, first(triangle)))
    assert codes == {code} and "channel 1" in monitor.faults[code]
    assert monitor.working == [1, 2]


@pytest.mark.parametrize("gain", [1.0, 0.6])
def test_a_copied_channel_is_found(triangle, gain):
    monitor, codes = watched(miswire.with_first(triangle, gain * triangle[:, 2]))
    assert codes == {"identical_channels"} and "channels 1 and 3" in monitor.faults["identical_channels"]


def test_a_microphone_that_returns_is_used_again(triangle):
    samples = triangle.copy()
    samples[32000:96000, 0] = 0
    monitor, codes = watched(samples)
    assert codes == {"silent_channel"} and not monitor.faults and monitor.working == [0, 1, 2]


def test_real_stereo_pictures_fit_their_own_calibration_and_no_other(shared):
    folder = shared / "data/chessboards/stereodepth"
    cameras = load_calibration(Rig(folder / "rig.toml", Camera("stereo_cam.yml"))).fitted_to((640, 480))
    stereo, tilted = Optics(cameras), Optics(miswire.turned(cameras, [1.0, 0, 0]))
    for number in ("00", "09", "13", "22", "29"):
        pictures = [cv2.imread(str(folder / f"{side}{number}.png"), 0) for side in ("left", "right")]
        assert judge(stereo, pictures) == "fits"
        assert judge(stereo, pictures[::-1]) == "swapped_cameras"
        assert judge(tilted, pictures) == "calibration_mismatch"
    assert judge(stereo, [np.full((480, 640), 90, np.uint8)] * 2) is None


def healths(folder, change, windows):
    source = Recording(folder)
    pipeline = Pipeline(source.rig)
    for window in itertools.islice(source, windows):
        window.frames = [change(frame) for frame in window.frames[-1:]]
        health = pipeline.step(window).health
        assert health.warnings == list(pipeline.internals().faults.values())
        yield health


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: replace(frame, pictures=tuple(frame.colour()[::-1])), "cameras are swapped"),
        (lambda frame: replace(frame, pictures=(frame.colour()[0],) * 2), "pictures are identical"),
        (lambda frame: replace(frame, skew_s=0.016), "ms apart"),
    ],
    ids=["swapped", "identical", "skewed"],
)
def test_a_camera_fault_is_in_health_until_it_is_mended(scene, change, words):
    states = list(healths(scene("meeting"), lambda frame: change(frame) if frame.t < 2.5 else frame, 80))
    assert states[19].camera == "degraded" and words in states[19].warnings[0]
    assert states[-1].camera == "ok"


def test_swapped_microphones_reach_health(scene, tmp_path):
    *_, last = healths(miswire.copy_of(scene("meeting"), tmp_path / "x", channels=[1, 0]), lambda frame: frame, 200)
    assert last.microphones == "degraded" and "channels are swapped" in last.warnings[0]


@pytest.mark.parametrize(
    ("lips_move", "fault"),
    [(lambda speech: speech, "swapped_microphones"), (lambda speech: False, None), (lambda speech: True, None)],
    ids=["with the voice", "never", "chewing"],
)
def test_a_voice_from_the_mirror_image_of_a_face_counts_only_if_the_lips_follow_it(lips_move, fault):
    array, rng = MicrophoneArray(np.array([[0, 0.1, 0], [0, -0.1, 0]]), False), np.random.default_rng(0)
    evidence, correlogram, lag = LayoutTally(array), Correlogram(array, 16000), 4
    sine = lag / 16000 * SOUND_MPS / 0.2
    face_m = 1.5 * np.array([[np.sqrt(1 - sine**2), sine, 0]])  # on the left; the voice is on the right
    for k in range(150):
        speech = k % 30 >= 15
        voice = rng.normal(0, 0.1, 1920) * (np.arange(1920) > 1100) * speech
        itds = correlogram(np.array([np.roll(voice, lag), voice]) + rng.normal(0, 1e-3, (2, 1920)))
        evidence.add(itds, speech, Faces(face_m, np.array([lips_move(speech)])))
    assert evidence.fault == fault
