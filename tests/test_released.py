"""All that a released version stored still opens whole."""

import msgspec
import numpy as np
import pytest
import soundfile

from edge_avloc import Snapshot, replay
from edge_avloc.capture.recording import Recording
from edge_avloc.messages import Control
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import Camera, Rig, load_rig


@pytest.fixture(params=["017d1bc"])
def stored(shared, request):
    return shared / "data/released" / request.param


def holds(ours, theirs):
    """Whether all of their keys and values are among ours."""
    if isinstance(theirs, dict):
        return all(holds(ours[key], value) for key, value in theirs.items())
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(holds, ours, theirs))
    return ours == theirs


def test_its_recording_gives_every_sample_frame_and_event(stored):
    folder = stored / "recording"
    windows = list(recording := Recording(folder))
    samples = np.concatenate([window.sound.samples for window in windows])
    assert np.array_equal(samples, soundfile.read(folder / "audio.wav", dtype="float32")[0])
    timed = [(frame.t, window.end_t) for window in windows for frame in window.frames if frame.colour()]
    assert np.array_equal(timed, np.loadtxt(folder / "video_times.txt"))
    events = msgspec.json.Decoder(Control).decode_lines((folder / "events.jsonl").read_bytes())
    assert {control for window in windows for control in window.controls} == set(events)
    assert not recording.warnings
    assert any(snapshot.people for snapshot in replay(folder))


def test_its_messages_are_snapshots(stored):
    lines = (stored / "messages.jsonl").read_bytes().splitlines()
    assert lines
    for line in lines:
        assert holds(msgspec.to_builtins(msgspec.json.decode(line, type=Snapshot)), msgspec.json.decode(line))


def test_its_rigs_and_its_calibration_load(stored):
    paths = list(stored.glob("rig-*.toml"))
    assert paths
    for path in paths:
        assert holds(msgspec.to_builtins(load_rig(path), enc_hook=str), msgspec.toml.decode(path.read_bytes()))
    calibration = load_calibration(Rig(stored / "rig.toml", Camera("calibrated.yml")))
    assert calibration.size and 0.02 < calibration.baseline_m < 0.3
