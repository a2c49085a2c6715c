"""`edge-avloc demo`: a built-in conversation through the real pipeline."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.live import Live

from edge_avloc.demo import Scene, windows, write_rig
from edge_avloc.demo.score import Score
from edge_avloc.demo.top_view import plain_line, top_view
from edge_avloc.messages import Snapshot
from edge_avloc.pipeline import Pipeline


def main(fast: bool) -> None:
    scene, console = Scene(unseen_voice=True), Console()
    print("Three people talk in front of a robot, and a fourth out of its sight.", flush=True)
    print("Starting. The first run takes longer, as it compiles the estimator.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        pipeline = Pipeline(write_rig(scene, Path(folder)), scene.size)
    score = Score(scene)

    def snapshots() -> Iterator[Snapshot]:
        started = time.monotonic()
        for window in windows(scene):
            snapshot = pipeline.step(window)
            score.add(snapshot)
            if not fast:
                time.sleep(max(0.0, started + snapshot.t - time.monotonic()))
            yield snapshot

    if console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False) as live:
            for snapshot in snapshots():
                live.update(top_view(scene, snapshot), refresh=True)
    else:
        for _, alike in itertools.groupby(snapshots(), lambda s: [(person.id, person.speaking) for person in s.people]):
            print(plain_line(next(alike)), flush=True)
    print(score)
