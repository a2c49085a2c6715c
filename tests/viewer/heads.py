"""The demo's scene through every kind of head, and a service that plays it on a real tap."""

import functools
import itertools
import math
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np

from edge_avloc import demo
from edge_avloc.messages import WINDOW_S
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import Camera, Microphones
from edge_avloc.service.tap import Tap
from edge_avloc.windows.window import Frame, Sound

SCENE = demo.Scene(people=2, seconds=2.4)  # the person on the left speaks from 1 s on
KINDS = ("stereo", "single", "depth", "rotated", "one microphone", "sound only", "camera only", "webcam")
changed = msgspec.structs.replace


@functools.cache
def stereo_windows(scene):
    return list(demo.windows(scene))


def face_pixels(scene, person, t):
    """In each camera."""
    x_m, y_m, z_m = scene.position_m(person, t)
    return scene.calibration.project(np.array([[scene.calibration.baseline_m / 2 - y_m, -z_m, x_m]]))[:, 0]


def head(kind, folder, scene=SCENE):
    """A rig of that kind, with its files in `folder`, and its windows."""
    rig, windows = demo.write_rig(scene, folder), stereo_windows(scene)
    if kind in ("single", "depth", "rotated", "webcam"):
        across_px = scene.size[1] if kind == "rotated" else scene.size[0]
        fov_deg = math.degrees(2 * math.atan(across_px / 2 / scene.calibration.first.matrix[0, 0]))
        camera = Camera(
            kind="depth" if kind == "depth" else "single", fov_deg=fov_deg, rotation_deg=90 * (kind == "rotated")
        )
        rig = changed(rig, camera=camera)
        windows = [replace(window, frames=[_one_camera(window.frames[0], camera, scene)]) for window in windows]
    if kind in ("one microphone", "webcam"):
        rig = changed(rig, microphones=Microphones([(0.0, 0.0, 0.0)]))
        windows = [replace(window, sound=Sound(window.sound.samples[:, :1], scene.rate_hz)) for window in windows]
    if kind == "sound only":
        rig, windows = changed(rig, camera=None), [replace(window, frames=[]) for window in windows]
    if kind == "camera only":
        rig, windows = changed(rig, microphones=None), [replace(window, sound=None) for window in windows]
    return rig, windows


def _one_camera(frame, camera, scene):
    picture, depth_mm = np.ascontiguousarray(np.rot90(frame.colour()[0], camera.rotation_deg // 90)), None
    if camera.kind == "depth":
        depth_mm = np.full(picture.shape[:2], 4500, np.uint16)
        for person in range(scene.people):
            range_m = scene.position_m(person, frame.t)[0]
            centre = face_pixels(scene, person, frame.t)[0].round().astype(int).tolist()
            cv2.circle(depth_mm, centre, round(60 / range_m), round(1000 * range_m), cv2.FILLED)
    return Frame(frame.t, picture.shape[1::-1], (picture,), cameras=1, depth=depth_mm)


def run(rig, windows):
    """Each window, with its snapshot and internals."""
    pipeline = Pipeline(rig)
    return [(window, pipeline.step(window), pipeline.internals()) for window in windows]


def offer(tap, step, seq, t, run_id):
    """Offers a step as if it ended at `t`. Returns whether its internals were asked for."""
    window, snapshot, internals = step
    later_s, wanted = t - window.end_t, [internals]
    window = replace(
        window,
        end_t=t,
        frames=[replace(frame, t=frame.t + later_s) for frame in window.frames],
        controls=[changed(control, t=control.t + later_s) for control in window.controls],
    )
    people = [changed(each, last_spoke_t=each.last_spoke_t and each.last_spoke_t + later_s) for each in snapshot.people]
    snapshot = changed(snapshot, run_id=run_id, seq=seq, t=t, t_unix=t, people=people)
    tap.offer(window, snapshot, SimpleNamespace(internals=wanted.pop, may_use_every_frame=not internals.pairs))
    return not wanted


@contextmanager
def service(rig, steps, past=()):
    """Has been through the steps in `past`, and now offers `steps` over and over.

    What it yields has `steps`, which may be replaced, and `asked`: whether each one's internals were wanted.
    With no steps it offers nothing, and a step of None is skipped.
    """
    state, stop, run_id = SimpleNamespace(steps=steps, asked=[]), threading.Event(), str(time.monotonic())

    def keep_offering():
        seqs, start_t = itertools.count(), time.monotonic() - len(past) * WINDOW_S
        for count in itertools.count():
            t = start_t + count * WINDOW_S
            if stop.wait(t - time.monotonic()):
                return
            steps = state.steps or [None]
            if step := past[count] if count < len(past) else steps[count % len(steps)]:
                state.asked.append(offer(tap, step, next(seqs), t, run_id))

    with closing(Tap(rig)) as tap:
        thread = threading.Thread(target=keep_offering)
        thread.start()
        try:
            yield state
        finally:
            stop.set()
            thread.join()
