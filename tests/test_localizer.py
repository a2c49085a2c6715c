"""`Localizer`, as a program that owns its devices uses it."""

import gc
import itertools
import subprocess
import sys
import threading
import tracemalloc

import cv2
import msgspec
import numpy as np
import pytest
import soundfile

from bench.material import exam_module
from edge_avloc import Arrival, InputError, Localizer, Utterance, replay
from edge_avloc.capture.recording import Recording
from edge_avloc.demo import Scene, write_recording
from edge_avloc.rig.settings import Camera
from edge_avloc.windows.pushes import checked_frame

UNIX_T = 1_798_862_400.123
RATE_HZ = 16000
PAIR = {"positions_m": [[0, 0.08, 0], [0, -0.08, 0]]}
NOISE = np.random.default_rng(0).integers(-300, 300, (RATE_HZ, 2), dtype=np.int16)
WALL = np.random.default_rng(0).integers(90, 110, (480, 1280), dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_recording(Scene(seconds=3.6), tmp_path_factory.mktemp("localizer"))


@pytest.fixture
def localizer(folder):
    return Localizer(camera={"calibration": folder / "stereo.yml"}, microphones=PAIR)


def replayed(folder):
    return list(replay(folder))


def pushed(folder, sizes, dtype="int16", start_t=0.0, jitter_s=0.0, frame_lag_s=0.0, as_pushed=lambda f: f.pictures):
    """Pushes a recording in the order in which it would arrive, and polls after every push."""
    localizer, random = Localizer(folder / "rig.toml"), np.random.default_rng(0)
    samples, rate_hz = soundfile.read(folder / "audio.wav", dtype=dtype)
    frames = [frame for window in Recording(folder) for frame in window.frames]
    edges = list(itertools.takewhile(lambda at: at < len(samples), itertools.accumulate(itertools.cycle(sizes))))
    arrivals = [(frame.t + frame_lag_s, frame) for frame in frames]
    arrivals += [(end / rate_hz, slice(start, end)) for start, end in itertools.pairwise([0, *edges, len(samples)])]
    snapshots = []
    for _, item in sorted(arrivals, key=lambda arrival: arrival[0]):
        if isinstance(item, slice):
            localizer.push_sound(samples[item], start_t + item.start / rate_hz + jitter_s * random.random(), rate_hz)
        else:
            left, *right = as_pushed(item)
            localizer.push_frame(left, start_t + item.t, right=right[0] if right else None)
        snapshots += localizer.poll()
    return snapshots


def run(localizer, start_t, seconds, senses=("camera", "microphones")):
    """A still wall and a hiss, in steps of 40 ms."""
    snapshots = []
    for step in range(round(seconds / 0.04)):
        t = start_t + 0.04 * step
        if "camera" in senses:
            localizer.push_frame(np.roll(WALL, step % 2), t)
        if "microphones" in senses:
            localizer.push_sound(NOISE[step % 25 * 640 :][:640], t, RATE_HZ)
        snapshots += localizer.poll()
    return snapshots


@pytest.mark.parametrize(
    ("sizes", "dtype", "frame_lag_s"), [([331, 1, 2999], "int16", 0), ([16000], "float64", 0), ([97], "int32", 0.4)]
)
def test_pushes_of_any_size_and_type_give_the_replays_people(folder, sizes, dtype, frame_lag_s):
    ours, theirs = pushed(folder, sizes, dtype, frame_lag_s=frame_lag_s), replayed(folder)
    assert len(ours) >= len(theirs) - 1 and any(snapshot.speaker for snapshot in ours)
    assert [(s.t, s.people, s.health) for s in ours] == [(s.t, s.people, s.health) for s in theirs[: len(ours)]]


def test_a_pair_of_pixel_arrays_gives_the_same_people_as_its_jpeg(folder):
    last = pushed(folder, [512], as_pushed=lambda frame: frame.colour())[-1]
    places = [sorted(p.position_m for p in s.people if p.state == "seen") for s in (last, replayed(folder)[last.seq])]
    assert places[0]
    np.testing.assert_allclose(*places, atol=0.05)


def test_int16_in_odd_blocks_on_a_jittery_unix_clock_scores_like_the_replay(scene):
    folder, score = scene("meeting"), exam_module("score")
    ours = pushed(folder, [331, 1021, 77], start_t=UNIX_T, jitter_s=0.01)
    assert all(snapshot.t_unix == snapshot.t and not snapshot.health.warnings for snapshot in ours)
    ours = [msgspec.structs.replace(snapshot, t=snapshot.t - UNIX_T) for snapshot in ours]
    truth = score.read(folder / "truth.jsonl")
    figures = [score.score(truth, msgspec.to_builtins(each)).figures() for each in (ours, replayed(folder))]
    for measure in ("speaker_error_%", "track_error_%"):
        assert figures[0][measure] == pytest.approx(figures[1][measure], abs=3)


@pytest.mark.parametrize(("silent", "other"), [("camera", "microphones"), ("microphones", "camera")])
def test_a_sense_that_starts_late_stops_and_returns_never_stalls_the_other(localizer, silent, other):
    spells = [[other], [other, silent], [other], [other, silent]]
    snapshots = [run(localizer, 500 + 2 * index, 2, senses) for index, senses in enumerate(spells)]
    assert [getattr(spell[-1].health, silent) == "lost" for spell in snapshots] == [True, False, True, False]
    assert all(spell[-1].t > 501.7 + 2 * index for index, spell in enumerate(snapshots))
    assert f"Check the {silent}" in " ".join(snapshots[0][-1].health.warnings)
    everything = list(itertools.chain(*snapshots))
    assert all(getattr(snapshot.health, other) != "lost" for snapshot in everything)
    assert np.allclose(np.diff([snapshot.t for snapshot in everything]), 0.12, atol=0.0601)


def test_given_the_time_it_reports_that_all_senses_have_stopped(localizer):
    assert localizer.poll() == localizer.poll(10.0) == []
    assert localizer.poll(12.0)[-1].health.camera == "lost"
    assert run(localizer, 12, 2)[-1].health.camera != "lost"
    last = localizer.poll(16.0)[-1]
    assert last.t > 15.3 and (last.health.camera, last.health.microphones) == ("lost", "lost")


def test_a_time_on_another_clock_than_the_pushes_is_named(localizer):
    localizer.poll(UNIX_T)
    localizer.push_frame(WALL, 5.0)
    localizer.poll(UNIX_T + 2)
    localizer.push_frame(WALL, 7.0)
    assert "one clock" in localizer.poll(UNIX_T + 2.3)[-1].health.warnings[0]


def test_memory_is_bounded_if_nobody_polls_and_the_newest_is_kept(localizer):
    gc.collect()
    tracemalloc.start()
    for step in range(1500):
        localizer.push_frame(WALL, t := step / 10)
        localizer.push_sound(NOISE[:1600], t, RATE_HZ)
        localizer.report_pose(step / 100, t=t)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 80e6  # of the 940 MB pushed
    last = localizer.poll()[-1]
    assert last.t > 149.7 and last.head.yaw_deg > 14.9 and last.health.overruns + last.seq + 1 == round(last.t / 0.12)


def test_reports_hold_from_their_time_or_from_the_newest_push(localizer):
    localizer.report_pose(5.0)
    assert run(localizer, UNIX_T, 0.6)[-1].head.yaw_deg == 5
    assert localizer.report_pose(20.0, 3.0, t=UNIX_T + 1)
    with localizer.robot_speaking():
        during = run(localizer, UNIX_T + 0.6, 0.6)
    assert not localizer.report_pose(90.0, t=12.0)
    after = run(localizer, UNIX_T + 1.2, 0.6)[-1]
    assert during[-1].robot_speaking and (during[0].head.yaw_deg, during[-1].head.yaw_deg) == (5, 20)
    assert not after.robot_speaking and after.head.yaw_deg == 20 and "one clock" in " ".join(after.health.warnings)


@pytest.mark.parametrize("jump_s", [-600, 86400])
def test_it_carries_on_when_the_clock_is_set(localizer, jump_s):
    with localizer.robot_speaking():
        before, after = run(localizer, UNIX_T, 1), run(localizer, UNIX_T + jump_s, 1)
    assert after[-1].robot_speaking
    assert len(after) < 300 and after[-1].t == pytest.approx(UNIX_T + jump_s + 0.9, abs=0.13)
    assert "lost" not in (after[-1].health.camera, after[-1].health.microphones)
    assert (after[-1].run_id == before[-1].run_id) == (jump_s > 0)


def test_events_bring_each_voice_and_finish_ends_the_last_turn(folder):
    localizer, events = Localizer(folder / "rig.toml"), []
    for window in Recording(folder):
        localizer.push_sound(window.sound.samples, window.end_t - 0.12, window.sound.rate_hz)
        for frame in window.frames:
            localizer.push_frame(frame.pictures[0].tobytes(), frame.t)
        events += localizer.events(voices=True)
    localizer.finish()
    events += localizer.events(voices=True)
    snapshots, last = localizer.poll(), [event for event in events if isinstance(event, Utterance)][-1]
    assert [s.people for s in snapshots] == [s.people for s in replayed(folder)]
    assert {event.id for event in events if isinstance(event, Arrival)} >= {p.id for p in snapshots[-1].people}
    assert len(last.samples) == pytest.approx(16000 * (last.end_t - last.start_t), abs=2) and last.samples.any()


@pytest.mark.parametrize("form", ["uint16", "float", "png"])
def test_a_depth_picture_comes_as_millimetres_whatever_its_form(form):
    def depth_of(given):
        return checked_frame(Camera(kind="depth"), 0.0, WALL[:, :640], None, given, None).depth_mm()

    depth_mm = np.arange(240 * 320).reshape(240, 320).astype(np.uint16) % 5000
    forms = {
        "uint16": depth_mm,
        "float": np.where(depth_mm, depth_mm, np.nan),
        "png": cv2.imencode(".png", depth_mm)[1],
    }
    np.testing.assert_array_equal(depth_of(forms[form]), depth_mm, strict=True)
    for wrong, phrase in [(depth_mm / 1000, "in metres"), (depth_mm[:100], "Align"), (depth_mm.astype("u1"), "uint16")]:
        with pytest.raises(InputError, match=phrase):
            depth_of(wrong)


def test_a_buffer_may_be_reused_once_it_is_pushed(folder):
    localizer, pixels, samples = Localizer(folder / "rig.toml"), np.empty((480, 1280, 3), np.uint8), None
    for window in Recording(folder):
        pixels[:], samples = np.hstack(window.frames[-1].colour()), window.sound.samples.copy()
        localizer.push_frame(pixels, window.frames[-1].t)
        localizer.push_sound(samples, window.end_t - 0.12, window.sound.rate_hz)
        pixels[:] = samples[:] = 0
    last = localizer.poll()[-1]
    assert last.people and (last.health.camera, last.health.microphones, last.health.overruns) == ("ok", "ok", 0)


def test_threads_may_push_while_another_polls():
    localizer, snapshots = Localizer(microphones=PAIR | {"rate_hz": RATE_HZ}), []
    pusher = threading.Thread(target=lambda: [localizer.push_sound(NOISE[:160], k / 100) for k in range(1200)])
    pusher.start()
    while pusher.is_alive():
        snapshots += localizer.poll()
    snapshots += localizer.poll()
    assert [snapshot.t for snapshot in snapshots] == pytest.approx(0.12 * np.arange(1, 101))


def frames_at(*times):
    return lambda localizer: [localizer.push_frame(WALL, t) for t in times]


MISTAKES = {
    "one clock": lambda it: (it.push_frame(WALL, 5231.0), it.push_sound(NOISE, UNIX_T, RATE_HZ)),
    "in step": lambda it: (it.push_sound(NOISE, UNIX_T, RATE_HZ), it.push_frame(WALL, 5231.0)),
    "in seconds": frames_at(0, 33, 67, 100),
    "number of seconds": frames_at(1000 * UNIX_T),
    "finite number": frames_at(float("nan")),
    "its first sample": lambda it: [it.push_sound(NOISE, 0, RATE_HZ) for _ in range(3)],
    "Pass rate_hz=": lambda it: it.push_sound(NOISE, 0),
    "rate_hz is 16": lambda it: it.push_sound(NOISE, 0, 16),
    "samples.T": lambda it: it.push_sound(NOISE.T, 0, RATE_HZ),
    "interleaved": lambda it: it.push_sound(NOISE.ravel(), 0, RATE_HZ),
    "np.frombuffer": lambda it: it.push_sound(NOISE.tobytes(), 0, RATE_HZ),
    "from -1 to 1": lambda it: it.push_sound(NOISE.astype(float), 0, RATE_HZ),
    "must be finite": lambda it: it.push_sound(NOISE * np.nan, 0, RATE_HZ),
    "no known scale": lambda it: it.push_sound(NOISE.tolist(), 0, RATE_HZ),
    "is None": lambda it: it.push_frame(None, 0),
    "uint8 pixels": lambda it: it.push_frame(WALL / 255, 0),
    "not a JPEG": lambda it: it.push_frame(cv2.imencode(".png", WALL)[1].tobytes(), 0),
    "aspect ratio": lambda it: it.push_frame(WALL[:, :640], 0),
    "at one size": lambda it: it.push_frame(WALL[:, :640], 0, right=WALL[:240, :320]),
    "for a depth camera": lambda it: it.push_frame(WALL, 0, depth_mm=WALL.astype(np.uint16)),
    "but not both": lambda _: Localizer(),
    "`microphones.positions_m`": lambda _: Localizer(microphones={"position_m": np.eye(3)}),
}


@pytest.mark.parametrize("phrase", MISTAKES)
def test_a_mistake_is_refused_with_its_remedy(localizer, phrase):
    with pytest.raises(InputError) as refusal:
        MISTAKES[phrase](localizer)
    assert phrase in str(refusal.value)


HOST = """
import gc, logging, os, signal, sys, threading
import cv2, edge_avloc
assert "numba" not in sys.modules
def state():
    threads = {name: value for name, value in os.environ.items() if "THREAD" in name or "OPENCV" in name}
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), logging.root.handlers[:]
    return gc.get_freeze_count(), gc.isenabled(), cv2.getNumThreads(), threading.active_count(), threads, handlers
before = state()
localizer = edge_avloc.Localizer(sys.argv[1])
for step in range(50):
    localizer.push_frame(cv2.randu(cv2.UMat(480, 1280, cv2.CV_8U), 0, 255).get(), step / 25)
assert localizer.poll() and state() == before, (before, state())
"""


def test_it_leaves_its_host_alone(folder):
    result = subprocess.run([sys.executable, "-c", HOST, folder / "rig.toml"], capture_output=True, text=True)
    assert result.returncode == 0 and not result.stdout, result.stderr
