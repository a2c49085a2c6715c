"""A camera's command is quoted when it fails, and is asked to end before it is killed."""

import os
import shlex
import sys
import time
from contextlib import contextmanager

import pytest

from edge_avloc.capture.camera_command import CommandCamera
from edge_avloc.rig.settings import Camera

SIZE = (64, 64)
STREAMS = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN if "stubborn" in sys.argv else signal.default_int_handler)
open("pid", "w").write(str(os.getpid()))
try:
    while True:
        os.write(1, bytes(64 * 64))
        time.sleep(0.05)
except KeyboardInterrupt:
    sys.stdout.buffer.write(bytes(3_000_000))  # more than the pipe holds
    open("tidied", "w").close()
"""


@contextmanager
def running(folder, *words):
    command = shlex.join(words)
    camera = CommandCamera(command, Camera(command=command, size=SIZE, format="GREY"), SIZE, "left", folder)
    camera.thread.start()
    try:
        yield camera
    finally:
        camera.close()
        camera.thread.join(30)


def error_with(camera, phrase):
    deadline = time.monotonic() + 30
    while phrase not in str(camera.error) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert phrase in str(camera.error)
    return str(camera.error)


def test_a_stalled_command_is_quoted(tmp_path):
    said = (
        r"[0:01:02.5] [812] INFO libcamera v0.5\n[0:01:03.1] [815] \033[1;31mERROR \033[0mRPiSync Unable to set\n#1\n"
    )
    with running(tmp_path, "sh", "-c", f"printf '{said}' >&2; sleep 60") as camera:
        message = error_with(camera, "saying 'ERROR RPiSync Unable to set'")
    assert "multicast route" in message and "cable" not in message


def test_the_cause_is_the_first_complaint_and_not_the_last_line(tmp_path):
    said = r"Setting pipeline to PAUSED\nError generated. No cameras available\nERROR: no preroll\nFreeing pipeline\n"
    with running(tmp_path, "sh", "-c", f"printf '{said}' # {{fd}}") as camera:
        error_with(camera, "has ended, saying 'Error generated. No cameras available'")


@pytest.mark.parametrize("manner", ["polite", "stubborn"])
def test_a_command_may_tidy_up_but_not_stay(tmp_path, manner):
    with running(tmp_path, sys.executable, "-c", STREAMS, manner) as camera:
        assert camera.settled.wait(30)
    assert (tmp_path / "tidied").exists() == (manner == "polite")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
