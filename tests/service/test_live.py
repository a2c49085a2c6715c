"""`run` and `record` under the virtual head, through real PyAudio and OpenCV. bench/ holds the time limits."""

import importlib.util
import json
import os
import resource
import shutil
import socket
import stat
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import zmq

from bench.live_head import Service, VirtualHead, free_endpoints, healthy
from edge_avloc import Client
from edge_avloc.capture.recording import Recording
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.tap import find_service, live_windows
from tests.support import ROOT, assert_refused, edge_avloc, need

COMPILING_S = 180
SENSES = ("camera", "microphones")
DEVICE_ERRORS = """
import pathlib, sys
from edge_avloc.capture.live import device_errors
from edge_avloc.rig.settings import load_rig
for error in device_errors(load_rig(pathlib.Path(sys.argv[1]))):
    print(error.fault, error)
"""


@pytest.fixture(scope="module")
def head(scene):
    need(all(map(shutil.which, ("pulseaudio", "parec", "cc"))), "pulseaudio, pulseaudio-utils and a C compiler")
    need(importlib.util.find_spec("pyaudio"), "PyAudio")
    with closing(VirtualHead(scene("meeting"))) as head:
        yield head


@pytest.fixture(scope="module")
def service(head, tmp_path_factory):
    with closing(Service(head.write_rig(tmp_path_factory.mktemp("service")), head.env)) as service:
        service.wait(healthy, COMPILING_S)
        yield service


@pytest.fixture
def rig(head, tmp_path):
    """One whose ports no service holds."""
    return head.write_rig(tmp_path)


def tracking(message):
    return healthy(message) and sum(person["state"] == "seen" for person in message["people"]) >= 2


def replay(folder):
    result = edge_avloc("replay", folder, "--jsonl", folder / "out.jsonl")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def positions(messages):
    return [person["position_m"] for message in messages for person in message["people"] if person["state"] == "seen"]


def test_the_service_finds_the_people_and_a_speaker_on_the_monotonic_clock(service):
    message = service.wait(lambda message: tracking(message) and message["speaker"])
    assert abs(message["t"] - time.monotonic()) < 2 and abs(message["t_unix"] - time.time()) < 2
    assert set(np.diff([message["seq"] for message in service.messages])) == {1}


def test_tapped_sound_and_pictures_are_the_scenes_at_their_time(head, service):
    scene = list(Recording(head.scene))
    sound = np.concatenate([window.sound.samples for window in scene])
    frames = [frame for window in scene for frame in window.frames]
    with live_windows(load_rig(service.rig_path), internals=True) as windows:
        tapped = next(t for t in windows if t.window.frames and t.window.sound and t.window.sound.samples.std() > 0.003)
    window = tapped.window
    assert tapped.snapshot.t == window.end_t and tapped.internals is not None
    frame = window.frames[-1]
    expected = frames[round((frame.t - head.start_t) * 25) % len(frames)]
    assert np.array_equal(frame.grey(), expected.grey())
    end, count = round((window.end_t - head.start_t) * 16000), len(window.sound.samples)
    lags = range(-960, 320)  # a sound server holds back up to one 40 ms block
    candidates = (sound.take(range(end + lag - count, end + lag), 0, mode="wrap") for lag in lags)
    assert any(np.allclose(candidate, window.sound.samples, atol=1e-4) for candidate in candidates)


def test_the_tap_is_private_and_refuses_another_rig(service, tmp_path):
    path = find_service(load_rig(service.rig_path).network)
    assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    (tmp_path / "rig.toml").write_text(service.rig_path.read_text().replace("[0, 1]", "[1, 0]"))
    assert_refused(edge_avloc("record", tmp_path / "out", "--rig", tmp_path / "rig.toml"), "[microphones]", "Restart")


