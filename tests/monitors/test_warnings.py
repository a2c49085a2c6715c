"""The faults that the service raises itself, from damaged copies of good sound and pictures, in `health`."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from bench import miswire
from edge_avloc.capture.recording import Recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.alignment import judge
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import Camera, Rig
from edge_avloc.vision.optics import Optics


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


def test_swapped_microphones_are_mended_soon_and_health_says_so(scene, tmp_path):
    source = Recording(miswire.copy_of(scene("overlap"), tmp_path / "x", sound=miswire.swapped))
    pipeline = Pipeline(source.rig)
    *_, last = (pipeline.step(window) for window in itertools.islice(source, round(15 / WINDOW_S)))
    assert last.health.microphones == "degraded" and "Write `channels = [1, 0]`" in last.health.warnings[0]
    assert np.array_equal(pipeline.heard.array.positions_m, source.rig.microphones.positions_m[::-1])


@pytest.mark.parametrize("name", ["meeting", "noisy", "glancing"])
def test_a_good_scene_never_has_a_fault_of_the_microphones(scene, name):
    assert {health.microphones for health in healths(scene(name), lambda frame: frame, 200)} == {"ok"}
