"""Who speaks when the sound has no direction of its own."""

import shutil

import numpy as np
import pytest
import soundfile

from bench.material import exam_module
from bench.scoring import replay, tally
from edge_avloc.messages import Bearing, Control


@pytest.fixture(scope="module")
def one_microphone(scene, tmp_path_factory):
    """Five talkers, of whom two are out of view."""
    folder = shutil.copytree(scene("meeting"), tmp_path_factory.mktemp("one") / "meeting")
    samples, rate = soundfile.read(folder / "audio.wav")
    soundfile.write(folder / "audio.wav", samples[:, 0], rate)
    (folder / "rig.toml").write_text('[camera]\ncalibration = "stereo.yml"\n[microphones]\npositions_m = [[0, 0, 0]]\n')
    return folder


def test_lips_tell_a_talker_from_neighbours_who_laugh(film):
    folder = film("trio-2", "single-one")
    figures = tally(folder, replay(folder)).figures()
    assert figures["speaker_error_%"] < 10 and figures["spare_ids"] == 0


def test_without_bearings_only_people_in_view_are_listed(one_microphone):
    messages = replay(one_microphone)
    assert {person["id"] for message in messages for person in message["people"]} == {1, 2, 3}
    assert {person["id"] for message in messages for person in message["people"] if person["speaking"]} == {1, 2, 3}


def test_noisy_bearings_report_the_talkers_out_of_view(one_microphone):
    truth, rng = exam_module("score").read(one_microphone / "truth.jsonl"), np.random.default_rng(0)
    bearings = [
        Control(t, bearing=Bearing(person["azimuth_deg"] + rng.normal(0, 8)))
        for t in np.arange(0, 23.9, 0.1).tolist()
        for person in truth[round(25 * t)]["people"]
        if person["speaking"]
    ]

    def with_bearings(windows):
        for window in windows:
            window.controls += [each for each in bearings if window.end_t - 0.12 < each.t <= window.end_t]
            yield window

    figures = tally(one_microphone, replay(one_microphone, with_bearings)).figures()
    assert figures["speaker_error_%"] < 12 and figures["unseen_p50_deg"] < 6
    assert figures["spare_ids"] == 0 and figures["position_p50_cm"] < 2
