"""The client, `listen` and the examples, against the service's real sockets and a scripted conversation."""

import itertools
import json
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from msgspec.structs import replace

from bench.live_head import free_endpoints
from edge_avloc import Client, Person, Snapshot
from edge_avloc.errors import InputError
from edge_avloc.events import Arrival, Departure, SpeechStart, Utterance
from edge_avloc.messages import BasePose, Bearing, HeadPose, Health, NeckPose
from edge_avloc.service.control import ControlSocket
from edge_avloc.service.publisher import Publisher
from edge_avloc.windows.window import Window
from tests.support import ROOT, assert_refused, edge_avloc


def snapshot(seq, run_id):
    """Person 1 speaks in the first 30 windows of every 40, and person 2 in the rest."""
    speaker, t = 1 if seq % 40 < 30 else 2, round(0.12 * (seq + 1), 2)
    people = [Person(n, "seen", (2, 0, 0), None, None, 45 - 30 * n, 0, n == speaker, 0.5, 0, t, None, True)
              for n in (1, 2)]  # fmt: skip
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
        (timer := threading.Timer(90, process.kill)).start()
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
        assert head.who_spoke(start_t + 40, start_t + 41) == {}


def test_who_spoke_knows_the_minute_before_the_client_and_never_calls_the_unknown_silent(network):
    with closing(Publisher(network["publish"])) as publisher:
        for seq in range(600):
            publisher.send(replace(snapshot(seq, "first"), people=[]) if seq // 40 == 5 else snapshot(seq, "first"))
        with Client(**network) as head:
            later = (snapshot(seq, "first") for seq in itertools.count(600))
            newest = until(lambda: publisher.send(next(later)) or next(received_within(head, 0.1), None))
            publisher.send(next(later))
            assert not newest.recap
            assert head.who_spoke(19.2, 24) == pytest.approx({1: 0.75, 2: 0.25})
            assert head.who_spoke(24, 28.8) == {}
            for unknown in ((1, 5), (1.8e9 + 1, 1.8e9 + 5), (5000, 5001)):
                with pytest.raises(LookupError, match="last 60 s"):
                    head.who_spoke(*unknown)
            time.sleep(1.1)  # the service has stopped
            with pytest.raises(LookupError):
                head.who_spoke(newest.t + 0.5, newest.t + 1)


def received_within(reader, seconds):
    with suppress(TimeoutError):
        yield reader.get(seconds)


def test_a_slow_reader_gets_every_event_in_order_across_a_restart(network):
    with Client(**network) as head:
        events = head.events()
        with serving(network):
            until(lambda: head.get(20).t > 15)
        with serving(network, "second"):
            until(lambda: head.get(20).run_id == "second")
            first_run = list(itertools.takewhile(lambda event: not isinstance(event, Departure), events))
            assert [(type(event), event.id) for event in (next(events), next(events))] == [(Departure, 2), (Arrival, 1)]
    assert list(events) == []
    for person in (1, 2):
        kinds = [type(event) for event in first_run if event.id == person]
        assert kinds == [Arrival, *[SpeechStart, Utterance] * max(2, len(kinds) // 2)]


CLOSING = """
import signal, sys, threading
from edge_avloc import Client

for attempt in range(30):
    with Client(*sys.argv[1:]) as head, head.robot_speaking():
        if attempt % 2:
            signal.signal(signal.SIGALRM, lambda *_: head.close())
            signal.setitimer(signal.ITIMER_REAL, 0.003 * attempt)
        else:
            for _ in range(2):
                threading.Timer(0.003 * attempt, head.close).start()
        for _ in head if attempt % 3 else head.events():
            head.report_pose(1)
    assert not head.report_pose(1)
"""
FORKING = """
import os, sys
from edge_avloc import Client

with Client(*sys.argv[1:]) as head:
    events = head.events()
    head.get(20)
    if os.fork() == 0:
        for call in (head.get, events.get, head.events, lambda: head.report_pose(1), lambda: head.who_spoke(0, 1)):
            try:
                call()
            except RuntimeError as error:
                print(error)
        with Client(*sys.argv[1:]) as own:
            own.get(20)
    else:
        assert os.wait()[1] == 0
        head.get(20), head.get(20), events.get(20)
"""


def test_any_thread_or_signal_handler_may_close_it_and_the_robot_then_falls_silent(network):
    with serving(network) as received, running("-c", CLOSING, *network.values()) as program:
        assert program.wait() == 0
        until(lambda: [c.robot_speaking for c in received() if c.robot_speaking is not None][-1] is False)


def test_after_a_fork_it_raises_in_the_child_and_carries_on_in_the_parent(network):
    with serving(network), running("-c", FORKING, *network.values()) as program:
        assert program.stdout.read().count("before a fork") == 5 and program.wait() == 0


def test_one_program_does_not_end_the_speech_of_another(network):
    with serving(network) as received, Client(**network) as first, Client(**network) as second:
        until(lambda: first.report_bearing(30) and second.report_pose(1, 2, 3, np.array([0.1, 0, 1.2])))
        with first.robot_speaking():
            until(lambda: received() and received()[-1].robot_speaking)
            with second.robot_speaking():
                pass
            second.report_base(1, 2, 3)
            until(lambda: any(control.base for control in received()))
            assert False not in [control.robot_speaking for control in received()]
        until(lambda: received()[-1].robot_speaking is False)
        assert Bearing(30, True) in [control.bearing for control in received()]
        assert NeckPose(1, 2, 3, (0.1, 0, 1.2)) in [control.head for control in received()]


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
    assert "+15.0 deg  2.00 m" in line and "facing speaking (speaker)" in line and "\x1b" not in line
    assert_refused(edge_avloc("listen", "5570"), "'5570' is no endpoint", "tcp://")


def test_example_turns_the_neck_and_reports_it(network):
    with serving(network) as received, running(ROOT / "examples/turn_to_speaker.py", *network.values()) as example:
        assert "at +15 degrees" in example.stdout.readline()
        until(lambda: received() and received()[-1].head == NeckPose(15, 3))


def test_example_greets_each_arrival(network):
    with serving(network), running(ROOT / "examples/greet_arrivals.py", network["publish"]) as example:
        lines = [example.stdout.readline() for _ in range(2)]
    assert lines == ["Hello, person 1 on my left!\n", "Hello, person 2 on my right!\n"]
