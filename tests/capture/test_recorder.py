"""What the recorder writes is read back as the same windows."""

from contextlib import closing

import cv2
import numpy as np
import pytest

from edge_avloc.capture.recorder import Recorder
from edge_avloc.capture.recording import Recording
from edge_avloc.errors import InputError
from edge_avloc.messages import Control, NeckPose
from edge_avloc.rig.settings import Camera, Microphones, Rig
from edge_avloc.windows.window import Frame, Sound, Window, samples_per_window

START_T = 5000.0


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "stereo.yml").write_text("the calibration")
    camera = Camera("stereo.yml", command="secret", size=(64, 64), format="GREY")
    return Rig(tmp_path / "rig.toml", camera, Microphones([(0, 0.1, 0), (0, -0.1, 0)], [4, 2], "head"))


def live_window(index, rate_hz=16000, jpeg=True):
    random, end_t = np.random.default_rng(index), START_T + 0.12 * (index + 1)
    samples = random.integers(-(2**23), 2**23, (samples_per_window(rate_hz), 2)) / 2**23
    left, right = np.full((64, 64), 10 * index, np.uint8), random.integers(0, 256, (64, 64), np.uint8)
    pictures = (cv2.imencode(".jpg", np.hstack((left, right)))[1].ravel(),) if jpeg else (left, right)
    frames = [Frame(end_t - age_s, (64, 64), pictures) for age_s in (0.11, 0.05)]
    return Window(end_t, Sound(samples.astype(np.float32), rate_hz), frames, [Control(end_t - 0.03, NeckPose(index))])


def record(folder, rig, windows):
    with closing(Recorder(folder, rig)) as recorder:
        for window in windows:
            recorder.write(window)
    return Recording(folder)


@pytest.mark.parametrize(("rate_hz", "jpeg"), [(16000, True), (44100, False)])
def test_a_recording_replays_as_the_same_windows(tmp_path, rig, rate_hz, jpeg):
    windows = [live_window(index, rate_hz, jpeg) for index in range(10)]
    recording = record(tmp_path / "out", rig, windows)
    for live, replayed in zip(windows, recording, strict=True):
        assert np.array_equal(live.sound.samples, replayed.sound.samples)
        assert [c.head for c in live.controls] == [c.head for c in replayed.controls]
        assert replayed.controls[0].t == pytest.approx(live.controls[0].t - START_T)
        for before, after in zip(live.frames, replayed.frames, strict=True):
            assert after.t == pytest.approx(before.t - START_T)
            assert np.abs(np.subtract(before.grey(), after.grey(), dtype=int)).mean() <= (0 if jpeg else 2)
    assert recording.warnings == []
    assert (recording.rig.microphones.channels, recording.rig.microphones.mounting) == ([0, 1], "head")
    assert recording.rig.calibration_paths[0].read_text() == "the calibration" and not recording.rig.camera.command


def test_gaps_and_a_late_device_keep_everything_in_its_place(tmp_path, rig):
    windows = [live_window(index) for index in (0, 1, 2, 6, 7)]
    windows[0].sound = windows[1].sound = None
    replayed = list(record(tmp_path / "out", rig, windows))
    assert [index for index, window in enumerate(replayed) if window.sound.samples.any()] == [2, 6, 7]
    assert [index for index, window in enumerate(replayed) if window.frames] == [0, 1, 2, 6, 7]
    assert np.array_equal(replayed[6].sound.samples, windows[3].sound.samples)


def test_a_drifting_sound_card_leaves_no_gap(tmp_path, rig):
    sound = live_window(0).sound
    replayed = list(record(tmp_path / "out", rig, [Window(START_T + 0.121 * index, sound) for index in range(100)]))
    assert len(replayed) == 100 and all(np.array_equal(window.sound.samples, sound.samples) for window in replayed)


def test_the_sound_of_skipped_windows_is_kept(tmp_path, rig):
    windows = [live_window(index) for index in range(5)]
    windows[3].missed_sound = [windows[1].sound, windows[2].sound]
    replayed = record(tmp_path / "out", rig, [windows[0], *windows[3:]])
    assert all(np.array_equal(a.sound.samples, b.sound.samples) for a, b in zip(windows, replayed, strict=True))


@pytest.mark.parametrize("kind", ["single", "depth"])
def test_one_camera_one_microphone_and_the_playback_come_back(tmp_path, kind):
    camera = Camera(kind=kind, fov_deg=62, rotation_deg=90)
    rig = Rig(tmp_path / "none.toml", camera, Microphones([(0, 0, 0)], [3], playback_channel=5))
    windows = [live_window(index, jpeg=False) for index in range(4)]
    for index, window in enumerate(windows):
        window.sound = Sound(window.sound.samples[:, :1], 16000, window.sound.samples[:, 1])
        depth = np.full((32, 32), 1000 + index, np.uint16) if kind == "depth" else None
        window.frames = [Frame(window.end_t - 0.05, (64, 64), window.frames[0].pictures[:1], cameras=1, depth=depth)]
    recording = record(tmp_path / "out", rig, windows)
    assert recording.rig.camera == camera and recording.picture_size == (64, 64)
    for live, replayed in zip(windows, recording, strict=True):
        assert np.array_equal(live.sound.samples, replayed.sound.samples)
        assert np.array_equal(live.sound.playback, replayed.sound.playback)
        assert np.array_equal(live.frames[0].depth_mm(), replayed.frames[0].depth_mm())
        assert np.allclose(live.frames[0].grey(), replayed.frames[0].grey(), atol=1)
        assert not (replayed.camera_lost or replayed.microphones_lost or recording.warnings)


def test_a_sense_that_never_delivers_is_left_out(tmp_path, rig):
    recording = record(tmp_path / "out", rig, [Window(w.end_t, w.sound) for w in map(live_window, range(3))])
    assert recording.rig.camera is None and len(list(recording)) == 3


def test_the_folder_replays_after_every_window_and_is_never_overwritten(tmp_path, rig):
    with closing(Recorder(tmp_path / "out", rig)) as recorder:
        for index in range(3):
            recorder.write(live_window(index))
            assert [len(window.frames) for window in Recording(tmp_path / "out")] == [2] * (index + 1)
    with pytest.raises(InputError, match="overwrites nothing"):
        Recorder(tmp_path / "out", rig)
