"""`calibrate microphones` on recordings whose rig is wrong in a known way."""

import math

import numpy as np
import pytest

from bench import miswire
from edge_avloc.monitors.steered_response import placed
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.rewrite import with_microphones
from edge_avloc.rig.settings import load_rig
from tests.support import assert_refused, edge_avloc


def calibrated(folder, out):
    result = edge_avloc("calibrate", "microphones", folder, "--out", out)
    assert result.returncode == 0, result.stderr
    return load_rig(out), result.stdout


def test_a_swapped_turned_and_mismeasured_pair_is_restored(scene, tmp_path):
    positions_m = miswire.pair(scene("meeting"), turn_deg=15.0, scale=1.3)
    folder = miswire.copy_of(scene("meeting"), tmp_path / "wrong", sound=miswire.swapped, positions_m=positions_m)
    rig, said = calibrated(folder, tmp_path / "rig.toml")
    left, right = np.array(rig.microphones.positions_m)
    assert rig.microphones.channels == [1, 0] and "swapped" in said and "to the right" in said
    assert math.dist(left, right) == pytest.approx(0.175, rel=0.12)
    assert math.degrees(math.atan2(*(left - right)[:2])) == pytest.approx(0, abs=2.5)
    assert load_calibration(rig).baseline_m == load_calibration(load_rig(folder / "rig.toml")).baseline_m


@pytest.mark.parametrize(("order", "turn_deg"), [([1, 2, 3, 0], 25.0), ([4, 2, 0, 5, 1, 3], 0.0)])
def test_a_rings_order_and_turn_are_found(scene, tmp_path, order, turn_deg):
    ring, meeting = miswire.ring(len(order), 0.04), scene("meeting")
    true_m = placed(ring[order], turn_deg)
    folder = miswire.copy_of(meeting, tmp_path / "ring", sound=miswire.heard_by(meeting, true_m), positions_m=ring)
    microphones = calibrated(folder, tmp_path / "rig.toml")[0].microphones
    assert np.abs(microphones.positions_m - true_m[microphones.channels]).max() < 0.003


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (lambda x: np.random.default_rng(0).normal(0, 0.01, x.shape), "s of speech with a face in view"),
        (lambda x: x[:, :1] + np.random.default_rng(0).normal(0, 0.2 * x.std(), x.shape), ""),
    ],
    ids=["no speech", "every voice from one place"],
)
def test_a_recording_that_cannot_tell_writes_nothing(scene, tmp_path, sound, cause):
    folder = miswire.copy_of(scene("meeting"), tmp_path / "vague", sound=sound)
    assert_refused(edge_avloc("calibrate", "microphones", folder, "--out", tmp_path / "new.toml"), "cannot tell", cause)
    assert not (tmp_path / "new.toml").exists()


def test_a_rings_spacing_is_not_drawn_short_by_a_noisy_room_and_its_playback_channel_stays(rough, tmp_path):
    true_m = miswire.pair(rough("barge_in"))
    folder = miswire.copy_of(rough("barge_in"), tmp_path / "wide", positions_m=placed(true_m, 0.0, 1.3))
    microphones = calibrated(folder, tmp_path / "rig.toml")[0].microphones
    assert math.dist(*microphones.positions_m[:2]) == pytest.approx(math.dist(*true_m[:2]), rel=0.06)
    assert microphones.playback_channel == 4


def test_a_single_camera_serves(rough, tmp_path):
    folder = miswire.copy_of(rough("sweeping", "single-ring"), tmp_path / "rotated", sound=miswire.rotated)
    microphones = calibrated(folder, tmp_path / "rig.toml")[0].microphones
    assert microphones.channels == [1, 2, 3, 0]
    assert np.abs(microphones.positions_m - miswire.pair(folder)).max() < 0.003


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "rig.toml").write_text("mine")
    assert_refused(edge_avloc("calibrate", "microphones", tmp_path, "--out", tmp_path / "rig.toml"), "already exists")
    assert (tmp_path / "rig.toml").read_text() == "mine"


def test_the_written_rig_keeps_comments_and_still_finds_its_files(tmp_path):
    text = """\ufeff# My head
[camera]
device = "/dev/video0"
calibration = ["left.yaml", "right.yaml"]  # from ROS
[microphones]
positions_m = [
    [0, 0.1, 0],  # left ear
    [0, -0.1, 0],  # right ear
]
"""
    (tmp_path / "rig.toml").write_text(text, "utf-8", newline="\r\n")
    (tmp_path / "new").mkdir()
    old, positions_m = load_rig(tmp_path / "rig.toml"), [[0.0, 0.08, 0.0], [0.0, -0.08, 0.0]]
    written = with_microphones(old, [1, 0], positions_m, tmp_path / "new")
    (tmp_path / "new/rig.toml").write_text(written)
    new = load_rig(tmp_path / "new/rig.toml")
    assert all(comment in written for comment in ("# My head", "# from ROS", "# left ear", "# right ear"))
    assert [path.resolve() for path in new.calibration_paths] == [path.resolve() for path in old.calibration_paths]
    assert new.camera.device == "/dev/video0" and new.microphones.channels == [1, 0]
    assert np.array_equal(new.microphones.positions_m, positions_m)


def test_a_rig_that_is_right_is_left_as_it_is(scene, tmp_path):
    result = edge_avloc("calibrate", "microphones", scene("meeting"), "--out", tmp_path / "fitted.toml")
    assert result.returncode == 0, result.stderr
    fitted, true = (load_rig(rig).microphones for rig in (tmp_path / "fitted.toml", scene("meeting") / "rig.toml"))
    assert fitted.channels == true.channels and np.allclose(fitted.positions_m, true.positions_m, atol=0.003)
