"""`edge-avloc replay`: run a recording through the pipeline."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import track

from edge_avloc.capture.recording import Recording
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Snapshot
from edge_avloc.pipeline import Pipeline
from edge_avloc.service.publisher import Publisher
from edge_avloc.viewer.figure import Figure
from edge_avloc.viewer.video import VideoOutput

log = logging.getLogger(__name__)
RECORDING_FILES = ("audio.*", "video.avi", "video.mp4", "video.mkv", "video_times.txt", "events.jsonl", "rig.toml")


def main(recording: Path, rig_path: Path | None, jsonl: Path | None, publish: bool, video: Path | None) -> None:
    source = Recording(recording, rig_path)
    inputs = [source.rig.path, *source.rig.calibration_paths, *(p for n in RECORDING_FILES for p in recording.glob(n))]
    inputs += [recording / name for name in RECORDING_FILES]  # a new video.avi would hide the recording's video.mp4
    for output in (jsonl, video):
        if output and output.resolve() in [path.resolve() for path in inputs]:
            raise InputError(f"{output} is part of the recording. Choose another name for the output.")
    if jsonl and video and jsonl.resolve() == video.resolve():
        raise InputError(f"--jsonl and --video both name {video}. Give each its own file.")
    summary, console = Summary(), Console(stderr=True)
    with ExitStack() as stack:
        if video:
            figure = Figure(source.rig)
            film = stack.enter_context(closing(VideoOutput(video, figure.size)))
        pipeline = Pipeline(source.rig, source.picture_size)
        outputs: list[Callable[[Snapshot], object]] = [summary.add]
        if publish:
            outputs.append(_at_real_speed(stack.enter_context(closing(Publisher(source.rig.network.publish)))))
        if jsonl:  # opened last, so that a run which cannot start leaves an old file whole
            try:
                file = stack.enter_context(jsonl.open("wb"))
            except OSError as error:
                raise InputError(f"Cannot write {jsonl}: {error.strerror}. Choose another path.") from None
            outputs.append(lambda snapshot: file.write(msgspec.json.encode(snapshot) + b"\n"))
        total, quiet = source.duration_s // WINDOW_S or None, not console.is_terminal
        for window in source if quiet else track(source, "Replaying", total, console=console, transient=True):
            snapshot = pipeline.step(window)
            for deliver in outputs:
                deliver(snapshot)
            if video:
                film.write(figure.draw(window, snapshot, pipeline.internals()))
    for warning in (*source.warnings, *summary.warnings):
        log.warning(f"Warning: {warning}")
    print(summary)


def _at_real_speed(publisher: Publisher) -> Callable[[Snapshot], None]:
    started = time.monotonic()

    def send(snapshot: Snapshot) -> None:
        time.sleep(max(0.0, started + snapshot.t - time.monotonic()))
        publisher.send(snapshot)

    return send


class Summary:
    """Who was there, how long each spoke, and what it cost."""

    def __init__(self) -> None:
        self.windows = 0
        self.compute_ms = 0.0
        self.present: Counter[int] = Counter()
        self.speaking: Counter[int] = Counter()
        self.warnings: dict[str, None] = {}

    def add(self, snapshot: Snapshot) -> None:
        self.windows += 1
        self.compute_ms += snapshot.compute_ms
        self.present.update(person.id for person in snapshot.people)
        self.speaking.update(person.id for person in snapshot.people if person.speaking)
        self.warnings.update(dict.fromkeys(snapshot.health.warnings))

    def __str__(self) -> str:
        mean_ms = self.compute_ms / max(self.windows, 1)
        lines = [f"{self.windows * WINDOW_S:.1f} s in {self.windows} windows of {mean_ms:.1f} ms of compute each."]
        lines += [
            f"Person {person}: there for {windows * WINDOW_S:.1f} s, spoke for {self.speaking[person] * WINDOW_S:.1f} s"
            for person, windows in sorted(self.present.items())
        ]
        return "\n".join(lines if self.present else [*lines, "Nobody was seen or heard."])
