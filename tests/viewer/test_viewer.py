"""The figure, `replay --video`, and the page in a real browser, fed by a real tap."""

import functools
import http.client
import itertools
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import cv2
import msgspec
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from edge_avloc.capture.recording import Recording
from edge_avloc.demo import Scene, write_recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.tap import Tap
from edge_avloc.viewer.drawing import colour_of
from edge_avloc.viewer.figure import GAP_PX, PANEL_WIDTH_PX, PICTURE_HEIGHT_PX, Figure
from tests.support import assert_refused, edge_avloc, need

SCENE = Scene(people=2, seconds=2.4)  # the person on the left speaks from 1 s on
MARKUP = 'Microphone <img src="x" onerror="document.title=1"> & <b>Büro</b> is silent.'
PATIENCE_S = 30
OLD = b"last week's"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_recording(SCENE, tmp_path_factory.mktemp("recording"))


@pytest.fixture(scope="module")
def steps(recording):
    """Each window, with its snapshot and internals."""
    source = Recording(recording)
    pipeline = Pipeline(source.rig)
    return [(window, pipeline.step(window), pipeline.internals()) for window in source]


@pytest.fixture
def rig(recording):
    return load_rig(recording / "rig.toml")


def places(pixels, person, row, column):
    """Where one panel has a person's colour, as (x, y) shares of a picture's panel."""
    top, left = row * (PICTURE_HEIGHT_PX + GAP_PX) + GAP_PX, column * (PANEL_WIDTH_PX + GAP_PX) + GAP_PX
    panel = pixels[top : top + PICTURE_HEIGHT_PX, left : left + PANEL_WIDTH_PX]
    return np.argwhere((panel == colour_of(person.id)).all(axis=2))[:, ::-1] / (PANEL_WIDTH_PX, PICTURE_HEIGHT_PX)


def test_each_person_has_one_colour_and_keeps_their_side_in_every_panel(rig, steps):
    window, snapshot, internals = max(steps, key=lambda step: step[2].itd_owners.count(step[1].speaker or 0))
    pixels = Figure(rig).draw(window, snapshot, internals)
    right, left = sorted(snapshot.people, key=lambda person: person.azimuth_deg)
    for row, column in itertools.product((0, 1), repeat=2):
        assert places(pixels, left, row, column)[:, 0].mean() < 0.5 < places(pixels, right, row, column)[:, 0].mean()
    assert len(places(pixels, left, 1, 0)) > 2 * len(places(pixels, right, 1, 0))  # the talker's bars
    x_m, y_m, z_m = SCENE.position_m(0, snapshot.t)
    face = SCENE.calibration.project(np.array([[SCENE.calibration.baseline_m / 2 - y_m, -z_m, x_m]]))[:, 0] / SCENE.size
    for side in (0, 1):
        assert np.linalg.norm(places(pixels, left, 0, side) - face[side], axis=1).min() < 0.02


def test_the_ellipse_grows_with_the_covariance(rig, steps):
    def drawn(variance_m2):
        person = msgspec.structs.replace(snapshot.people[0], covariance_m2=(variance_m2 * np.eye(3)).tolist())
        return Figure(rig).draw(window, msgspec.structs.replace(snapshot, people=[person]), internals)

    window, snapshot, internals = steps[-1]
    small, large = ((drawn(variance_m2) != drawn(0.0)).any(axis=2).sum() for variance_m2 in (0.01, 0.04))
    assert 3 < large / small < 5


def test_the_picture_outlasts_a_slow_camera_but_not_a_lost_or_corrupt_one(rig, steps):
    def pictures(**changes):
        return figure.draw(replace(window, **changes), snapshot, internals)[:PICTURE_HEIGHT_PX]

    figure, (window, snapshot, internals) = Figure(rig), steps[-1]
    blank, shown = pictures(frames=[]), pictures()
    assert np.array_equal(pictures(frames=[]), shown) and not np.array_equal(shown, blank)
    assert np.array_equal(pictures(frames=[], camera_lost="unplugged"), blank)
    assert np.array_equal(pictures(frames=[replace(window.frames[-1], pictures=(np.zeros(99, np.uint8),))]), blank)


