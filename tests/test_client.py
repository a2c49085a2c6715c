"""The client, `listen` and the examples, against the service's real sockets and a scripted conversation."""

import itertools
import json
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from bench.live_head import free_endpoints
from edge_avloc import Client, Person, Snapshot
from edge_avloc.errors import InputError
from edge_avloc.messages import BasePose, HeadPose, Health, NeckPose
from edge_avloc.service.control import ControlSocket
from edge_avloc.service.publisher import Publisher
from edge_avloc.windows.window import Window
from tests.support import ROOT, assert_refused, edge_avloc


def snapshot(seq, run_id):
    """Person 1 speaks in the first 30 windows of every 40, and person 2 in the rest."""
    speaker, t = 1 if seq % 40 < 30 else 2, round(0.12 * (seq + 1), 2)
    people = [Person(n, "seen", (2, 0, 0), None, None, 45 - 30 * n, 0, n == speaker, 0.5, 0, t, None) for n in (1, 2)]
    return Snapshot(
        run_id=run_id, seq=seq, t=t, t_unix=1.8e9 + t, compute_ms=1, speaker=speaker, look_at=HeadPose(15, 3),
        head=None, robot_speaking=False, people=people, health=Health("ok", "ok", None, None, 0, ["[b]\x1b[2J"]),
    )  # fmt: skip


def until(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.fixture
def network():
    return free_endpoints()


@contextmanager
def serving(network, run_id="first"):
    """Publishes at twelve times real speed. Gives a function that returns all control messages so far."""
    done, controls = threading.Event(), []

    def publish():
        for seq in itertools.takewhile(lambda _: not done.wait(0.01), itertools.count()):
            publisher.send(snapshot(seq, run_id))

    def received():
        control.inbox.fill(window := Window(time.monotonic()))
        controls.extend(window.controls)
        return controls

    with closing(Publisher(network["publish"])) as publisher, closing(ControlSocket(network["control"])) as control:
        (thread := threading.Thread(target=publish)).start()
        try:
            yield received
        finally:
            done.set()
            thread.join()


@contextmanager
def running(*words):
    with subprocess.Popen([sys.executable, *words], stdin=-1, stdout=-1, text=True, bufsize=1) as process:
        (timer := threading.Timer(30, process.kill)).start()
        try:
            yield process
        finally:
            timer.cancel()
            process.kill()


def test_a_slow_reader_gets_the_newest_and_a_quiet_service_times_out(network):
    with Client(**network) as head:
        with serving(network):
            first = head.get(20)
            until(lambda: head.who_spoke(first.t + 2, first.t + 60))
            assert next(iter(head)).seq > first.seq + 15
        time.sleep(0.6)
        with pytest.raises(TimeoutError, match="running"):
            head.get(0.1)
    assert list(head) == []


def test_who_spoke_shares_out_an_interval_on_either_clock(network):
    with serving(network), Client(**network) as head:
        start_t = 0.12 * 40 * (head.get(20).seq // 40 + 1)
        until(lambda: head.get(20).t > start_t + 4.8)
        assert head.who_spoke(start_t, start_t + 4.8) == pytest.approx({1: 0.75, 2: 0.25})
        assert list(head.who_spoke(1.8e9 + start_t + 3.5, 1.8e9 + start_t + 4.8)) == [2, 1]
        assert head.who_spoke(start_t + 1, start_t + 1.01) == {1: 1.0}
        assert head.who_spoke(-10, -5) == {}


def test_a_restart_brings_no_stale_control_message_or_old_id(network):
    with Client(**network) as head:
        with serving(network) as received:
            until(lambda: head.report_pose(np.float32(1), 2))
            assert until(received)[0].head == NeckPose(1, 2)
            until(lambda: head.get(20).t > 30)
        until(lambda: not head.report_pose(99))
        with serving(network, "second") as received:
            until(lambda: head.get(20).run_id == "second")
            assert head.who_spoke(29, 30) == {}
            until(lambda: head.report_base(1, 2, 3))
            assert [(control.head, control.base) for control in until(received)] == [(None, BasePose(1, 2, 3))]
        with pytest.raises(ValueError, match="finite"):
            head.report_pose(float("nan"))


def test_robot_speaking_renews_itself_and_ends_with_its_outermost_block(network):
    with serving(network) as received, Client(**network) as head:
        with pytest.raises(KeyError), head.robot_speaking():
            with head.robot_speaking():
                pass
            assert all(control.robot_speaking for control in until(lambda: received()[3:] and received()))
            raise KeyError
        until(lambda: received()[-1].robot_speaking is False)


def test_a_port_or_path_in_use_is_refused(network, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for endpoint in (network["publish"], f"ipc://{tmp_path}/socket"):
        with closing(Publisher(endpoint)), pytest.raises(InputError, match=r"already in use.*`publish`"):
            Publisher(endpoint)
    with pytest.raises(InputError, match="already in use"):
        Publisher(f"ipc://{tmp_path}/notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_the_client_imports_nothing_heavy():
    code = "import sys, edge_avloc; sys.exit(bool({'numba', 'cv2', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_listen(network):
    with serving(network):
        with running("-m", "edge_avloc", "listen", network["publish"], "--json") as listen:
            assert json.loads(listen.stdout.readline())["look_at"] == {"yaw_deg": 15, "pitch_deg": 3}
        with running("-m", "edge_avloc", "listen", network["publish"]) as listen:
            line = listen.stdout.readline()
    assert "+15.0 deg  2.00 m" in line and "speaking (speaker)" in line and "\x1b" not in line
    assert_refused(edge_avloc("listen", "5570"), "'5570' is no endpoint", "tcp://")


def test_example_turns_the_neck_and_reports_it(network):
    with serving(network) as received, running(ROOT / "examples/turn_to_speaker.py", *network.values()) as example:
        assert "at +15 degrees" in example.stdout.readline()
        until(lambda: received() and received()[-1].head == NeckPose(15, 3))


def test_example_labels_a_late_transcript(network):
    def label_the_second_persons_last_turn():
        end_t = 4.8 * (head.get(20).seq // 40)
        example.stdin.write(f"{end_t - 1} {end_t} Good morning\n")
        return example.stdout.readline()

    script = ROOT / "examples/label_transcript.py"
    with serving(network), Client(**network) as head, running(script, network["publish"]) as example:
        until(lambda: label_the_second_persons_last_turn() == "Person 2: Good morning\n")


def test_example_greets_each_arrival(network):
    with serving(network), running(ROOT / "examples/greet_arrivals.py", network["publish"]) as example:
        lines = [example.stdout.readline() for _ in range(2)]
    assert lines == ["Hello, person 1 on my left!\n", "Hello, person 2 on my right!\n"]
