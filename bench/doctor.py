"""What `doctor`, the service's own warnings and `calibrate microphones` find, and what the warnings cost.

python -m bench.doctor PART SCENES...    SCENES are folders that the exam's composer wrote
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from bench import miswire
from bench.material import exam_module
from edge_avloc.capture.recording import Recording
from edge_avloc.commands import calibrate_microphones, doctor
from edge_avloc.errors import InputError
from edge_avloc.monitors.steered_response import placed
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import load_rig

RINGS = ((3, 0.05), (4, 0.0323), (6, 0.0463), (8, 0.05))  # microphones, and radius


def printed(command, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        command.main(*arguments)
    return output.getvalue()


def diagnosis(recording):
    return [problem["code"] for problem in json.loads(printed(doctor, recording, None, False, True))["problems"]]


def first_warnings(recording):
    """When the service first raised each fault."""
    source, times = Recording(recording), {}
    pipeline = Pipeline(source.rig)
    for window in source:
        pipeline.step(window)
        times = dict.fromkeys(pipeline.faults, window.end_t) | times
    return times


def speaker_error(recording, rig_path=None):
    source, score = Recording(recording, rig_path), exam_module("score")
    pipeline = Pipeline(source.rig)
    messages = [msgspec.to_builtins(pipeline.step(window)) for window in source]
    return score.score(score.read(recording / "truth.jsonl"), messages).figures()["speaker_error_%"]


def good(scenes, _):
    found = Counter(f"{code} in {scene.name}" for scene in scenes for code in diagnosis(scene))
    print(f"{len(scenes)} good recordings: {dict(found)}")


def cost(scenes, _):
    """CPU time within the monitors' calls."""
    spent, windows = Counter(), 0

    def timed(owner, name):
        method = getattr(owner, name)

        def call(*arguments):
            started = time.thread_time()
            result = method(*arguments)
            spent[f"{type(owner).__name__}.{name}"] += time.thread_time() - started
            return result

        setattr(owner, name, call)

    for scene in scenes:
        source = Recording(scene)
        pipeline = Pipeline(source.rig)
        for name in ("check", "compare"):
            timed(pipeline.monitors.microphones, name)
        for name in ("is_usable", "compare", "examine") if pipeline.monitors.camera else ():
            timed(pipeline.monitors.camera, name)
        windows += sum(1 for window in source if pipeline.step(window))
    for name, seconds in spent.items():
        print(f"{name:30} {1000 * seconds / windows:.4f} ms a window")


def faults(scenes, scratch):
    for name, (change, code) in miswire.FAULTS.items():
        copies = [miswire.copy_of(scene, scratch / f"{name}{n}", **change) for n, scene in enumerate(scenes)]
        found, times = [diagnosis(copy) for copy in copies], [first_warnings(copy).get(code) for copy in copies]
        hits = sum(code in codes for codes in found)
        others = {other for codes in found for other in codes} - {code}
        print(f"{name:22} doctor {hits} of {len(found)}, service at {times} s", *others)


def swaps(scenes, scratch):
    """How soon the service mends channels that are each one place out."""
    times, missed = [], []
    for n, scene in enumerate(scene for scene in scenes if (scene / "video.avi").exists() and scene.name != "empty"):
        t = first_warnings(miswire.copy_of(scene, scratch / str(n), sound=miswire.rotated)).get("swapped_microphones")
        times, missed = ([*times, t], missed) if t else (times, [*missed, scene.name])
    print(f"Found in {len(times)}, after a median of {np.median(times):.1f} s: {times}. Missed in {missed}.")


def calibration(scenes, scratch):
    for n, scene in enumerate(scenes):
        line = f"{scene}: speaker error {speaker_error(scene):.1f}"
        for scale in (0.7, 1.3):
            wrong = miswire.copy_of(
                scene, scratch / f"{n}-{scale}", sound=miswire.swapped, positions_m=miswire.pair(scene, scale=scale)
            )
            try:
                printed(calibrate_microphones, wrong, None, wrong / "new.toml")
                line += f"; x{scale}: {speaker_error(wrong):.1f} -> {speaker_error(wrong, wrong / 'new.toml'):.1f}"
            except InputError as error:
                line += f"; {str(error).split('. ')[1]}"
        print(line, flush=True)


def spacing(scenes, scratch):
    for n, scene in enumerate(scenes):
        for scale in (0.75, 1.3):
            wrong = miswire.copy_of(scene, scratch / f"{n}-{scale}", positions_m=miswire.pair(scene, scale=scale))
            try:
                print(scene, printed(calibrate_microphones, wrong, None, wrong / "new.toml").splitlines()[0])
            except InputError as error:
                print(scene, str(error).split(". ")[1])


def arrays(scenes, scratch):
    rng = np.random.default_rng(0)
    for n, scene in enumerate(scenes):
        for count, radius_m in RINGS:
            stated_m, own = miswire.ring(count, radius_m), np.arange(count)
            cases = {"good": (own, 0), "rotated": (np.roll(own, 1), 0), "turned": (own, 40)}
            for name, (order, turn_deg) in (cases | {"shuffled": (rng.permutation(count), 0)}).items():
                true_m = placed(stated_m[order], float(turn_deg))
                folder = scratch / f"{n}-{count}-{name}"
                miswire.copy_of(scene, folder, sound=miswire.heard_by(scene, true_m), positions_m=stated_m)
                started = time.monotonic()
                try:
                    printed(calibrate_microphones, folder, None, folder / "new.toml")
                    new = load_rig(folder / "new.toml").microphones
                    error_m = np.linalg.norm(np.array(new.positions_m) - true_m[new.channels], axis=1).max()
                    result = f"within {1000 * error_m:.1f} mm in {time.monotonic() - started:.1f} s"
                except InputError as error:
                    result = str(error).split(". ")[1]
                print(f"{scene} {count} {name} {order}: doctor {diagnosis(folder)}; calibrated {result}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (good, cost, faults, swaps, calibration, spacing, arrays)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("scenes", type=Path, nargs="+")
    options = parser.parse_args()
    exam_module("score")  # which also points at the models
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options.scenes, Path(folder))
