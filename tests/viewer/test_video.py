"""`replay --video`."""

import os
import resource
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from edge_avloc.demo import write_recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.viewer.figure import Figure
from edge_avloc.viewer.video import FigureVideo
from tests.support import assert_refused, edge_avloc
from tests.viewer.heads import KINDS, SCENE

OLD = b"last week's"
PLAY = """
const [done] = arguments, video = document.querySelector("video");
video.muted = true;
video.currentTime = 0;
video.onended = () => done([video.videoWidth, video.duration, video.webkitAudioDecodedByteCount]);
video.play().catch((error) => done(String(error)));
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_recording(SCENE, tmp_path_factory.mktemp("recording"))


def write(path, rig, steps, *span_s):
    with FigureVideo(path, rig, *span_s) as video:
        for window, snapshot, internals in steps:
            video.add(window, snapshot, lambda internals=internals: internals)
    return path


def frames_of(path):
    with av.open(str(path)) as file:
        frames = list(file.decode(video=0))
    assert np.allclose(np.diff([frame.time for frame in frames]), WINDOW_S, atol=0.002)
    return [frame.to_ndarray(format="bgr24") for frame in frames]


def sound_of(path):
    """(time, left and right), at the scene's rate."""
    resampler = av.AudioResampler("fltp", "stereo", SCENE.rate_hz)
    with av.open(str(path)) as file:
        return np.hstack([out.to_ndarray() for frame in file.decode(audio=0) for out in resampler.resample(frame)]).T


def test_a_span_has_its_windows_figures_and_their_sound_in_step_and_on_its_own_side(played, tmp_path):
    rig, steps = played("stereo")
    steps = [(replace(step[0], sound=None), *step[1:]) if n in (8, 12) else step for n, step in enumerate(steps)]
    path, span = write(tmp_path / "out.mp4", rig, steps, 8 * WINDOW_S, 16 * WINDOW_S), steps[8:16]
    frames, figure = frames_of(path), Figure(rig)
    assert len(frames) == len(span)
    assert min(cv2.PSNR(frame, figure.draw(*step)) for frame, step in zip(frames, span)) > 28
    silence = np.zeros_like(steps[0][0].sound.samples)
    expected = np.vstack([window.sound.samples if window.sound else silence for window, *_ in span])
    assert np.std(sound_of(path)[: len(expected) - 100] - expected[:-100]) < 0.2 * expected.std()


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_it_plays_in_a_browser_with_its_sound(played, browser, tmp_path, name):
    browser.get(write(tmp_path / name, *played("sound only"), 1.2, 1.8).as_uri())
    width, duration_s, sound_bytes = browser.execute_async_script(PLAY)
    assert width == 1280 and duration_s == pytest.approx(0.6, abs=0.1) and sound_bytes > 1000


@pytest.mark.parametrize(("kind", "name"), list(zip(KINDS, 2 * ["a.avi", "b.MKV", "c.webm", "d.mp4"])))
def test_every_kind_of_head_has_a_video(played, tmp_path, kind, name):
    rig, steps = played(kind)
    path = write(tmp_path / name, rig, steps[-2:])
    assert cv2.PSNR(frames_of(path)[0], Figure(rig).draw(*steps[-2])) > 25
    with av.open(str(path)) as file:
        assert len(file.streams.audio) == bool(rig.microphones)


def test_replay_replaces_an_old_video_with_the_span_that_was_asked_for(recording, tmp_path):
    (out := tmp_path / "out.mp4").write_bytes(OLD)
    assert edge_avloc("replay", recording, "--video", out, "--from", 1.2, "--to", 1.8).returncode == 0
    assert len(frames_of(out)) == 5 and sound_of(out).std() > 0.001 and os.listdir(tmp_path) == ["out.mp4"]


def test_a_replay_that_fails_leaves_the_old_video_whole(played, recording, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    played("stereo")  # which compiles the kernels while there is room for their cache
    (old := tmp_path / "old.avi").write_bytes(OLD)
    for options, status, phrase in [
        (["--jsonl", tmp_path / "no/out"], 2, "Cannot write"),
        (["--from", 60], 2, "ends at 2.4 s"),
        ([], 1, "disk has room"),
    ]:
        result = edge_avloc("replay", recording, "--video", old, *options, preexec_fn=fill_the_disk)
        assert result.returncode == status and phrase in result.stderr and "Traceback" not in result.stderr
        assert old.read_bytes() == OLD and os.listdir(tmp_path) == ["old.avi"]


def test_replay_refuses_a_video_that_it_cannot_or_must_not_write(recording, tmp_path):
    out = tmp_path / "out.mp4"
    assert_refused(edge_avloc("replay", recording, "--video", tmp_path / "out.gif"), "out.gif", ".mp4")
    assert_refused(edge_avloc("replay", recording, "--video", tmp_path / "no/out.mp4"), "Cannot write")
    assert_refused(edge_avloc("replay", recording, "--video", recording / "video.mp4"), "part of the recording")
    assert_refused(edge_avloc("replay", recording, "--video", out, "--jsonl", out), "its own file")
    assert_refused(edge_avloc("replay", recording, "--video", out, "--from", 2, "--to", 1), "--from", "--to")
