"""The built-in scene is what its truth says, by measurements that owe nothing to the estimator."""

import json

import cv2
import numpy as np
import onnxruntime
import pytest

from edge_avloc.capture.recording import Recording
from edge_avloc.demo import Scene, windows, write_recording
from edge_avloc.demo.camera import StereoCamera
from edge_avloc.demo.microphones import Microphones
from edge_avloc.demo.scene import BASELINE_M, WALKER
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.runtime import models

SCENE = Scene(unseen_voice=True)
FOCAL_PX = SCENE.calibration.first.matrix[0, 0]


def grey_pair(camera, t):
    return np.hsplit(cv2.cvtColor(camera.picture(t), cv2.COLOR_BGR2GRAY), 2)


def in_left_picture(person):
    x, y, z = person.position_m
    return np.array([319.5 + FOCAL_PX * (BASELINE_M / 2 - y) / x, 239.5 - FOCAL_PX * z / x])


@pytest.mark.parametrize("detector", ["yunet", "viola-jones"])
def test_detectors_find_all_twelve_faces_where_they_are(request, detector):
    scene = Scene(people=12)
    left = grey_pair(StereoCamera(scene), 2.2)[0].copy()
    if detector == "yunet":
        request.getfixturevalue("shared")
        yunet = cv2.FaceDetectorYN.create(str(models.FACES.path), "", scene.size, 0.8)
        boxes = yunet.detect(cv2.cvtColor(left, cv2.COLOR_GRAY2BGR))[1]
    else:
        cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
        boxes = cascade.detectMultiScale(left, 1.1, 5)
    assert len(boxes) == 12
    for person in scene.truth(2.2):
        miss_px = np.linalg.norm(boxes[:, :2] + boxes[:, 2:4] / 2 - in_left_picture(person), axis=1).min()
        assert miss_px * person.position_m[0] / FOCAL_PX < 0.025


def test_disparity_is_true_to_a_fraction_of_a_pixel():
    camera = StereoCamera(SCENE)
    for t in np.arange(7.5, 10.5, 0.4):
        left, right = (picture.copy() for picture in grey_pair(camera, t))
        for person in SCENE.truth(t)[:3]:
            start, disparity = in_left_picture(person)[None], FOCAL_PX * BASELINE_M / person.position_m[0]
            guess = (start - (round(disparity), 0)).astype("f4")
            options = {"winSize": (15, 15), "maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
            end = cv2.calcOpticalFlowPyrLK(left, right, start.astype("f4"), guess, **options)[0]
            assert np.allclose(start - end, (disparity, 0), atol=0.12)


def test_only_the_talker_moves_their_lips():
    camera, times = StereoCamera(SCENE), np.arange(1.2, 3.2, 0.12)
    mouths = []
    for t in times:
        left = grey_pair(camera, t)[0].copy()
        centres = [in_left_picture(p) + np.array([0, 0.055 * FOCAL_PX / p.position_m[0]]) for p in SCENE.truth(t)[:3]]
        mouths.append([cv2.getRectSubPix(left, (7, 5), centre).mean() for centre in centres])
    talker, *others = np.std(mouths, axis=0)
    assert talker > 5 * max(others)


@pytest.mark.parametrize("rate_hz", [8000, 16000, 44100])
def test_each_voice_comes_from_its_talker(rate_hz):
    scene = Scene(unseen_voice=True, rate_hz=rate_hz)
    microphones = Microphones(scene)
    for turn in scene.turns(0, scene.seconds):
        spectra = np.fft.rfft(microphones.samples(round((turn.start_t + 0.2) * rate_hz), rate_hz // 2), axis=0)
        cross, delays_s = (spectra[:, 0] * spectra[:, 1].conj())[100:1500], np.arange(-5e-4, 5e-4, 4e-6)
        fit = np.cos(np.angle(cross) - 2 * np.pi * np.outer(delays_s, 2 * np.arange(100, 1500))).sum(axis=1)
        first_m, second_m = np.linalg.norm(
            scene.position_m(turn.person, turn.start_t + 0.45) - scene.microphones_m, axis=1
        )
        slack_s = 30e-6 if turn.person == WALKER else 12e-6  # the walker moves while we listen
        assert delays_s[fit.argmax()] == pytest.approx((second_m - first_m) / 343, abs=slack_s)


def test_silero_takes_the_voices_for_speech(shared):
    silero, state = onnxruntime.InferenceSession(models.SPEECH.path), np.zeros((2, 1, 128), "f4")
    sound = np.concatenate([window.sound.samples[:, 0] for window in windows(Scene(unseen_voice=True, size=(64, 48)))])
    heard = {}
    for end in range(576, len(sound), 512):
        chance, state = silero.run(None, {"input": sound[None, end - 576 : end], "state": state, "sr": np.array(16000)})
        talker = next((person.id for person in SCENE.truth(end / 16000) if person.speaking), None)
        heard.setdefault(talker, []).append(chance.item() > 0.5)
    assert not any(heard[None][:25])
    assert all(np.mean(heard[talker]) > 0.85 for talker in (1, 2, 3, 4))


@pytest.mark.parametrize("people", [0, 12])
def test_a_written_recording_replays(tmp_path, people):
    triangle = ((0.05, 0, 0), (-0.03, 0.05, 0), (-0.03, -0.05, 0))
    scene = Scene(people, seconds=1.44, size=(320, 180), rate_hz=48000, microphones_m=triangle)
    recording = Recording(write_recording(scene, tmp_path / "scene"))
    *_, last = replayed = list(recording)
    assert len(replayed) == 12 and not recording.warnings
    assert last.sound.samples.shape == (5760, 3) and (last.sound.samples.std() > 0.01) == bool(people)
    assert (
        np.abs(np.hstack(last.frames[-1].grey()) - np.hstack(grey_pair(StereoCamera(scene), 1.4)).astype(int)).mean()
        < 4
    )
    assert load_calibration(recording.rig).fitted_to(recording.picture_size).baseline_m == pytest.approx(BASELINE_M)
    truth = [json.loads(line) for line in (tmp_path / "scene/truth.jsonl").read_text().splitlines()]
    assert len(truth) == 36 and truth[-1]["t"] == 1.4
    assert [person["speaking"] for person in truth[-1]["people"]] == [index == 0 for index in range(people)]


def test_a_long_scene_has_no_jumps_and_gives_everyone_a_turn():
    scene = Scene(people=12, seconds=60)
    path_m = np.array([scene.position_m(2, t) for t in np.arange(0, 60, 0.1)])
    assert 0.03 < np.linalg.norm(np.diff(path_m, axis=0), axis=1).max() < 0.1
    assert {turn.person for turn in scene.turns(0, 60)} == set(range(12))
