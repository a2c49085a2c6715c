"""Sound-only recordings of simulated rooms, with truth in the exam's format."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import soundfile
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation

from bench import noises
from bench.noises import HOP
from bench.propagation import RATE, Acoustics, unit

Span = tuple[float, float]


def ring(count, radius_m, turn_deg=45.0):
    angles = np.radians(turn_deg) + 2 * np.pi * np.arange(count) / count
    return radius_m * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(count)])


RESPEAKER = ring(4, 0.0323)


@dataclass
class Source:
    position_m: np.ndarray  # in the head frame
    turns: list[Span]
    kind: str = "talker"  # or "robot", "event" for a recorded sound that is not speech, or one of `noises.MADE_UP`
    level: float = 1.0  # at 1.5 m
    tilt: float = 0.0  # from -1, muffled, to 1, thin
    directivity: float = 1.0  # how much stronger it is toward the head than toward the walls
    speed_mps: float = 0.0  # round the head

    def at(self, t):
        angle = t * self.speed_mps / np.hypot(*self.position_m[:2])
        return Rotation.from_rotvec([0, 0, angle]).apply(self.position_m) if angle else self.position_m


@dataclass
class Room:
    microphones_m: np.ndarray
    sources: list[Source] = field(default_factory=list)
    rt60_s: float = 0.4
    snr_db: float = 25.0
    seconds: float = 20.0
    geometry_error: float = 0.0  # how far the microphones are from where the rig says, as a share of their spacing
    roughness: float = 0.0  # see `Acoustics`
    is_solid: bool = False  # whether the microphones are set in a sphere about the origin
    mounting: str = "open"  # what the rig says of that
    playback_delay_s: float | None = None  # of the loudspeaker behind the playback channel, if there is one
    peak: float = 0.5
    held_out: bool = False  # whether to use the voices and noises that nothing is fitted to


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
    """Beside the recording goes `direct.wav`: the talkers at the first microphone, without the room."""
    count, acoustics = round(room.seconds * RATE), _acoustics(room, rng)
    voices = list(rng.permutation(noises.recordings("voices/*", room.held_out)))
    mix, direct = _background(room, acoustics, count, rng), np.zeros(count)
    talkers, playback = [], np.zeros(count)
    for source in room.sources:
        played = dry = _dry(source, voices, room.held_out, count, rng) * _gate(source.turns, count)
        if source.kind == "robot":
            playback, played = dry, _through_loudspeaker(dry, room.playback_delay_s or 0.0, rng)
        heard, straight = acoustics.play(1.5 * source.level * _tilt(played, source.tilt), source.at, source.directivity)
        mix += heard
        if source.kind == "talker":
            direct += straight[0]
            talkers.append((source, _activity(dry)))
    gain = room.peak / np.abs(mix).max()
    channels = [*(gain * mix)] + [0.7 * playback / (np.abs(playback).max() + 1e-9)] * (
        room.playback_delay_s is not None
    )
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "audio.wav", np.column_stack(channels), RATE)
    soundfile.write(folder / "direct.wav", gain * direct, RATE)
    (folder / "rig.toml").write_text(_rig(room))
    turns = [turn for source in room.sources if source.kind == "robot" for turn in source.turns]
    reports = ({"t": t, "robot_speaking": t == turn[0]} for turn in turns for t in turn)
    _write_lines(folder / "events.jsonl", reports if room.playback_delay_s is None else [])
    all_round = np.linalg.matrix_rank((room.microphones_m - room.microphones_m[0])[:, :2], 1e-3) > 1
    rows = ({"t": round(k / 25, 2), "people": _people(talkers, k, bool(all_round))} for k in range(count // HOP))
    _write_lines(folder / "truth.jsonl", rows)
    return folder


def _acoustics(room, rng):
    error_m = room.geometry_error * np.ptp(room.microphones_m)
    microphones_m = room.microphones_m * rng.normal(1, room.geometry_error)
    microphones_m = microphones_m + rng.normal(0, error_m / 2, microphones_m.shape)
    spots_m = [source.at(t) for source in room.sources for t in np.arange(0, room.seconds, 0.5)]
    return Acoustics(microphones_m, room.is_solid, room.rt60_s, room.roughness, [*spots_m, spot(0, 2.0, 1.0)], rng)


def _background(room, acoustics, count, rng):
    """Diffuse noise, and each microphone's own."""
    path = rng.choice(noises.recordings("noise/steady/*", room.held_out))
    clip = noises.recorded(path, count + RATE, rng) if rng.random() < 0.5 else noises.hiss(count + RATE, rng)
    diffuse = 0
    for _ in range(2):  # one source alone would be coherent in every band
        tail = acoustics.tail(np.ones(3))
        diffuse += signal.oaconvolve(np.roll(clip, rng.integers(count))[None], tail, axes=1)[:, RATE : RATE + count]
    own = rng.standard_normal(diffuse.shape, np.float32) * 10 ** rng.uniform(-2.8, -1.5)
    return diffuse / diffuse.std() * 10 ** (-room.snr_db / 20) + own


