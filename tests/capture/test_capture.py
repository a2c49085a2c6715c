"""The parts of live capture that need no virtual head: pairing, commands and device errors."""

import itertools
import os
import shlex
import signal
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from edge_avloc.capture import sound_cards
from edge_avloc.capture.camera import Shot
from edge_avloc.capture.cameras import pair_shots
from edge_avloc.capture.device import DeviceError
from edge_avloc.capture.live import LiveSource, device_errors
from edge_avloc.capture.sound_cards import SoundInput, choose_input
from edge_avloc.errors import InputError
from edge_avloc.rig.settings import Camera, Microphones, Rig

CHILD = """
import os, sys, time
fd, pixel_format, shade, delay_s, behaviour = int(sys.argv[1]), sys.argv[2], *map(float, sys.argv[3:5]), sys.argv[5]
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
if fd != 1:
    print("chatter that is no picture", flush=True)
with open(fd, "wb") as out:
    for count in range(10_000):
        time.sleep(0.1 - (time.monotonic() - delay_s) % 0.1)
        y, u, v = bytes([int(shade) + (count % 2 if behaviour == "moves" else 0)]), b"\\x80", b"\\xc0"  # reddish
        n = 128 * 64 // 4
        planes = {"GREY": b"", "I420": u * n + v * n, "NV12": (u + v) * n}
        out.write((y + u + y + v) * 2 * n if pixel_format == "YUYV" else y * 4 * n + planes[pixel_format])
        out.flush()
"""


@pytest.mark.parametrize("seed", range(10))
def test_each_left_shot_is_paired_with_the_nearest_right_one(seed):
    random = np.random.default_rng(seed)
    period_s = 1 / random.uniform(10, 60)
    offset_s = random.uniform(-0.5, 0.5) * period_s
    lefts = [Shot(k * period_s, (64, 64), "GREY", k) for k in range(20)]
    rights = [shot._replace(t=shot.t + offset_s) for shot in lefts if shot.data != 7]
    pairs = [(left.data, right.data) for left, right in pair_shots(lefts, rights, 14.5 * period_s, period_s)]
    assert pairs == [(k, k if k != 7 else 6 if offset_s > 0 else 8) for k in range(15)]
    assert len(list(pair_shots(lefts, rights[:5], 99, period_s))) == 5  # the rest wait for their partners


def command(shade, pixel_format="GREY", fd="{fd}", delay_s=0.0, behaviour="moves"):
    return shlex.join([sys.executable, "-c", CHILD, fd, pixel_format, str(shade), str(delay_s), behaviour])


def camera_rig(folder, commands, pixel_format="GREY"):
    size = (64, 64) if isinstance(commands, str) else (128, 64)
    return Rig(folder / "rig.toml", Camera("none.yml", command=commands, size=size, format=pixel_format, fps=10))


def frames_of(source):
    return (frame for window in itertools.islice(source, 200) for frame in window.frames)


def pids(folder):
    return [int(pid) for pid in (folder / "pids").read_text().split()]


@pytest.mark.parametrize(("pixel_format", "fd"), [("GREY", "1"), ("I420", "{fd}"), ("NV12", "{fd}"), ("YUYV", "{fd}")])
def test_a_command_gives_its_pictures_and_ends_with_the_source(tmp_path, pixel_format, fd):
    with closing(LiveSource(camera_rig(tmp_path, command(100, pixel_format, fd), pixel_format))) as source:
        frames = list(itertools.islice(frames_of(source), 3))
    for frame in frames:
        bgr = (100, 100, 100) if pixel_format == "GREY" else (98, 46, 200)  # by BT.601
        assert np.shape(frame.colour()) == (2, 64, 64, 3) and np.allclose(frame.colour(), bgr, atol=2)
        assert np.allclose(frame.grey(), 100 if pixel_format == "GREY" else 98, atol=1)
    assert len(frames) == 3
    with pytest.raises(ProcessLookupError):
        os.kill(pids(tmp_path)[0], 0)


def test_a_single_rpicam_vid_is_read_in_its_full_range(tmp_path):
    (tmp_path / "rpicam-vid").write_text('#!/bin/sh\nexec "$@"')
    (tmp_path / "rpicam-vid").chmod(0o755)
    settings = {"command": "./rpicam-vid " + command(10, "I420"), "size": (128, 64), "format": "I420", "fps": 10}
    with closing(LiveSource(Rig(tmp_path / "rig.toml", Camera(kind="single", fov_deg=70, **settings)))) as source:
        frame = next(frames_of(source))
    assert np.shape(frame.colour()) == (1, 64, 128, 3)
    assert np.allclose(frame.colour(), (10, 0, 100), atol=2) and np.allclose(frame.grey(), 10, atol=1)  # by JPEG's rule


