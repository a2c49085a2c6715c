"""`doctor` on files, on damaged recordings and on the virtual head."""

import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from bench import miswire
from bench.doctor import diagnosis, printed
from bench.live_head import Service, healthy
from edge_avloc.commands import doctor
from edge_avloc.setup.checkup import Checkup
from edge_avloc.setup.file_checks import check_files
from edge_avloc.setup.findings import Findings
from tests.service import test_live
from tests.support import assert_refused, edge_avloc
from tests.viewer import heads

head = test_live.head  # the virtual head
PAIR = "[microphones]\npositions_m = [[0, 0.1, 0], [0, -0.1, 0]]\n"


def problems(*words, **options):
    result = edge_avloc("doctor", "--json", *words, **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1) and report["ok"] == (not report["problems"])
    return {problem["code"]: problem["message"] for problem in report["problems"]}


def test_a_good_recording_has_no_problem(scene):
    result = edge_avloc("doctor", scene("meeting"))
    assert result.returncode == 0, result.stdout
    for finding in ("pictures agree with the calibration", "Voices come from the faces", "No problem found"):
        assert finding in result.stdout


@pytest.mark.parametrize("fault", miswire.FAULTS)
def test_each_fault_is_found_and_nothing_else(scene, tmp_path, fault):
    change, code = miswire.FAULTS[fault]
    assert diagnosis(miswire.copy_of(scene("meeting"), tmp_path / "damaged", **change)) == [code]


@pytest.mark.parametrize(("order", "codes"), [([0, 1, 2, 3], []), ([1, 2, 3, 0], ["swapped_microphones"])])
def test_a_ring_with_rotated_channels(scene, tmp_path, order, codes):
    ring, meeting = miswire.ring(4), scene("meeting")
    folder = miswire.copy_of(meeting, tmp_path / "ring", sound=miswire.heard_by(meeting, ring[order]), positions_m=ring)
    assert diagnosis(folder) == codes


def test_a_respeakers_channel_0_is_told_by_its_name_or_its_recording(scene, tmp_path):
    (tmp_path / "rig.toml").write_text(PAIR + 'device = "ReSpeaker 4 Mic Array (UAC1.0)"')
    assert list(problems("--rig", tmp_path / "rig.toml", "--files-only")) == ["processed_channel"]
    raw = miswire.heard_by(scene("meeting"), miswire.ring(4))

    def six_channels(samples):
        heard = raw(samples)
        return np.column_stack([heard.mean(axis=1), heard, np.random.default_rng(0).normal(0, 6e-5, len(heard))])

    folder = miswire.copy_of(scene("meeting"), tmp_path / "six", sound=six_channels, positions_m=miswire.ring(4))
    assert "processed_channel" in diagnosis(folder)


def test_a_real_respeakers_channel_0_is_found_in_noise(shared, tmp_path):
    source = shared / "data/arrays/respeaker-usb-noisy"
    (tmp_path / "audio.flac").symlink_to(source / "audio.flac")
    (tmp_path / "rig.toml").write_text((source / "rig.toml").read_text().replace("channels =", "# "))
    assert diagnosis(source) == [] and diagnosis(tmp_path) == ["processed_channel"]


@pytest.mark.parametrize(
    "kind", ["single", "depth", "rotated", "webcam", "one microphone", "sound only", "camera only"]
)
def test_every_kind_of_head_is_checked(tmp_path, kind):
    (rig, windows), findings = heads.head(kind, tmp_path), Findings()
    check_files(rig, findings)
    checkup = Checkup(rig, findings)
    for window in windows:
        checkup.step(replace(window))
    checkup.conclude()
    assert set(findings.problems) <= {"missing_models", "too_slow"}
    camera = json.loads(findings.to_json())["camera"]
    assert bool(camera) == bool(rig.camera) == any("Someone was in view" in note for note in findings.notes)
    assert not camera or (camera["baseline_m"] is None) == (rig.camera.kind != "stereo")


def test_an_ordinary_video(shared, tmp_path):
    said = printed(doctor, shared / "data/films/vlog-2.mp4", None, False, False)
    assert "one lens" in said and "Lips or reported bearings" in said and "No problem found" in said
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    assert diagnosis(tmp_path / "broken.mp4") == ["bad_recording"]