def frames_of(path):
    video = cv2.VideoCapture(str(path))
    assert video.get(cv2.CAP_PROP_FPS) == pytest.approx(1 / WINDOW_S, rel=0.01)
    return [pixels for _, pixels in itertools.takewhile(lambda read: read[0], (video.read() for _ in range(99)))]


def test_replay_writes_the_figure_for_every_window(recording, rig, steps, tmp_path):
    (tmp_path / "out.mp4").write_bytes(OLD)
    assert edge_avloc("replay", recording, "--video", tmp_path / "out.mp4").returncode == 0
    frames, figure = frames_of(tmp_path / "out.mp4"), Figure(rig)
    assert len(frames) == len(steps) and os.listdir(tmp_path) == ["out.mp4"]
    assert min(cv2.PSNR(frame, figure.draw(*step)) for frame, step in zip(frames, steps)) > 28


@pytest.mark.parametrize(("table", "name"), [(0, "sight.avi"), (1, "sound.MKV")])
def test_replay_draws_a_rig_with_one_sense(recording, steps, tmp_path, table, name):
    (tmp_path / "rig.toml").write_text((recording / "rig.toml").read_text().split("\n\n")[table])
    shutil.copy(recording / "stereo.yml", tmp_path)
    assert edge_avloc("replay", recording, "--rig", tmp_path / "rig.toml", "--video", tmp_path / name).returncode == 0
    frames = frames_of(tmp_path / name)
    assert len(frames) == len(steps)
    assert (np.abs(frames[-1][-300:].astype(int) - colour_of(1)).max(axis=2) < 40).sum() > 100  # in the lower panels