def _dry(source, voices, held_out, count, rng):
    if source.kind in noises.MADE_UP:
        return noises.MADE_UP[source.kind](count, rng)
    if source.kind == "robot" and rng.random() < 0.2:
        return noises.tune(count, rng) + 0.5 * noises.clatter(count, rng)
    path = rng.choice(noises.recordings("noise/events/*", held_out)) if source.kind == "event" else voices.pop()
    return noises.recorded(path, count, rng)


def _through_loudspeaker(samples, delay_s, rng):
    """Late, without bass, and with its peaks squashed."""
    limit = np.exp(rng.uniform(np.log(4), np.log(30)))
    late = np.pad(limit * np.tanh(samples / limit), (round(delay_s * RATE), 0))[: len(samples)]
    return signal.sosfilt(signal.butter(2, rng.uniform(100, 400), "high", fs=RATE, output="sos"), late)


def _rig(room):
    count = len(room.microphones_m)
    lines = ["[microphones]", f"channels = {list(range(count))}", f'mounting = "{room.mounting}"']
    lines += [f"positions_m = {room.microphones_m.round(5).tolist()}"]
    return "\n".join(lines + [f"playback_channel = {count}"] * (room.playback_delay_s is not None)) + "\n"


def _people(talkers, k, all_round):
    people = []
    for number, (source, speaking) in enumerate(talkers, 1):
        x, y, _ = source.at(k / 25)
        person = {"id": number, "position_m": None, "azimuth_deg": round(float(np.degrees(np.arctan2(y, x))), 2)}
        people.append(person | {"visible": False, "speaking": bool(speaking[k]), "all_round": all_round})
    return people


