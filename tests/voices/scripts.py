"""Scripted conversations: what a pipeline would say of them, and what its microphones would hear."""

from types import SimpleNamespace

import numpy as np

from edge_avloc.demo.scene import voice
from edge_avloc.messages import WINDOW_S, Health, Person, Snapshot
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray
from edge_avloc.voices.spectra import BLOCK, RATE_HZ
from edge_avloc.voices.voices import Moment

RING = MicrophoneArray(0.032 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]), False)


def snapshots(*rows, run_id="run", azimuth_deg=lambda id_, t: 60.0 * id_, robot=""):
    """A row for each person and a character for each window: absent " ", silent ".", or speaking: facing the robot
    "#", turned away "a", or unseen "u"."""
    for seq in range(max(map(len, rows))):
        t = round(WINDOW_S * (seq + 1), 2)
        marks = {id_: row[seq] for id_, row in enumerate(rows, 1) if row[seq : seq + 1].strip()}
        people = [
            Person(id_, "heard", None, None, None, azimuth_deg(id_, t), None, mark != ".", 0.5, 0, None, None,
                   {"#": True, "a": False}.get(mark))
            for id_, mark in marks.items()
        ]  # fmt: skip
        yield Snapshot(
            run_id=run_id, seq=seq, t=t, t_unix=None, compute_ms=1, speaker=None, look_at=None, head=None,
            robot_speaking=robot[seq : seq + 1] == "#", people=people, health=Health("absent", "ok", None, None, 0, []),
        )  # fmt: skip


def speech(line, start_s, end_s, seconds):
    """One of the demo's lines, repeated through that span."""
    dry, span = np.zeros(round(seconds * RATE_HZ)), slice(round(start_s * RATE_HZ), round(end_s * RATE_HZ))
    dry[span] = np.resize(voice(line), span.stop - span.start) * 0.03 / voice(line).std()
    return dry


def arriving(dry, azimuth_deg, array=RING):
    """(microphones, time) in free air, in step with `dry` at the first. `azimuth_deg` is a function of time."""
    times_s, fine = np.arange(len(dry)) / RATE_HZ, 8
    azimuth = np.radians(azimuth_deg(times_s) + 0 * times_s)
    early_s = (array.positions_m - array.positions_m[0])[:, :2] @ [np.cos(azimuth), np.sin(azimuth)] / SOUND_MPS
    smooth = fine * np.fft.irfft(np.fft.rfft(dry), fine * len(dry))
    return np.array([np.interp(times_s + s, np.arange(len(smooth)) / (fine * RATE_HZ), smooth) for s in early_s])


def moments(script, sound, array=RING):
    sound = sound.astype(np.float32)
    return [Moment(each, sound[:, each.seq * BLOCK :][:, :BLOCK], array) for each in script]


def as_pipeline(moment):
    return SimpleNamespace(heard=moment)


def part(samples, utterance):
    return samples[round(utterance.start_t * RATE_HZ) : round(utterance.end_t * RATE_HZ)]


def purity_db(samples, wanted):
    """How far the wanted sound, at whatever gain, stands above all else."""
    own = wanted * (samples @ wanted) / (wanted @ wanted)
    return 10 * np.log10(own @ own / np.sum((samples - own) ** 2))
