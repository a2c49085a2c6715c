"""What each way in costs before the pipeline: CPU time for a window, small and large.

python -m bench.inputs

Reading is everything up to a whole `Window`. Decoding is one frame in grey and one in colour, at about 640 across.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from bench.material import SHARED
from edge_avloc.capture.recording import Recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.settings import Rig
from edge_avloc.runtime.process import claim_process
from edge_avloc.windows.cutter import Cutter
from edge_avloc.windows.pushes import checked_frame, checked_samples
from edge_avloc.windows.window import Window

SECONDS, FPS, BLOCK_S = 4, 25, 0.01
HEADS = [((640, 480), 1, 16000), ((1280, 720), 4, 16000), ((1920, 1080), 8, 48000)]  # size, microphones, rate


def record(folder: Path, size: tuple[int, int], microphones: int, rate_hz: int) -> None:
    """A recording of a film in MJPEG, and beside it the same as an ordinary video."""
    noise = np.random.default_rng(0).normal(0, 0.02, (SECONDS * rate_hz, microphones))
    soundfile.write(folder / "audio.wav", noise, rate_hz)
    positions_m = [[0, index / 50, 0] for index in range(microphones)]
    (folder / "rig.toml").write_text(
        f'[camera]\nkind = "single"\nfov_deg = 70\n[microphones]\npositions_m = {positions_m}\n'
    )
    film = ["ffmpeg", "-v", "error", "-t", str(SECONDS), "-i", SHARED / "data/films/kitchen.mp4"]
    film += ["-s", f"{size[0]}x{size[1]}"]
    subprocess.run([*film, "-an", "-c:v", "mjpeg", "-q:v", "4", folder / "video.avi"], check=True)
    subprocess.run([*film, "-preset", "veryfast", folder / "film.mp4"], check=True)


def pushed(rig: Rig, pixels: np.ndarray, rate_hz: int) -> Iterable[Window]:
    """What `Localizer` does with BGR frames, and int16 in blocks of 10 ms."""
    cutter, block = Cutter(rig, str), np.ones((round(BLOCK_S * rate_hz), rig.microphones.channels_needed), np.int16)
    for step in range(round(SECONDS / BLOCK_S)):
        if step % round(1 / FPS / BLOCK_S) == 0:
            cutter.push_frame(checked_frame(rig.camera, step * BLOCK_S, pixels, None, None, None))
        cutter.push_sound(checked_samples(block, rig.microphones), step * BLOCK_S, rate_hz)
        if cutter.has_sound():
            yield cutter.cut()


def costs_ms(windows: Iterable[Window]) -> list[float]:
    def timed(work: Callable[[], object]) -> float:
        started_s = time.process_time()
        work()
        return time.process_time() - started_s

    decoding_s, started_s = np.zeros(2), time.process_time()
    for window in windows:
        for frame in window.frames[-1:]:
            shrink = 2 if frame.size[0] >= 1280 else 1
            decoding_s += timed(partial(frame.grey, shrink)), timed(partial(frame.colour, shrink))
    reading_s = time.process_time() - started_s - decoding_s.sum()
    return [1000 * seconds * WINDOW_S / SECONDS for seconds in (reading_s, *decoding_s)]


def main() -> None:
    assert shutil.which("ffmpeg"), "This needs ffmpeg."
    claim_process()
    print("| head | way in | reading, ms | grey, ms | colour, ms |\n| --- | --- | --- | --- | --- |")
    for size, microphones, rate_hz in HEADS:
        with tempfile.TemporaryDirectory() as name:
            record(folder := Path(name), size, microphones, rate_hz)
            recording, pixels = Recording(folder), next(iter(Recording(folder))).frames[0].colour()[0]
            ways = {
                "folder, MJPEG": recording,
                "video, H.264 and AAC": Recording(folder / "film.mp4"),
                "pushes": pushed(recording.rig, pixels, rate_hz),
            }
            for way, windows in ways.items():
                cells = " | ".join(f"{ms:.2f}" for ms in costs_ms(windows))
                print(f"| {size[0]}x{size[1]}, {microphones} at {rate_hz // 1000} kHz | {way} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