def _write_lines(path: Path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _tilt(samples, tilt):
    tilted = signal.lfilter([1, -tilt], [1], samples) if tilt > 0 else signal.lfilter([1], [1, tilt], samples)
    return (tilted * samples.std() / (tilted.std() + 1e-12)).astype(np.float32)


def _gate(turns, count):
    gate = np.zeros(count, np.float32)
    for start, end in turns:
        span = gate[round(start * RATE) : round(end * RATE)]
        span[:] = signal.windows.tukey(len(span), 0.04 * RATE / max(len(span), 1))
    return gate


def _activity(dry):
    """The exam's meaning of speaking: within 25 dB of the loud parts, with pauses under 0.3 s bridged."""
    loud = noises.levels(dry) > 10 ** (-25 / 20)
    return ndimage.binary_opening(ndimage.binary_closing(loud, np.ones(8)), np.ones(3))


def random_turns(rng, seconds, talk_s, rest_s):
    turns, t = [], rng.uniform(0.1, 1.2 + rest_s)
    while t < seconds:
        turns.append((round(t, 2), round(t + 0.35 + rng.exponential(talk_s), 2)))
        t = turns[-1][1] + 0.6 + rng.exponential(rest_s)
    return turns


def random_room(rng):
    """Any array, up to three talkers who ignore each other, and often machines, other sounds or the robot's voice."""
    room = _random_head(rng)
    room.rt60_s, room.snr_db = np.exp(rng.uniform(np.log(0.12), np.log(0.95))), rng.uniform(3, 35)
    room.geometry_error, room.roughness = rng.uniform(0, 0.05), rng.uniform(0, 1)
    room.seconds, room.peak = 12.0, 10 ** rng.uniform(-1.5, -0.05)
    is_line = len(room.microphones_m) == 2
    *azimuths, other, another = apart(rng, rng.choice([1, 1, 1, 2, 2, 3]) + 2, 85 if is_line else 180, 22)
    talk_s, rest_s = [(0.3, 0.8), (2, 4), (3, 2), (8, 1.5), (30, 0.8)][rng.integers(5)]
    for azimuth in azimuths:
        range_m = np.exp(rng.uniform(np.log(0.6), np.log(4.0 if len(azimuths) == 1 else 2.5)))
        height_m = min(range_m * np.tan(np.radians(rng.triangular(-12, 5, 15 if is_line else 42))), 1.3)
        talker = Source(spot(azimuth, range_m, height_m), random_turns(rng, room.seconds, talk_s, rest_s))
        talker.level, talker.tilt = rng.uniform(0.5, 1.2) * (range_m / 1.5) ** 0.6, rng.uniform(-0.6, 0.9)
        talker.directivity = rng.uniform(0.9, 2.2)
        talker.speed_mps = rng.uniform(-1, 1) * min(range_m, 1.5) * (not is_line and rng.random() < 0.2 / len(azimuths))
        room.sources.append(talker)
    for azimuth in (other, another)[: rng.choice(3, p=[0.45, 0.35, 0.2])]:
        room.sources.append(_random_noise(rng, azimuth, room.seconds))
    if rng.random() < 0.22:
        position_m = unit(rng.normal(size=3)) * (np.abs(room.microphones_m).max() + rng.uniform(0.04, 0.2))
        turns = random_turns(rng, room.seconds, 4, 1.5)
        room.sources.append(Source(position_m, turns, "robot", 10 ** rng.uniform(-0.9, 0.2), directivity=1.5))
        room.playback_delay_s, room.peak = rng.uniform(0, 0.2) if rng.random() < 0.6 else None, 0.9
    return room


def lived_in(room, rng):
    """A quieter room, in which people also breathe, rustle and knock. Its array is often in a solid casing."""
    room.snr_db += 10
    for talker in [source for source in room.sources if source.kind == "talker"]:
        for kind, talk_s, rest_s in (("fan", 0.2, 0.8), ("clatter", 2.0, 2.0)):
            level, turns = talker.level * 10 ** rng.uniform(-1.7, -0.6), random_turns(rng, room.seconds, talk_s, rest_s)
            room.sources += [replace(talker, kind=kind, level=level, turns=turns)] * (rng.random() < 0.7)
    radii_m = np.linalg.norm(room.microphones_m, axis=1)
    room.is_solid |= bool(np.ptp(radii_m) < 1e-6 and len(radii_m) > 2 and rng.random() < 0.4)
    return room


def _random_head(rng):
    match rng.choice(
        ["pair", "ears", "triangle", "small", "ring", "tilted", "solid"], p=np.array([3, 2, 3, 5, 4, 1, 2]) / 20
    ):
        case "pair":
            return Room(ring(2, rng.uniform(0.025, 0.13), 90))
        case "ears":
            return Room(ring(2, rng.uniform(0.06, 0.1), 90), is_solid=True, mounting="head")
        case "triangle":
            return Room(ring(3, rng.uniform(0.04, 0.13), 60))
        case "small":
            return Room(ring(4, rng.uniform(0.025, 0.045), rng.choice([0, 45])))
        case "ring":
            rim = ring(rng.choice([4, 6, 6, 8]), rng.uniform(0.035, 0.11), 0)
            return Room(np.vstack([np.zeros(3), rim]) if len(rim) == 6 and rng.random() < 0.5 else rim)
        case "tilted":
            tilt = Rotation.from_euler("y", rng.uniform(-65, 65), degrees=True)
            return Room(tilt.apply(ring(rng.choice([4, 6]), rng.uniform(0.03, 0.1))))
    crown = unit(ring(4, 1.0) + np.outer(rng.uniform(0, 1.2, 2)[[0, 1, 1, 0]], [0, 0, 1]) + rng.normal(0, 0.1, (4, 3)))
    return Room(crown * rng.uniform(0.05, 0.1), is_solid=True, mounting=rng.choice(["open", "head"]))


def _random_noise(rng, azimuth, seconds):
    kind = rng.choice(["fan", "servo", "event", "clatter", "tune"], p=[0.27, 0.35, 0.16, 0.14, 0.08])
    is_on_board = rng.random() < {"servo": 0.8, "fan": 0.3}.get(kind, 0.0)
    position_m = spot(azimuth, rng.uniform(0.04, 0.15), rng.uniform(-0.2, -0.08))
    position_m = position_m if is_on_board else spot(azimuth, rng.uniform(0.5, 2.5), rng.uniform(-0.5, 0.5))
    turns = [(0.0, seconds)] if kind in ("fan", "servo") and rng.random() < 0.75 else random_turns(rng, seconds, 6, 3)
    return Source(position_m, turns, kind, np.linalg.norm(position_m) / 1.5 * 10 ** rng.uniform(-0.9, 0.05))