def test_a_depth_camera_is_not_opened_but_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r'Localizer.*kind = "single"'):
        LiveSource(Rig(tmp_path / "rig.toml", Camera(kind="depth", fov_deg=70)))


def test_two_commands_out_of_step_say_so(tmp_path):
    with closing(LiveSource(camera_rig(tmp_path, [command(10), command(200, delay_s=0.035)]))) as source:
        frames = list(itertools.islice(frames_of(source), 11))
    assert {(left[0, 0] // 10, right[0, 0] // 10) for left, right in (frame.grey() for frame in frames)} == {(1, 20)}
    assert np.median([frame.skew_s for frame in frames]) == pytest.approx(0.035, abs=0.015)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, None], ids=["dies", "hangs", "freezes"])
def test_a_failing_command_is_started_again(tmp_path, fault):
    with closing(LiveSource(camera_rig(tmp_path, command(9, behaviour="moves" if fault else "still")))) as source:
        frames = frames_of(source)
        next(frames)
        if fault:
            os.kill(pids(tmp_path)[0], fault)
        assert any(len(pids(tmp_path)) == 2 for _ in frames)


def test_a_late_reader_skips_windows_and_counts_them(tmp_path):
    with closing(LiveSource(camera_rig(tmp_path, command(9)))) as source:
        windows = iter(source)
        first = next(windows)
        time.sleep(0.7)
        asked_t, second = time.monotonic(), next(windows)
    assert second.end_t > asked_t - 0.121 and second.overruns - first.overruns >= 4
    assert second.end_t - first.end_t == pytest.approx(0.12 * (1 + second.overruns - first.overruns), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "fault", "phrase"),
    [
        ({"device": "video7"}, "absent", "is not there"),
        ({"device": "plain-file"}, "unsuitable", "does not capture video"),
        ({"command": "no-such-program"}, "absent", "Install it"),
        ({"command": "./plain-file"}, "forbidden", "Permission denied"),
        ({"command": "sh -c 'echo no cameras available >&2'"}, "absent", "no cameras available"),
    ],
)
def test_a_camera_says_why_it_cannot_be_had(tmp_path, settings, fault, phrase):
    (tmp_path / "plain-file").write_text("text")
    [error] = device_errors(Rig(tmp_path / "rig.toml", Camera("none.yml", size=(64, 64), format="GREY", **settings)))
    assert (error.sense, error.fault) == ("camera", fault) and phrase in str(error)


INPUTS = [
    SoundInput(0, "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:1,0)", 6, 16000, False),
    SoundInput(1, "Webcam: USB Audio (hw:2,0)", 1, 48000, False),
    SoundInput(2, "sysdefault", 128, 48000, False),
    SoundInput(3, "default", 32, 44100, True),
]


def test_microphones_are_chosen_by_name_and_opened_in_their_own_mode():
    settings = Microphones([(0, 0.1, 0), (0, -0.1, 0)], channels=[1, 3])
    assert choose_input(INPUTS, "respeaker").mode(settings) == (16000, 6)
    assert choose_input(INPUTS, "default") == choose_input(INPUTS, None) == INPUTS[3]
    assert INPUTS[3].mode(settings) == (16000, 4)
    assert INPUTS[3].mode(Microphones([(0, 0, 0)], playback_channel=5)) == (16000, 6)
    assert choose_input(INPUTS, INPUTS[0].lasting_name) == INPUTS[0] and "hw:" not in INPUTS[0].lasting_name
    with pytest.raises(DeviceError, match=r"ReSpeaker.*Webcam.*more of the name"):
        choose_input(INPUTS, "USB Audio")
    with pytest.raises(DeviceError, match="1 of the 4 channels"):
        choose_input(INPUTS, "Webcam").mode(settings)


def test_an_unlisted_card_is_absent_busy_or_forbidden(tmp_path, monkeypatch):
    monkeypatch.setattr(sound_cards, "CARDS", tmp_path)
    monkeypatch.setattr(sound_cards, "NODES", tmp_path)
    assert sound_cards.why_unlisted("ReSpeaker").fault == "absent"
    (tmp_path / "card1/pcm0c/sub0").mkdir(parents=True)
    (tmp_path / "cards").write_text(" 1 [ArrayUAC10     ]: USB-Audio - ReSpeaker 4 Mic Array (UAC1.0)\n")
    (tmp_path / "card1/pcm0c/info").write_text("card: 1\nname: USB Audio\n")
    (tmp_path / "card1/pcm0c/sub0/status").write_text("state: RUNNING\nowner_pid   : 812\n")
    assert sound_cards.why_unlisted("ReSpeaker").fault == "forbidden"  # no node that we may open
    (tmp_path / "pcmC1D0c").touch()
    assert sound_cards.why_unlisted("ReSpeaker").fault == "busy"
    assert sound_cards.why_unlisted("Webcam").fault == "absent"