def test_a_recording_of_the_service_replays_to_the_same_people(service, tmp_path):
    service.wait(tracking)
    first = len(service.messages)
    with Client(**service.network) as client, client.robot_speaking():
        service.wait(lambda message: message["robot_speaking"])
        result = edge_avloc("record", tmp_path / "out", "--rig", service.rig_path, "--seconds", 2)
    assert "from the service" in result.stderr
    replayed = replay(tmp_path / "out")
    assert replayed[0]["robot_speaking"]
    found, live = positions(replayed[-1:]), np.array(positions(service.messages[first:]))
    assert len(found) >= 2 and all(np.linalg.norm(live - position, axis=1).min() < 0.15 for position in found)


def test_control_messages_arrive_and_garbage_is_named(service):
    with zmq.Context() as context, context.socket(zmq.PUSH) as control:
        control.connect(service.network["control"])
        for data in (b"garbage", bytes(100_000), b'{"head": {"yaw_deg": 0.25}}'):
            control.send(data)
        message = service.wait(lambda message: message["head"] == {"yaw_deg": 0.25, "pitch_deg": 0})
    assert all(phrase in " ".join(message["health"]["warnings"]) for phrase in ("malformed", "over 4 kB"))


def test_a_second_service_on_the_same_port_is_refused(head, service):
    assert_refused(edge_avloc("run", "--rig", service.rig_path, env=head.env), "already in use", "`publish`")
    assert find_service(load_rig(service.rig_path).network)


def test_a_program_started_after_the_service_shares_its_microphones(head, service, rig, tmp_path):
    result = edge_avloc("record", tmp_path / "out", "--rig", rig, "--seconds", 1, env=head.env)
    assert "from the devices" in result.stderr
    recording = Recording(tmp_path / "out")
    assert not any(window.camera_lost or window.microphones_lost for window in list(recording)[-1:])
    assert not recording.warnings
    assert any(window.sound.samples.any() for window in Recording(tmp_path / "out"))
    assert service.wait(healthy)
    assert_refused(edge_avloc("record", tmp_path / "out", "--rig", rig, env=head.env), "overwrites nothing")


def test_a_recorder_shares_the_microphones_with_a_later_service_and_survives_a_kill(head, rig, tmp_path):
    (tmp_path / "later").mkdir()
    command = [sys.executable, "-m", "edge_avloc", "record", tmp_path / "out", "--rig", rig]
    with subprocess.Popen(command, env=head.env, stderr=subprocess.PIPE) as recorder:
        try:
            recorder.stderr.readline()
            with closing(Service(head.write_rig(tmp_path / "later"), head.env)) as service:
                service.wait(tracking, COMPILING_S)
                time.sleep(1)
        finally:
            recorder.kill()
    assert any(window.sound and window.sound.samples.any() for window in list(Recording(tmp_path / "out"))[-5:])
    assert positions(replay(tmp_path / "out")[-1:])


def test_what_was_recorded_before_the_disk_filled_replays(head, rig, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, 6_000_000))

    result = edge_avloc("record", tmp_path / "out", "--rig", rig, env=head.env, preexec_fn=limit_files)
    assert result.returncode == 1 and "Recording stopped" in result.stderr and "Traceback" not in result.stderr
    assert sum(len(window.frames) for window in Recording(tmp_path / "out")) > 10


@pytest.mark.parametrize(
    ("setting", "prelude", "expected"),
    [
        ("", "held = open('/dev/video90')", "busy Camera /dev/video90 is held by another program"),
        ("size = [1280, 480]", "", "unsuitable Camera /dev/video90 gives 1280x480, not 2560x480"),
    ],
)
def test_a_camera_that_is_busy_or_lacks_the_size_says_so(head, rig, setting, prelude, expected):
    rig.write_text(rig.read_text().replace("[camera]", f"[camera]\n{setting}"))
    result = subprocess.run([sys.executable, "-c", prelude + DEVICE_ERRORS, rig], env=head.env, stdout=-1, text=True)
    assert result.stdout.startswith(expected) and result.stdout.count("\n") == 1


