"""`edge-avloc replay`, as a user runs it, on the demo's scene and on damaged copies of it."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys

import cv2
import jsonschema
import msgspec
import numpy as np
import pytest
import soundfile
import tomlkit

from edge_avloc import Client, replay
from edge_avloc.demo import Scene, write_recording
from edge_avloc.messages import snapshot_schema
from tests.support import ROOT, assert_refused, edge_avloc


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay") / "recording"
    write_recording(Scene(seconds=4.8), folder)
    return folder


@pytest.fixture
def recording(original, tmp_path):
    return shutil.copytree(original, tmp_path / "recording")


def replayed(folder, *words):
    """The messages, without what may differ between runs, and what was printed."""
    result = edge_avloc("replay", folder, "--jsonl", folder.parent / "out.jsonl", *words)
    assert result.returncode == 0, result.stderr
    lines = (folder.parent / "out.jsonl").read_text().splitlines()
    return [json.loads(line) | {"compute_ms": 0, "run_id": ""} for line in lines], result


@pytest.fixture(scope="module")
def messages(original):
    return replayed(original)[0]


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def test_every_window_gives_a_message_that_fits_the_published_schema(messages):
    schema = (ROOT / "docs/snapshot.schema.json").read_bytes()
    assert json.loads(schema) == json.loads(snapshot_schema()), "run `make docs/snapshot.schema.json`"
    for message in messages:
        jsonschema.validate(message, json.loads(schema))
        assert message["speaker"] in [None, *(person["id"] for person in message["people"])]
        assert (message["speaker"] is None) == (message["look_at"] is None)
    assert [message["seq"] for message in messages] == list(range(40))
    assert [message["t"] for message in messages] == pytest.approx(0.12 * np.arange(1, 41))
    assert len(messages[-1]["people"]) == 3 and any(message["speaker"] for message in messages)


def test_a_recording_cut_short_gives_the_same_messages_up_to_the_cut(recording, messages):
    cut(recording / "audio.wav", 0.6)
    cut(recording / "video.avi", 0.6)
    early, result = replayed(recording)
    assert 22 < len(early) < 26 and early[:22] == messages[:22]
    assert "audio.wav is cut short" in result.stderr and "video.avi is cut short" in result.stderr


def test_the_other_sense_carries_on_when_one_file_ends(recording):
    cut(recording / "video.avi", 0.3)
    last = replayed(recording)[0][-1]
    assert last["seq"] == 39 and (last["health"]["camera"], last["health"]["microphones"]) == ("lost", "ok")
    assert last["people"] and all(person["state"] != "seen" for person in last["people"])


@pytest.mark.parametrize(("kept", "absent"), [("camera", "microphones"), ("microphones", "camera")])
def test_either_sense_works_alone(recording, kept, absent):
    rig = recording / "alone.toml"
    rig.write_text(tomlkit.dumps({kept: tomlkit.loads((recording / "rig.toml").read_text())[kept].unwrap()}))
    alone = replayed(recording, "--rig", rig)[0]
    people = [person for message in alone for person in message["people"]]
    assert alone[-1]["health"][absent] == "absent" and people
    assert all((person["position_m"] is None) == (kept == "microphones") for person in people)
    assert any(person["speaking"] for person in people) == (kept == "microphones")


def test_other_containers_give_the_same_people(recording, messages):
    soundfile.write(recording / "audio.flac", *soundfile.read(recording / "audio.wav"), "PCM_24")
    source = cv2.VideoCapture(str(recording / "video.avi"))
    target = cv2.VideoWriter(
        str(recording / "video.mkv"), cv2.VideoWriter.fourcc(*"FFV1"), source.get(cv2.CAP_PROP_FPS), (1280, 480)
    )
    while (picture := source.read()[1]) is not None:
        target.write(picture)
    target.release()
    for name in ("audio.wav", "video.avi"):
        (recording / name).unlink()
    last = replayed(recording)[0][-1]
    places = [sorted(p["position_m"] for p in m["people"] if p["state"] == "seen") for m in (last, messages[-1])]
    assert places[0]
    np.testing.assert_allclose(*places, atol=0.03)


def test_a_frame_is_not_used_before_it_arrives(recording):
    (recording / "video_times.txt").write_text("".join(f"{k / 25} {max(k / 25, 1.0)}\r\n" for k in range(120)))
    seen_t = [m["t"] for m in replayed(recording)[0] if any(person["state"] == "seen" for person in m["people"])]
    assert 1.0 < seen_t[0] < 2.0


def test_events_saved_on_windows_and_out_of_order_are_read(recording):
    events = ['{"t": 2.0, "head": {"yaw_deg": 2.0}}', "", '{"t": 1.0, "head": {"yaw_deg": 1}, "robot_speaking": true}']
    (recording / "events.jsonl").write_text("\r\n".join(events), encoding="utf-8-sig")
    said = [(message["head"], message["robot_speaking"]) for message in replayed(recording)[0]]
    assert (
        said[7] == (None, False) and said[8] == ({"yaw_deg": 1, "pitch_deg": 0}, True) and said[-1][0]["yaw_deg"] == 2
    )


def test_turns_are_written_as_rttm_and_csv(recording, messages):
    recording = recording.rename(recording.with_name("a talk"))
    for name in ("turns.rttm", "turns.csv"):
        assert edge_avloc("replay", recording, "--turns", recording / name).returncode == 0
    rows = list(csv.DictReader((recording / "turns.csv").read_text().splitlines()))
    turns = [(int(row["id"]), float(row["start_t"]), float(row["end_t"])) for row in rows]
    assert (recording / "turns.rttm").read_text().splitlines() == [
        f"SPEAKER a_talk 1 {start_t:.3f} {end_t - start_t:.3f} <NA> <NA> person_{who} <NA> <NA>"
        for who, start_t, end_t in turns
    ]
    said = {(person["id"], m["t"]) for m in messages for person in m["people"] if person["speaking"]}
    covered = {(who, m["t"]) for who, start_t, end_t in turns for m in messages if start_t < m["t"] <= end_t}
    assert len(said & covered) > 0.9 * len(said) and len(covered) < 1.3 * len(said)


def test_an_ordinary_video_gives_its_one_talker(shared, tmp_path):
    film = shared / "data/films/kitchen.mp4"
    result = edge_avloc("replay", film, "--turns", tmp_path / "turns.rttm")
    assert result.returncode == 0 and not result.stderr and result.stdout.count("Person") == 1
    turns = [line.split() for line in (tmp_path / "turns.rttm").read_text().splitlines()]
    snapshots = list(replay(str(film)))
    assert {turn[7] for turn in turns} == {f"person_{snapshots[-1].people[0].id}"}
    assert sum(float(turn[4]) for turn in turns) > 0.5 * snapshots[-1].t


def test_an_output_is_refused_before_anything_else_is_said(recording, tmp_path):
    without_models = os.environ | {"EDGE_AVLOC_MODELS": str(tmp_path)}
    for words, phrase in [
        (["--jsonl", tmp_path / "no/out"], "Cannot write"),
        (["--turns", tmp_path / "turns.txt"], ".rttm or .csv"),
        (["--jsonl", recording / "Events.jsonl"], "part of the recording"),
    ]:
        assert_refused(edge_avloc("replay", recording, *words, env=without_models), phrase)


def write(name, content):
    return lambda folder: (folder / name).write_bytes(content)


def more_channels(folder):
    (folder / "rig.toml").write_text("[microphones]\nchannels = [0, 5]\npositions_m = [[0, 0.1, 0], [0, -0.1, 0]]\n")


DAMAGE = {
    "no folder": (shutil.rmtree, "recording", "not a folder"),
    "no rig": (lambda folder: (folder / "rig.toml").unlink(), "rig.toml", "No such file"),
    "no sound": (lambda folder: (folder / "audio.wav").unlink(), "audio.wav", "missing"),
    "no video": (lambda folder: (folder / "video.avi").unlink(), "video.avi", "missing"),
    "no calibration": (lambda folder: (folder / "stereo.yml").unlink(), "stereo.yml", "is not there"),
    "empty sound": (write("audio.wav", b""), "audio.wav", "empty"),
    "empty video": (write("video.avi", b""), "video.avi", "empty"),
    "corrupt sound": (write("audio.wav", b"noise" * 99), "audio.wav", "not readable"),
    "corrupt video": (write("video.avi", b"noise" * 99), "video.avi", "not readable"),
    "mono": (lambda folder: soundfile.write(folder / "audio.wav", np.zeros(9000), 16000), "audio.wav", "mono"),
    "slow": (lambda folder: soundfile.write(folder / "audio.wav", np.zeros((9000, 2)), 4000), "audio.wav", "4000 Hz"),
    "no such channel": (more_channels, "audio.wav", "asks for 5"),
    "bad event": (write("events.jsonl", b'{"t": 1, "haed": {}}\n'), "events.jsonl, line 1", "haed"),
    "undated event": (write("events.jsonl", b'{"robot_speaking": true}\n'), "events.jsonl, line 1", "`t`"),
    "UTF-16 events": (write("events.jsonl", '{"t": 1}'.encode("utf-16")), "events.jsonl", "UTF-8"),
    "bad time": (write("video_times.txt", b"0.0\n0,04\n"), "video_times.txt, line 2", "0,04"),
    "wall-clock times": (write("video_times.txt", b"1798862400.0\n"), "video_times.txt, line 1", "from the start"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_bad_input_is_refused_and_leaves_the_output_alone(recording, tmp_path, damage):
    do, *phrases = DAMAGE[damage]
    do(recording)
    (tmp_path / "out.jsonl").write_text("precious")
    assert_refused(edge_avloc("replay", recording, "--jsonl", tmp_path / "out.jsonl"), *phrases)
    assert (tmp_path / "out.jsonl").read_text() == "precious"


def test_publish_serves_the_same_people_to_a_client(recording, messages):
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    with (recording / "rig.toml").open("a") as rig:
        rig.write(f'\n[network]\npublish = "{endpoint}"\n')
    command = [sys.executable, "-m", "edge_avloc", "replay", recording, "--publish"]
    with subprocess.Popen(command) as player, Client(endpoint) as client:
        snapshot = client.get(timeout=120)
        while snapshot.t < 2:
            snapshot = client.get(timeout=30)
    assert player.returncode == 0
    assert snapshot.people and json.loads(msgspec.json.encode(snapshot.people)) == messages[snapshot.seq]["people"]
