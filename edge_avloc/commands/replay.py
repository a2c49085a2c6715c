"""`edge-avloc replay`: run a video or a recording through the pipeline."""

import itertools
import logging
import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from edge_avloc.capture.recording import Recording
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Snapshot
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import Rig
from edge_avloc.runtime.process import claim_process
from edge_avloc.service.publisher import Publisher
from edge_avloc.service.voices import VoiceServer
from edge_avloc.turn_files import TurnFile
from edge_avloc.voices.folder import VoiceFolder
from edge_avloc.windows.window import Window

log = logging.getLogger(__name__)


def main(
    recording: Path,
    rig_path: Path | None,
    jsonl: Path | None,
    turns: Path | None,
    voices: Path | None,
    publish: bool,
    video: Path | None,
    from_s: float | None,
    to_s: float | None,
) -> None:
    source, summary = Recording(recording, rig_path), Summary()
    rig = source.rig
    _check_outputs(source, {"--jsonl": jsonl, "--turns": turns, "--video": video}, voices)
    if not video and (from_s, to_s) != (None, None):
        raise InputError("--from and --to choose what --video shows. Add --video FILE, or leave them out.")
    with (
        ExitStack() as stack
    ):  # all that can be refused comes before the pipeline, and no old file is touched till then
        turn_file = TurnFile(turns, recording) if turns else None
        film = None
        if video:
            from edge_avloc.viewer.video import FigureVideo  # sound alone needs none of its libraries

            film = stack.enter_context(FigureVideo(video, rig, from_s, to_s))
        publisher = stack.enter_context(closing(Publisher(rig.network.publish))) if publish else None
        voice_folder = stack.enter_context(closing(VoiceFolder(voices))) if voices else None
        pipeline = Pipeline(rig, source.picture_size)
        broadcast = stack.enter_context(closing(Broadcast(publisher, rig))) if publisher else None
        claim_process()
        messages = stack.enter_context(jsonl.open("wb")) if jsonl else None
        for window in _with_progress(source):
            summary.add(snapshot := pipeline.step(window))
            if messages:
                messages.write(msgspec.json.encode(snapshot) + b"\n")
            if turn_file:
                turn_file.add(snapshot)
            if voice_folder:
                voice_folder.add(snapshot, pipeline)
            if broadcast:
                broadcast.add(snapshot, pipeline)
            if film:
                film.add(window, snapshot, pipeline.internals)
                if film.is_complete and not (jsonl or turns or voices or publish):
                    break
        if turn_file:
            turn_file.write()
    for warning in (*source.warnings, *summary.warnings):
        log.warning(f"Warning: {warning}")
    print(summary)


def _check_outputs(source: Recording, files: dict[str, Path | None], voices: Path | None) -> None:
    named = {option: path for option, path in files.items() if path}
    for path in named.values():
        if source.includes(path):
            raise InputError(f"{path} is part of the recording. Choose another name for the output.")
        if path.is_dir() or not os.access(path if path.exists() else f"{path.parent}/.", os.W_OK):
            raise InputError(f"Cannot write {path}. Choose a file in a folder that exists and that you may change.")
    for (option, path), (other_option, other_path) in itertools.combinations(named.items(), 2):
        if path.resolve() == other_path.resolve():
            raise InputError(f"{option} and {other_option} both name {path}. Give each its own file.")
    if voices and not source.rig.microphones:
        raise InputError(f"--voices needs sound, and {source.rig.path} has none. Leave it out.")


def _with_progress(source: Recording) -> Iterable[Window]:
    if not os.isatty(2):
        return source
    from rich.console import Console  # slow to import
    from rich.progress import track

    return track(
        source, "Replaying", source.duration_s // WINDOW_S or None, console=Console(stderr=True), transient=True
    )


class Broadcast:
    """Serves the messages and the voices as the live service does, at real speed."""

    def __init__(self, publisher: Publisher, rig: Rig) -> None:
        self._publisher = publisher
        self._voices = VoiceServer(rig.network) if rig.network.tap and rig.microphones else None
        self._started_t: float | None = None

    def add(self, snapshot: Snapshot, pipeline: Pipeline) -> None:
        self._started_t = self._started_t or time.monotonic()
        time.sleep(max(0.0, self._started_t + snapshot.t - time.monotonic()))
        self._publisher.send(snapshot)
        if self._voices:
            self._voices.offer(snapshot, pipeline)

    def close(self) -> None:
        if self._voices:
            self._voices.close()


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