def test_a_camera_that_is_slow_to_start_is_waited_for(head, rig):
    head.set("camera", "stall")
    command = [sys.executable, "-c", "import edge_avloc.capture.live; print(flush=True)" + DEVICE_ERRORS, rig]
    with subprocess.Popen(command, env=head.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as program:
        program.stdout.readline()
        time.sleep(3.5)
        head.set("camera", "ok")
        assert not program.stdout.read()
    assert program.returncode == 0


def test_microphones_that_give_only_zeros_are_reopened_without_a_flicker(head, service):
    def pactl(*words):
        return subprocess.check_output(["pactl", *words], env=head.env, text=True)

    def streams():
        return {line.split()[0] for line in pactl("list", "short", "source-outputs").splitlines()}

    service.wait(healthy)
    before = streams()
    pactl("set-source-mute", "@DEFAULT_SOURCE@", "1")
    try:
        muted = service.wait(lambda message: message["health"]["microphones"] == "degraded")
        later = service.wait(lambda message: message["t"] > muted["t"] + 2.5 and streams() - before)
    finally:
        pactl("set-source-mute", "@DEFAULT_SOURCE@", "0")
    meanwhile = [message for message in service.messages if muted["t"] <= message["t"] <= later["t"]]
    assert np.mean([message["health"]["microphones"] == "degraded" for message in meanwhile]) > 0.9
    service.wait(healthy)


@pytest.mark.parametrize("sense", SENSES)
@pytest.mark.parametrize(("fault", "cause"), [("stall", "delivers nothing"), ("unplug", "is not there")])
def test_a_fault_is_reported_while_the_other_sense_carries_on(head, service, sense, fault, cause):
    service.wait(tracking)
    logged, other = len(service.log), SENSES[sense == "camera"]
    head.set(sense, fault)
    try:
        message = service.wait(lambda message: cause in " ".join(message["health"]["warnings"]))
        assert message["health"][sense] == "lost"
        service.wait(lambda later: later["t"] > message["t"] + 1 and later["health"][other] == "ok")
    finally:
        head.set(sense, "ok")
    service.wait(tracking)
    assert cause in service.log[logged:] and "JACK" not in service.log.upper()


def test_a_service_without_devices_is_ready_feeds_the_watchdog_finds_them_and_stops(head, rig, tmp_path):
    for sense in SENSES:
        head.set(sense, "unplug")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "notify"))
        systemd.settimeout(COMPILING_S)
        with closing(Service(rig, head.env | {"NOTIFY_SOCKET": address})) as service:
            assert b"READY=1" in systemd.recv(4096)
            assert b"WATCHDOG=1" in (status := systemd.recv(4096)) and b"Camera lost, microphones lost" in status
            for sense in SENSES:
                head.set(sense, "ok")
            service.wait(tracking)
            head.set("camera", "stall")
            with head.frozen_sound_server():
                service.wait(lambda message: all(message["health"][sense] == "lost" for sense in SENSES))
                service.stop()
            head.set("camera", "ok")
    assert service.process.returncode == 0
    assert not find_service(load_rig(rig).network)


def test_recording_nothing_is_refused_and_leaves_no_folder(tmp_path):
    network = "\n".join(f'{key} = "{value}"' for key, value in free_endpoints().items())
    (tmp_path / "rig.toml").write_text(f'[camera]\ndevice = "video7"\ncalibration = "x"\n[network]\n{network}')
    assert_refused(edge_avloc("record", tmp_path / "out", "--rig", tmp_path / "rig.toml"), "video7 is not there")
    assert not (tmp_path / "out").exists()


def test_systemd_accepts_the_unit_and_rates_it_as_sandboxed(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd")
    unit = (ROOT / "systemd/edge-avloc.service").read_text()
    (path := tmp_path / "edge-avloc.service").write_text(
        unit.replace("/opt/edge-avloc/venv/bin/edge-avloc", "/bin/true")
    )
    verdict = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert verdict.returncode == 0 and "edge-avloc" not in verdict.stderr
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=35", path]
    assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0
    for script in ("install.sh", "uninstall.sh"):
        assert os.access(ROOT / "systemd" / script, os.X_OK)
        assert subprocess.run(["sh", "-n", ROOT / "systemd" / script]).returncode == 0