@pytest.mark.usefixtures("steps")  # which compiles the kernels while there is room for their cache
def test_a_replay_that_fails_leaves_the_old_video_whole(recording, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    old = tmp_path / "old.avi"
    old.write_bytes(OLD)
    assert_refused(edge_avloc("replay", recording, "--video", old, "--jsonl", tmp_path / "no/out"), "Cannot write")
    assert_refused(edge_avloc("replay", recording, "--video", old, "--jsonl", old), "its own file")
    result = edge_avloc("replay", recording, "--video", old, preexec_fn=fill_the_disk)
    assert result.returncode == 1 and "disk has room" in result.stderr
    assert old.read_bytes() == OLD and os.listdir(tmp_path) == ["old.avi"]


def test_replay_refuses_a_video_that_it_cannot_or_must_not_write(recording, tmp_path):
    assert_refused(edge_avloc("replay", recording, "--video", tmp_path / "out.gif"), "out.gif", ".mp4")
    assert_refused(edge_avloc("replay", recording, "--video", tmp_path / "no/out.mp4"), "Cannot write")
    assert_refused(edge_avloc("replay", recording, "--video", recording / "video.mp4"), "part of the recording")


@contextmanager
def viewing(recording, folder):
    """`edge-avloc view`, started before any service. It hears Ctrl-C even if the tests run in the background."""
    path = folder / "rig.toml"
    path.write_text((recording / "rig.toml").read_text() + f'[network]\ntap = "ipc://{folder}/tap"\n')
    command = [sys.executable, "-m", "edge_avloc", "view", "--rig", path, "--port", "0"]
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            url, port = re.search(r"http://127.0.0.1:(\d+)/", process.stdout.readline()).group(0, 1)
            yield SimpleNamespace(rig=load_rig(path), url=url, port=int(port), process=process)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def viewer(recording, tmp_path_factory):
    with viewing(recording, tmp_path_factory.mktemp("view")) as viewer:
        yield viewer


@contextmanager
def service(rig, steps, run_id="first"):
    """Offers the steps' second half on a tap, over and over. Yields a list of whether each was asked for."""
    stop, asked = threading.Event(), []

    def offer():
        with closing(Tap(rig)) as tap:
            for seq, (window, snapshot, internals) in enumerate(itertools.cycle(steps[len(steps) // 2 :])):
                health = msgspec.structs.replace(snapshot.health, microphones="degraded", warnings=[MARKUP])
                snapshot = msgspec.structs.replace(snapshot, run_id=run_id, seq=seq, t=seq * WINDOW_S, health=health)
                wanted = [internals]
                tap.offer(window, snapshot, SimpleNamespace(internals=wanted.pop))
                asked.append(not wanted)
                if stop.wait(WINDOW_S):
                    return

    thread = threading.Thread(target=offer)
    thread.start()
    try:
        yield asked
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def chromium():
    need(shutil.which("chromium") and shutil.which("chromedriver"), "chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = "disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    for flag in ("headless", "disable-gpu", *quiet.split(), *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@pytest.fixture
def page(chromium, viewer):
    chromium.get(viewer.url)
    yield chromium
    chromium.get("about:blank")


def until(condition):
    return WebDriverWait(None, PATIENCE_S, 0.1).until(lambda _: condition())


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def test_the_page_shows_the_figure_the_people_and_warnings_as_text(viewer, steps, page):
    with service(viewer.rig, steps):
        until(lambda: texts(page, "#status") == ["Live"] and texts(page, ".turn"))
        assert texts(page, ".id") == [str(person.id) for person in steps[-1][1].people]
        assert re.fullmatch(r"1\.\d\d m, 2\d° left", *texts(page, "li:has(.turn) .place"))
        assert texts(page, ".degraded") == ["degraded"] and texts(page, "#warnings li") == [MARKUP]
        assert not texts(page, "#warnings li *")
        until(lambda: page.execute_script("return figure.naturalWidth") == Figure(viewer.rig).size[0])
        source = page.execute_script("return figure.src")
        until(lambda: page.execute_script("return figure.src") != source)
        fetched = page.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith(viewer.url) for name in fetched)
        assert not page.get_log("browser")


def test_the_page_waits_for_the_service_and_follows_its_restart(viewer, steps, page):
    for run_id in ("before", "after"):
        until(lambda: "edge-avloc run" in "".join(texts(page, ".stale #status")))
        with service(viewer.rig, steps, run_id):
            until(
                lambda run_id=run_id: run_id in page.execute_script("return figure.src") and not texts(page, ".stale")
            )


def test_the_tap_is_read_only_while_a_page_is_open(viewer, steps, page):
    with service(viewer.rig, steps) as asked:
        until(lambda: any(asked))
        page.get("about:blank")
        until(lambda: not any(asked[-12:]))


def test_the_page_says_when_the_service_has_another_rig(viewer, steps, page):
    with service(msgspec.structs.replace(viewer.rig, camera=None), steps):
        until(lambda: "[camera]" in texts(page, "#status")[0])


@pytest.mark.parametrize(
    ("host", "path", "status"),
    [
        ("localhost:8000", "/", 200),
        ("127.0.0.1", "/view.js", 200),
        ("127.0.0.1", "/../server.py", 404),
        ("robot.example", "/", 403),
        ("localhost.example:5572", "/state.json", 403),
        ("127.0.0.1.example", "/figure.jpg", 403),
        ("", "/", 403),
    ],
)
def test_only_the_pages_own_host_and_files_are_served(viewer, host, path, status):
    with closing(http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path, headers={"Host": host})
        assert connection.getresponse().status == status


def test_ctrl_c_stops_the_viewer_cleanly_while_it_draws(recording, steps, tmp_path):
    with viewing(recording, tmp_path) as viewer, service(viewer.rig, steps), socket.socket() as browser:
        browser.connect(("127.0.0.1", viewer.port))
        until(lambda: json.load(build_opener(ProxyHandler({})).open(viewer.url + "state.json"))["snapshot"])
        browser.sendall(50 * b"GET /figure.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert browser.recv(12) == b"HTTP/1.1 200"
        time.sleep(0.02)  # into one of the next figures
        viewer.process.send_signal(signal.SIGINT)
        assert viewer.process.wait(PATIENCE_S) == 130


def test_view_refuses_a_port_that_it_cannot_have_and_a_rig_with_no_tap(viewer, recording, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70000):
            assert_refused(edge_avloc("view", "--rig", viewer.rig.path, "--port", port), str(port), "--port")
    (tmp_path / "rig.toml").write_text((recording / "rig.toml").read_text() + "[network]\ntap = false\n")
    assert_refused(edge_avloc("view", "--rig", tmp_path / "rig.toml", "--port", 0), "tap = false")
