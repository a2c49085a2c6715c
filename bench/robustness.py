"""How the scenes' errors move when the sound or the video is not as the composer made it."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import soundfile
from scipy import signal

from bench.material import print_table
from bench.scoring import held_out_seeds, pooled_in_parallel, replay, scenes_in, tally


def with_sound(folder, gain=1.0, offset=0.0, rate=16000):
    samples, old_rate = soundfile.read(folder / "audio.wav")
    with tempfile.TemporaryDirectory() as copy:
        for file in set(folder.iterdir()) - {folder / "audio.wav"}:
            Path(copy, file.name).symlink_to(file)
        changed = gain * signal.resample_poly(samples, rate, old_rate) + offset
        soundfile.write(Path(copy, "audio.wav"), changed, rate, "PCM_16")
        return tally(folder, replay(Path(copy)))


def with_frames(folder, change):
    """`change` takes a frame, and gives another with its time of arrival, or None to drop it."""

    def windows(recording):
        waiting = []
        for window in recording:
            waiting += filter(None, map(change, window.frames))
            window.frames = [frame for frame, arrival_t in waiting if arrival_t <= window.end_t + 1e-6]
            waiting = waiting[len(window.frames) :]
            yield window

    return tally(folder, replay(folder, windows))


def slower(frame):
    return (frame, frame.t) if round(25 * frame.t) % 5 in (0, 2, 3) else None


def grey(frame):
    return replace(frame, pictures=tuple(frame.grey())), frame.t


def arriving_late(frame):
    return frame, frame.t + 0.06


def stamped_late(frame):
    return replace(frame, t=frame.t + 0.06), frame.t + 0.06


CHANGES = {
    "none": with_sound,
    "30 dB quieter, in 16 bits": partial(with_sound, gain=10**-1.5),
    "DC offset of 0.05": partial(with_sound, offset=0.05),
    "44.1 kHz": partial(with_sound, rate=44100),
    "48 kHz": partial(with_sound, rate=48000),
    "15 fps": partial(with_frames, change=slower),
    "grey": partial(with_frames, change=grey),
    "frames arrive 60 ms late": partial(with_frames, change=arriving_late),
    "frames are stamped 60 ms late": partial(with_frames, change=stamped_late),
}


def main():
    scenes = scenes_in(held_out_seeds(__doc__))
    results = {name: pooled_in_parallel(job, scenes) for name, job in CHANGES.items()}
    measures = ["speaker_error_%", "track_error_%"]
    print_table(
        ["change", *measures], [[name, *(figures[key] for key in measures)] for name, figures in results.items()]
    )


if __name__ == "__main__":
    main()
