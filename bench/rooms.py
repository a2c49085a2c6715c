"""Sound-only recordings of simulated rooms (pyroomacoustics), with truth in the exam's format."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile
from scipy import ndimage, signal

from bench.material import SHARED

RATE = 16000
HOP = RATE // 25
Span = tuple[float, float]


def ring(count, radius_m, turn_deg=45.0):
    angles = np.radians(turn_deg) + 2 * np.pi * np.arange(count) / count
    return radius_m * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(count)])


RESPEAKER = ring(4, 0.0323)


@dataclass
class Source:
    position_m: np.ndarray  # in the head frame
    turns: list[Span]
    kind: str = "talker"  # or "robot", or "event" for a sound that is not speech
    level: float = 1.0
    tilt: float = 0.0  # from -1, muffled, to 1, thin


@dataclass
class Room:
    microphones_m: np.ndarray
    sources: list[Source] = field(default_factory=list)
    rt60_s: float = 0.4
    snr_db: float = 25.0
    seconds: float = 20.0
    geometry_error: float = 0.0  # how far the microphones are from where the rig says, as a share of their spacing


def spot(azimuth_deg, range_m=1.5, height_m=0.2):
    angle = np.radians(azimuth_deg)
    return np.array([range_m * np.cos(angle), range_m * np.sin(angle), height_m])


def apart(rng, count, span_deg, gap_deg=30):
    """Random azimuths within the span, no two closer than the gap."""
    while True:
        azimuths = np.sort(rng.uniform(-span_deg, span_deg, count))
        if np.diff([*azimuths, azimuths[0] + 360]).min() > gap_deg:
            return rng.permutation(azimuths)


def write(room, folder, rng):
    voices = list(rng.permutation(sorted(SHARED.glob("data/voices/*"))))
    size = rng.uniform([5.5, 5.5, 2.6], [8.0, 7.0, 3.2])
    spots = np.array([np.zeros(3), *(source.position_m for source in room.sources)])
    head = rng.uniform(0.3 - spots.min(axis=0), size - 0.3 - spots.max(axis=0))  # anywhere, beside a wall too
    head[2] = rng.uniform(0.4, 1.4)
    absorption, order = pra.inverse_sabine(max(room.rt60_s, 0.17), size)
    order = order if room.rt60_s > 0.17 else 0  # drier than walls can make it: no walls
    box = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 30), use_rand_ism=True)
    error = room.geometry_error * np.ptp(room.microphones_m)
    microphones_m = room.microphones_m * rng.normal(1, room.geometry_error)
    box.add_microphone_array((head + microphones_m + rng.normal(0, error / 2, microphones_m.shape)).T)
    count, talkers = round(room.seconds * RATE), []
    for source in room.sources:
        clip = _load(rng.choice(sorted(SHARED.glob("data/noise/events/*"))) if source.kind == "event" else voices.pop())
        dry = np.resize(np.roll(clip, rng.integers(len(clip))), count) * _gate(source.turns, count)
        box.add_source(head + source.position_m, signal=source.level * _tilt(dry, source.tilt))
        talkers += [(source, _activity(dry))] if source.kind == "talker" else []
    for corner in ([0.1, 0.1, 0.8], [0.9, 0.85, 0.2]):
        steady = np.roll(_load(rng.choice(sorted(SHARED.glob("data/noise/steady/*")))), rng.integers(count))
        box.add_source(size * corner, signal=np.resize(steady, count) * 10 ** (-room.snr_db / 20))
    pra.constants.set("num_threads", 1)
    np.random.seed(rng.integers(2**31))  # the randomised image sources draw from the global generator
    box.simulate()
    mix = box.mic_array.signals[:, :count].T
    mix = mix + rng.normal(0, 0.003, mix.shape)
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "audio.wav", 0.5 * mix / np.abs(mix).max(), RATE)
    (folder / "rig.toml").write_text(f"[microphones]\npositions_m = {room.microphones_m.round(5).tolist()}\n")
    turns = [turn for source in room.sources if source.kind == "robot" for turn in source.turns]
    _write_lines(folder / "events.jsonl", ({"t": t, "robot_speaking": t == turn[0]} for turn in turns for t in turn))
    all_round = np.linalg.matrix_rank(room.microphones_m - room.microphones_m[0], 1e-3) > 1
    rows = ({"t": round(k / 25, 2), "people": _people(talkers, k, bool(all_round))} for k in range(count // HOP))
    _write_lines(folder / "truth.jsonl", rows)
    return folder


def _people(talkers, k, all_round):
    return [
        {
            "id": number,
            "position_m": None,
            "azimuth_deg": float(np.degrees(np.arctan2(source.position_m[1], source.position_m[0]))),
            "visible": False,
            "speaking": bool(speaking[k]),
            "all_round": all_round,
        }
        for number, (source, speaking) in enumerate(talkers, 1)
    ]


def _write_lines(path: Path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _levels(samples):
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP).std(axis=1)


def _load(path):
    samples, rate = soundfile.read(path, always_2d=True)
    samples = signal.resample_poly(samples[:, 0], RATE, rate)
    return samples / np.percentile(_levels(samples), 85)


def _tilt(samples, tilt):
    tilted = signal.lfilter([1, -tilt], [1], samples) if tilt > 0 else signal.lfilter([1], [1, tilt], samples)
    return tilted * samples.std() / (tilted.std() + 1e-12)


def _gate(turns, count):
    t = np.arange(count) / RATE
    return sum((np.clip(np.minimum(t - start, end - t) / 0.02, 0, 1) for start, end in turns), np.zeros(count))


def _activity(dry):
    """The exam's meaning of speaking: within 25 dB of the loud parts, with pauses under 0.3 s bridged."""
    loud = _levels(dry) > 10 ** (-25 / 20)
    return ndimage.binary_opening(ndimage.binary_closing(loud, np.ones(8)), np.ones(3))


