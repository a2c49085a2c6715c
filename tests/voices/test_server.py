"""Voices from the service's real socket to a `Client`."""

import stat
import threading
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import zmq
from msgspec.structs import replace

from bench.live_head import free_endpoints
from edge_avloc import Client
from edge_avloc.errors import InputError
from edge_avloc.events import Arrival, Departure, SpeechStart, Utterance
from edge_avloc.rig.settings import Endpoints
from edge_avloc.service.private import PrivateSocket
from edge_avloc.service.voices import VoiceServer
from edge_avloc.voices.parcels import SUFFIX
from edge_avloc.voices.voices import Moment
from tests.support import ROOT
from tests.test_client import running, serving, until
from tests.voices.scripts import as_pipeline, moments, part, snapshots, speech

SOUND = speech(0, 0, 3.6, 3.6)


@pytest.fixture
def network():
    return free_endpoints()


class Watched:
    """A pipeline that notes whether its sound was asked for."""

    was_asked = False

    @property
    def heard(self):
        self.was_asked = True


def is_read(server):
    server.offer(next(snapshots(" ")), pipeline := Watched())
    return pipeline.was_asked


def talk(server, script):
    for moment in moments(script, SOUND[None], None):
        server.offer(moment.snapshot, as_pipeline(moment))


def test_a_reader_gets_the_sound_and_only_while_it_asks_is_any_touched(network):
    with closing(VoiceServer(Endpoints(**network))) as server, Client(**network) as head:
        assert stat.S_IMODE(PrivateSocket(network["publish"], suffix=SUFFIX).find().stat().st_mode) == 0o600
        assert not is_read(server)
        events = head.events(voices=True)
        until(lambda: is_read(server))
        talk(server, snapshots(" .....##########...... "))
        arrival, start, utterance, departure = (events.get(20) for _ in range(4))
        assert [type(event) for event in (arrival, start, departure)] == [Arrival, SpeechStart, Departure]
        assert utterance.samples.dtype == np.float32 and utterance.samples.flags.writeable
        assert utterance.samples == pytest.approx(part(SOUND, utterance), abs=1e-5)
        del events
        until(lambda: not is_read(server))


def test_a_late_reader_is_introduced_and_a_restart_ends_every_turn_and_id(network):
    with Client(**network) as head:
        early = head.events(voices=True)
        with closing(VoiceServer(Endpoints(**network))) as server:
            until(lambda: is_read(server))
            talk(server, snapshots(" ..######"))
            assert [type(early.get(20)) for _ in range(2)] == [Arrival, SpeechStart]
            late = head.events(voices=True)
            assert [type(late.get(20)) for _ in range(2)] == [Arrival, SpeechStart]
        assert isinstance(early.get(20), Utterance) and isinstance(late.get(20), Utterance)
        with closing(VoiceServer(Endpoints(**network))):
            assert isinstance(early.get(20), Departure)
            threading.Timer(0.1, head.close).start()
            assert list(early) == []


def test_a_reader_that_never_reads_harms_nobody_and_memory_stays_flat(network):
    turn = moments(snapshots("#" * 25 + "." * 5), SOUND[None], None)
    with (
        closing(VoiceServer(Endpoints(**network))) as server,
        zmq.Context() as context,
        context.socket(zmq.SUB) as frozen,
        Client(**network) as head,
    ):
        events = head.events(voices=True)
        until(lambda: is_read(server))
        frozen.rcvhwm = 1
        frozen.subscribe(b"frozen")
        frozen.connect(f"ipc://{PrivateSocket(network['publish'], suffix=SUFFIX).find()}")
        tracemalloc.start()
        held = []
        for repeat in range(1, 61):
            for moment in turn:
                snapshot = replace(moment.snapshot, t=moment.snapshot.t + 3.6 * repeat)
                server.offer(snapshot, as_pipeline(Moment(snapshot, moment.samples, None)))
            until(lambda: isinstance(events.get(20), Utterance))
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        assert frozen.poll(0) and min(held[-10:]) < max(held[:10]) + 500_000


def test_a_service_without_voices_is_named(network):
    with serving(network), Client(**network) as head, pytest.raises(InputError, match=r"no voices.*`tap`"):
        head.events(voices=True).get(60)


def test_example_says_who_said_what(network, tmp_path, monkeypatch):
    """With a stand-in for Whisper, which tells how much it was given."""
    (tmp_path / "transformers.py").write_text("pipeline = lambda *_: lambda sound: {'text': f' {len(sound)} samples'}")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    script = ROOT / "examples/who_said_what.py"
    with closing(VoiceServer(Endpoints(**network))) as server, running(script, network["publish"]) as example:
        until(lambda: is_read(server))
        talk(server, snapshots(" .....aaaaaa......"))
        assert example.stdout.readline() == "Person 1 (aside): 19200 samples\n"
