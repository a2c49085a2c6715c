"""`edge-avloc try` under the virtual head, which plays a film with its own sound."""

import importlib.util
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, contextmanager

import pytest

from bench.live_head import VirtualHead
from edge_avloc import Client
from edge_avloc.capture.camera_v4l2 import list_cameras
from tests.support import assert_refused, edge_avloc, need


@pytest.fixture(scope="module")
def head(film):
    need(all(map(shutil.which, ("pulseaudio", "parec", "cc"))), "pulseaudio, pulseaudio-utils and a C compiler")
    need(importlib.util.find_spec("pyaudio"), "PyAudio")
    with closing(VirtualHead(film("kitchen", "single-one"))) as head:
        yield head


@contextmanager
def trying(head, *words):
    """The view's address, a client, and what was logged until the service began."""
    words += ("--camera", head.env["VIRTUAL_HEAD_CAMERA"]) if list_cameras() else ()  # never this computer's own
    command = [sys.executable, "-m", "edge_avloc", "try", "--port", "0", *words]
    with subprocess.Popen(command, env=head.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as program:
        try:
            log = ""
            while not (found := re.search(r"Publishing on (\S+); control on (\S+)\.", log)):
                log += (line := program.stderr.readline())
                assert line, log
            with Client(*found.groups()) as client:
                yield re.search(r"http\S+", program.stdout.readline())[0], client, log
        finally:
            program.send_signal(signal.SIGINT)
    assert program.returncode == 0


def wait(client, condition):
    deadline = time.monotonic() + 60
    while not condition(snapshot := client.get(timeout=60)):
        assert time.monotonic() < deadline, snapshot
    return snapshot


def test_it_finds_the_devices_and_the_talker_and_serves_the_view(head):
    with trying(head) as (address, client, _):
        snapshot = wait(client, lambda snapshot: snapshot.speaker)
        assert [person.state for person in snapshot.people] == ["seen"]
        with urllib.request.urlopen(address, timeout=20) as page:
            assert b"<html" in page.read()


def test_with_no_microphone_it_says_what_to_do_and_shows_the_faces(head):
    with trying(head, "--microphone", "no such card") as (_, client, log):
        assert all(phrase in log for phrase in ("without sound", "is not there", "--microphone"))
        assert wait(client, lambda snapshot: snapshot.people).health.microphones == "absent"


def test_with_no_camera_it_says_what_to_do(tmp_path):
    words = ["--camera", tmp_path / "video7"] if list_cameras() else []
    result = edge_avloc("try", "--microphone", "no such card", *words)
    assert_refused(result, "Plug", "--camera", "replay VIDEO", "demo")