def random_turns(rng, seconds, talk_s, rest_s):
    turns, t = [], rng.uniform(0.7, 1.2 + rest_s)
    while t < seconds:
        turns.append((round(t, 2), round(t + 0.6 + rng.exponential(talk_s), 2)))
        t = turns[-1][1] + 0.6 + rng.exponential(rest_s)
    return turns


def random_room(rng):
    """Any array, one to three talkers who ignore each other, and sometimes the robot's voice or other sounds."""
    pair, triangle = ring(2, rng.uniform(0.04, 0.13), 90), ring(3, rng.uniform(0.05, 0.13), 60)
    arrays = [pair, pair, pair, triangle, triangle, RESPEAKER, RESPEAKER, ring(rng.choice([6, 8]), 0.05)]
    microphones = arrays[rng.integers(len(arrays))]
    room = Room(microphones, rt60_s=rng.uniform(0.1, 0.65), snr_db=rng.uniform(5, 35))
    room.geometry_error, room.seconds = rng.uniform(0, 0.06), 12.0
    talk_s, rest_s = [(2, 5), (3, 3), (8, 2), (30, 0.8), (30, 0.8)][rng.integers(5)]
    *azimuths, spare = apart(rng, rng.integers(2, 5), 90 if len(microphones) == 2 else 180)
    for azimuth in azimuths:
        position = spot(azimuth, rng.uniform(0.9, 2.2), rng.uniform(-0.1, 0.5))
        room.sources.append(
            Source(
                position,
                random_turns(rng, room.seconds, talk_s, rest_s),
                "talker",
                rng.uniform(0.5, 1.2),
                rng.uniform(-0.5, 0.9),
            )
        )
    if (draw := rng.random()) < 0.2:
        room.sources.append(Source(spot(spare, 0.15, -0.1), random_turns(rng, room.seconds, 3, 3), "robot", 0.4))
    elif draw < 0.35:
        room.sources.append(Source(spot(spare, 2.0), random_turns(rng, room.seconds, 6, 3), "event", 0.6))
    return room