def test_a_playback_channel_that_stays_silent_while_the_robot_speaks(rough, tmp_path):
    assert diagnosis(rough("barge_in")) == []
    muted = miswire.copy_of(rough("barge_in"), tmp_path / "muted", sound=lambda samples: samples * [1, 1, 1, 1, 0])
    assert diagnosis(muted) == ["silent_playback"]


def test_a_fault_of_the_poses_is_reported(scene, tmp_path):
    folder = miswire.copy_of(scene("glancing"), tmp_path / "reversed")
    events = (folder / "events.jsonl").read_text()
    (folder / "events.jsonl").write_text(events.replace('"yaw_deg": ', '"yaw_deg": -').replace("--", ""))
    assert diagnosis(folder) == ["pose_reversed"]


def test_files_only_gives_the_baseline(shared, tmp_path):
    calibration = shared / "data/chessboards/stereodepth/stereo_cam.yml"
    (tmp_path / "rig.toml").write_text(f'[camera]\ncalibration = "{calibration}"')
    report = json.loads(edge_avloc("doctor", "--rig", tmp_path / "rig.toml", "--files-only", "--json").stdout)
    assert report == {"ok": True, "camera": {"baseline_m": pytest.approx(0.0604, abs=1e-4)}, "problems": []}


@pytest.mark.parametrize(
    ("rig", "code", "cause"),
    [("[camra]", "bad_rig", "camra"), ('[camera]\ncalibration = "gone.yml"', "bad_calibration", "gone.yml")],
)
def test_a_bad_file_is_a_problem_with_its_cause(shared, tmp_path, rig, code, cause):
    (tmp_path / "rig.toml").write_text(rig)
    assert cause in problems("--rig", tmp_path / "rig.toml", "--files-only")[code]


def test_a_wrong_path_is_refused_and_still_gives_json(tmp_path):
    result = edge_avloc("doctor", "--rig", tmp_path / "nothing.toml", "--json")
    assert_refused(result, "nothing.toml")
    assert json.loads(result.stdout)["problems"][0]["code"] == "not_found"


def test_missing_models_and_a_missing_sound_file_are_both_reported(tmp_path):
    (tmp_path / "rig.toml").write_text(PAIR)
    found = problems(tmp_path, env=os.environ | {"EDGE_AVLOC_MODELS": str(tmp_path)})
    assert "silero" in found["missing_models"] and "audio.wav" in found["bad_recording"]


def test_a_board_that_is_too_slow(scene, tmp_path):
    short = miswire.copy_of(scene("meeting"), tmp_path / "short", sound=lambda samples: samples[:16000])
    (short / "rig.toml").write_text(PAIR)
    slowed = (
        "import time; from edge_avloc import pipeline; from edge_avloc.commands import cli; "
        "step = pipeline.Pipeline.step; "
        "pipeline.Pipeline.step = lambda *a: time.sleep(0.1) or step(*a); cli.main()"
    )
    result = subprocess.run([sys.executable, "-c", slowed, "doctor", short], capture_output=True, text=True)
    assert result.returncode == 1 and "too_slow" in result.stdout


def test_absent_devices(head, tmp_path):
    rig = head.write_rig(tmp_path)
    text = rig.read_text().replace(head.env["VIRTUAL_HEAD_CAMERA"], str(tmp_path / "video0"))
    rig.write_text(text.replace("[microphones]", '[microphones]\ndevice = "no such card"'))
    assert set(problems("--rig", rig, env=head.env)) == {"camera_absent", "microphones_absent"}


def test_the_running_service_is_checked_through_its_tap(head, tmp_path):
    rig = head.write_rig(tmp_path)
    rig.write_text(rig.read_text().replace("channels = [0, 1]", "channels = [1, 0]"))
    with closing(Service(rig, head.env)) as service:
        service.wait(healthy, 180)
        service.wait(lambda message: "swapped" in "".join(message["health"]["warnings"]), 90)
        assert set(problems("--rig", rig)) - {"too_slow"} == {"swapped_microphones"}
