"""What the view costs, live and as a video: python -m bench.view SCENE"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import psutil

from bench.live_head import Service, VirtualHead, healthy
from edge_avloc.capture.recording import Recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.pipeline import Pipeline
from edge_avloc.viewer.video import FigureVideo

PICTURE, CHART = (492, 369), (492, 273)
SCREENS = {  # what the page asks for
    "no page": None,
    "a laptop": {
        "sizes": {"First camera": PICTURE, "Second camera": PICTURE, "From above": CHART, "Time differences": CHART}
    },
    "a phone": {"sizes": {"First camera": (374, 280), "From above": (374, 290)}, "zoom": 3},
}


def watch(port: int, key: str, wish: dict | None, seconds: float) -> tuple[int, int]:
    """Asks as the page does. Returns the windows and the bytes that came."""
    deadline, sizes = time.monotonic() + seconds, []
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while wish and time.monotonic() < deadline:
            connection.request("GET", "/state.json?" + urlencode({"key": key, "wish": json.dumps(wish)}))
            if (state := connection.getresponse().read()).startswith(b'{"snapshot"'):
                sizes.append(len(state))
    time.sleep(max(0.0, deadline - time.monotonic()))
    return len(sizes), sum(sizes)


def measure_page(head: VirtualHead, folder: Path) -> None:
    path = head.write_rig(folder)
    command = [sys.executable, "-m", "edge_avloc", "view", "--rig", path, "--port", "0"]
    with closing(Service(path, head.env)) as service, subprocess.Popen(command, stdout=-1, text=True) as viewer:
        try:
            port, key = re.search(r":(\d+)/\?key=(\w+)", viewer.stdout.readline()).groups()
            service.wait(healthy, 180)
            processes, windows = (
                [psutil.Process(each.pid) for each in (service.process, viewer)],
                head.loop_s / WINDOW_S,
            )
            for name, wish in SCREENS.items():
                before_s = [sum(process.cpu_times()[:2]) for process in processes]
                shown, sent = watch(int(port), key, wish, head.loop_s)
                service_s, viewer_s = (sum(p.cpu_times()[:2]) - then_s for p, then_s in zip(processes, before_s))
                print(
                    f"{name}: service {1000 * service_s / windows:.1f} ms a window; viewer "
                    f"{1000 * viewer_s / (shown or windows):.1f} ms and {sent / 1000 / (shown or 1):.0f} kB "
                    f"for each of {shown} shown, in {processes[1].memory_info().rss / 1e6:.0f} MB"
                )
        finally:
            viewer.terminate()


def measure_video(scene: Path, folder: Path) -> None:
    recording, spent_s, windows = Recording(scene), 0.0, 0
    pipeline = Pipeline(recording.rig)
    with FigureVideo(folder / "out.mp4", recording.rig) as video:
        for window in recording:
            snapshot, started_s = pipeline.step(window), time.process_time()
            video.add(window, snapshot, pipeline.internals)
            spent_s, windows = spent_s + time.process_time() - started_s, windows + 1
    print(f"--video: {1000 * spent_s / windows:.0f} ms a window")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    scene = parser.parse_args().scene
    with tempfile.TemporaryDirectory() as folder:
        measure_video(scene, Path(folder))
        with closing(VirtualHead(scene)) as head:
            measure_page(head, Path(folder))


if __name__ == "__main__":
    main()
