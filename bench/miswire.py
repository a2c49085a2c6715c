"""Copies of a good recording, each with one thing wrong. The tests and `bench.doctor` share them."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import soundfile
import tomlkit

from edge_avloc.monitors.steered_response import placed
from edge_avloc.rig.acoustics import SOUND_MPS
from edge_avloc.rig.calibration import load_calibration, opencv_yaml
from edge_avloc.rig.settings import load_rig

SHORT_FRAMES = 100  # a video is slow to rewrite, so a changed one is cut, with its sound


def copy_of(scene, folder, *, sound=None, pictures=None, cameras=None, positions_m=None, channels=None):
    """`sound`, `pictures` and `cameras` are functions that change the samples, each frame and the calibration."""
    shutil.copytree(scene, folder, ignore=shutil.ignore_patterns("video.avi"), copy_function=shutil.copyfile)
    folder.chmod(0o755)
    samples, rate = soundfile.read(scene / "audio.wav", always_2d=True)
    if pictures:
        _rewrite_video(scene / "video.avi", folder / "video.avi", pictures)
        samples = samples[: SHORT_FRAMES * rate // 25]
    elif (scene / "video.avi").exists():
        (folder / "video.avi").symlink_to(scene / "video.avi")
    soundfile.write(folder / "audio.wav", np.clip(sound(samples) if sound else samples, -1, 1), rate, "PCM_16")
    if cameras:
        (folder / "stereo.yml").write_text(opencv_yaml(cameras(load_calibration(load_rig(scene / "rig.toml")))))
    rig = tomlkit.loads((scene / "rig.toml").read_text())
    if positions_m is not None:
        rig["microphones"]["positions_m"] = np.round(positions_m, 5).tolist()
        if len(positions_m) != len(rig["microphones"]["channels"]):
            rig["microphones"].update(channels=list(range(len(positions_m))), mounting="open")
    if channels:
        rig["microphones"]["channels"] = channels
    (folder / "rig.toml").write_text(tomlkit.dumps(rig))
    return folder


def _rewrite_video(source, target, change):
    reader = cv2.VideoCapture(str(source))
    writer = cv2.VideoWriter(str(target), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"MJPG"), 25, (1280, 480))
    for _ in range(SHORT_FRAMES):
        writer.write(change(reader.read()[1]))
    writer.release()


def swapped(samples):
    return samples[:, ::-1]


def rotated(samples):
    return np.roll(samples, 1, axis=1)


def with_first(samples, channel):
    return np.column_stack([np.broadcast_to(channel, len(samples)), samples[:, 1:]])


def beamformed(samples):
    """As a ReSpeaker's channel 0: a louder mix of the microphones, some 20 ms late."""
    return with_first(samples, 2 * np.roll(samples.mean(axis=1), 320))


def hissing(samples):
    return with_first(samples, samples[:, 0] + np.random.default_rng(0).normal(0, samples.std(), len(samples)))


def turned(calibration, degrees):
    """As if the second camera had moved: (pitch, yaw, roll)."""
    return replace(calibration, rotation=cv2.Rodrigues(np.radians(degrees))[0] @ calibration.rotation)


def pair(scene, turn_deg=0.0, scale=1.0):
    return placed(np.array(load_rig(scene / "rig.toml").microphones.positions_m), turn_deg, scale)


def ring(count, radius_m=0.0323):
    """Flat, above and behind the lenses, with the first microphone in front."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([radius_m * np.cos(angles) - 0.04, radius_m * np.sin(angles), np.full(count, 0.06)])


def heard_by(scene, positions_m, rate=16000):
    """A function that gives the scene's sound as an array would hear it: from the talker, with random reflections."""
    truth = [json.loads(line)["people"] for line in (scene / "truth.jsonl").read_text().splitlines()]
    rng, hop = np.random.default_rng(0), rate // 25
    hertz, taper = np.fft.rfftfreq(4 * hop, 1 / rate), np.hanning(2 * hop + 1)[:-1]

    def arriving(point_m):
        delays_s = (np.linalg.norm(positions_m - point_m, axis=1) - np.linalg.norm(point_m)) / SOUND_MPS
        return np.exp(-2j * np.pi * hertz[:, None] * delays_s)

    late = [np.exp(-2j * np.pi * hertz[:, None] * rng.uniform(0.002, 0.03)) for _ in range(12)]
    echoes = sum(0.2 * delay * arriving(3 * rng.normal(size=3)) for delay in late)

    def sound(samples):
        heard, point_m = np.zeros((len(samples) + 4 * hop, len(positions_m))), np.array([-2.0, 0.0, 0.0])
        for k, people in enumerate(truth[1 : len(samples) // hop - 1]):
            point_m = next((np.array(person["position_m"]) for person in people if person["speaking"]), point_m)
            spectrum = np.fft.rfft(taper * samples[k * hop : (k + 2) * hop, 0], 4 * hop)
            heard[k * hop : (k + 4) * hop] += np.fft.irfft(spectrum[:, None] * (arriving(point_m) + echoes), axis=0)
        return heard[: len(samples)] + rng.normal(0, 0.02 * samples.std(), (len(samples), len(positions_m)))

    return sound


# What to change, and the code that must be reported.
FAULTS = {
    "silent channel": ({"sound": lambda x: with_first(x, 0.0)}, "silent_channel"),
    "identical channels": ({"sound": lambda x: with_first(x, x[:, 1])}, "identical_channels"),
    "clipping": ({"sound": lambda x: x * 0.6 / x.std()}, "clipping"),
    "processed channel": ({"sound": beamformed}, "processed_channel"),
    "inverted channel": ({"sound": lambda x: with_first(x, -x[:, 0])}, "inverted_channel"),
    "hissing channel": ({"sound": hissing}, "hissing_channel"),
    "channel 2 ms late": ({"sound": lambda x: with_first(x, np.roll(x[:, 0], 32))}, "delayed_channel"),
    "swapped microphones": ({"sound": swapped}, "swapped_microphones"),
    "swapped cameras": ({"pictures": lambda frame: np.roll(frame, 640, axis=1)}, "swapped_cameras"),
    "too little light": ({"pictures": lambda frame: frame // 12}, "dark"),
    "lens tilted 1 degree": ({"cameras": lambda cameras: turned(cameras, [1.0, 0, 0])}, "calibration_mismatch"),
    "baseline doubled": (
        {"cameras": lambda cameras: replace(cameras, translation_m=2 * cameras.translation_m)},
        "wrong_range_scale",
    ),
}
