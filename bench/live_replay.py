"""The live service beside replay: their scores, and their CPU time for a window.

python -m bench.live_replay SCENE...

Replay runs twice: flat out, and paced at one window in 120 ms, where caches go cold between windows as they do live.
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import fmean

import msgspec

from bench.live_head import Service, VirtualHead
from bench.material import exam_module
from edge_avloc.capture.recording import Recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.pipeline import Pipeline
from edge_avloc.runtime.process import claim_process

LEAD_S = 4.0  # for the service to start
MOST_OVER_PACED = 1.2
MEASURES = ("speaker_error_%", "track_error_%", "position_p50_cm")


def thread_cpu_ms(pid: int) -> Counter:
    """The main thread, and the others by order and name. `threaded-ml` is PulseAudio's client library."""
    spent = Counter()
    for order, task in enumerate(sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda task: int(task.name))):
        name = "main" if task.name == str(pid) else f"{order}:{(task / 'comm').read_text().strip()}"
        spent[name] += int((task / "schedstat").read_text().split()[0]) / 1e6
    return spent


def live(scene: Path) -> tuple[list[dict], dict[str, float]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(VirtualHead(scene, LEAD_S)) as head,
        closing(Service(head.write_rig(Path(folder)), head.env)) as service,
    ):
        print(f"  first message after {service.wait()['received_t'] - service.start_t:.2f} s")
        first = service.wait(lambda message: message["t"] > head.start_t + 1)
        before = thread_cpu_ms(service.process.pid)
        last = service.wait(lambda message: message["t"] > head.start_t + head.loop_s, head.loop_s + 10)
        spent = thread_cpu_ms(service.process.pid) - before
    messages = [message | {"t": message["t"] - head.start_t} for message in service.messages]
    return messages, {name: ms / (last["seq"] - first["seq"]) for name, ms in spent.most_common()}


def replay(scene: Path, pause_s: float) -> tuple[list[dict], float]:
    recording = Recording(scene)
    pipeline, lines = Pipeline(recording.rig, recording.picture_size), []
    claim_process()
    started = time.process_time()
    for window in recording:
        lines.append(msgspec.json.encode(pipeline.step(window)))
        time.sleep(pause_s)
    cpu_ms = 1000 * (time.process_time() - started) / len(lines)
    return [msgspec.json.decode(line) for line in lines], cpu_ms


def main(scenes: list[Path]) -> bool:
    score, passed = exam_module("score"), True
    for scene in scenes:
        print(scene.name)
        (replayed, replay_ms), (_, paced_ms) = replay(scene, 0), replay(scene, WINDOW_S)
        messages, threads_ms = live(scene)
        truth = score.read(scene / "truth.jsonl")
        ours, theirs = (score.score(truth, run).figures() for run in (messages, replayed))
        for measure in MEASURES:
            print(f"  {measure}: {ours[measure]:.1f} live, {theirs[measure]:.1f} in replay")
        skipped = messages[-1]["seq"] - messages[0]["seq"] + 1 - len(messages)
        print(f"  {skipped} seq skipped, {messages[-1]['health']['overruns']} overruns")
        live_ms = sum(threads_ms.values())
        print(f"  CPU a window: {live_ms:.2f} ms live;", ", ".join(f"{n} {ms:.2f}" for n, ms in threads_ms.items()))
        print(f"  of which compute_ms counts {fmean(m['compute_ms'] for m in messages if m['t'] > 1):.2f}")
        print(f"  {live_ms / replay_ms:.2f} times replay ({replay_ms:.2f} ms)", end=", ")
        print(f"{live_ms / paced_ms:.2f} times paced replay ({paced_ms:.2f} ms)")
        own_ms = sum(ms for name, ms in threads_ms.items() if "threaded-ml" not in name)
        print(f"  {own_ms / paced_ms:.2f} times without the sound server's library, which a board with ALSA lacks")
        passed &= live_ms <= MOST_OVER_PACED * paced_ms
        passed &= not skipped and all(abs(ours[measure] - theirs[measure]) <= 3 for measure in MEASURES[:2])
    return passed


if __name__ == "__main__":
    sys.exit(not main([Path(scene) for scene in sys.argv[1:]]))
