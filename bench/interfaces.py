"""Every way to call the estimator, on a small head and on larger ones: the whole process's CPU for a window.

The ordinary video is the left camera and the first microphone, in H.264. It needs ffmpeg.
"""

import math
import shutil
import subprocess
import time

import edge_avloc
from bench.cost import hold_to_one_core
from bench.material import SHARED, exam_module, print_table
from bench.scaling import recording, ring
from bench.scoring import claim_once
from edge_avloc.capture.recording import Recording
from edge_avloc.demo import Scene
from edge_avloc.messages import WINDOW_S

HEADS = [((640, 480), 2, 16000), ((1280, 720), 4, 16000), ((1920, 1080), 8, 48000)]  # size, microphones, rate


def replay_ms(path, rig=None):
    snapshots = edge_avloc.replay(path, rig)
    next(snapshots)  # after the start-up
    started_s, windows = time.process_time(), sum(1 for _ in snapshots)
    return 1000 * (time.process_time() - started_s) / windows


def video_ms(folder, size):
    if not shutil.which("ffmpeg"):
        return None
    if not (film := folder.with_suffix(".mp4")).exists():
        inputs = ["-i", folder / "video.avi", "-i", folder / "audio.wav"]
        left = ["-vf", f"crop={size[0]}:{size[1]}:0:0", "-af", "pan=mono|c0=c0", "-preset", "veryfast"]
        subprocess.run(["ffmpeg", "-v", "error", *inputs, *left, film], check=True)
    fov_deg = math.degrees(2 * math.atan(size[0] / 2 / Scene(size=size).calibration.first.matrix[0, 0]))
    rig = folder.with_suffix(".toml")
    rig.write_text(f'[camera]\nkind = "single"\nfov_deg = {fov_deg}\n[microphones]\npositions_m = [[0, 0, 0]]\n')
    return replay_ms(film, rig)


def localizer_ms(folder, voices):
    """Every frame is pushed as BGR pixels, as a program that owns the camera has them."""
    localizer, spent_s, windows = edge_avloc.Localizer(folder / "rig.toml", voices=voices), 0.0, 0
    for window in Recording(folder):
        frames = [(frame.t, frame.colour()) for frame in window.frames]
        started_s = time.process_time()
        for t, (left, right) in frames:
            localizer.push_frame(left, t, right=right)
        localizer.push_sound(window.sound.samples, window.end_t - WINDOW_S, window.sound.rate_hz)
        windows += len(localizer.poll())
        localizer.events()
        spent_s += time.process_time() - started_s
    return 1000 * spent_s / windows


def main():
    if SHARED.is_dir():
        exam_module("score")  # which also points to the models there
    rows = []
    for size, microphones, rate_hz in HEADS:
        name = f"{size[0]}x{size[1]}, {microphones} microphones at {rate_hz // 1000} kHz"
        folder = recording(name, {"size": size, "microphones_m": ring(microphones), "rate_hz": rate_hz})
        localizer_ms(folder, True)  # compiles the kernels, if this is their first use
        claim_once()
        hold_to_one_core()
        costs_ms = replay_ms(folder), video_ms(folder, size), localizer_ms(folder, False), localizer_ms(folder, True)
        rows.append([name, size[0] * size[1] / math.prod(HEADS[0][0]), *costs_ms])
    print_table(["ms a window", "pixels", "replay, folder", "replay, video", "`Localizer`", "with voices"], rows)


if __name__ == "__main__":
    main()
