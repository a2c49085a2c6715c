"""No window may wait for a kernel to be compiled or loaded."""

import subprocess
import sys

import pytest

PROGRAM = """
import gc, sys
from dataclasses import replace
from pathlib import Path
from msgspec import structs
from edge_avloc.demo import Scene, windows, write_rig
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import Camera
from edge_avloc.runtime.jit import Kernel
from edge_avloc.voices.algebra import load_kernels
from edge_avloc.voices.voices import Moment, Voices

scene, is_single = Scene(seconds=6.0), sys.argv[1] == "single"
rig = write_rig(scene, Path(sys.argv[2]))
pipeline = Pipeline(structs.replace(rig, camera=Camera(kind="single", fov_deg=72)) if is_single else rig)
voices = Voices()
load_kernels()
kernels = [each for each in gc.get_objects() if type(each) is Kernel]
loaded = [len(kernel.signatures) for kernel in kernels]
for window in windows(scene):
    if is_single:
        window.frames = [replace(frame, pictures=frame.colour()[:1], cameras=1) for frame in window.frames]
    snapshot = pipeline.step(window)
    voices.hear(Moment.of(snapshot, pipeline))
print(snapshot.speaker is not None, [k.__name__ for k, count in zip(kernels, loaded) if len(k.signatures) > count])
"""


@pytest.mark.parametrize("camera", ["stereo", "single"])
def test_every_kernel_is_ready_before_the_first_window(tmp_path, camera):
    done = subprocess.run([sys.executable, "-c", PROGRAM, camera, tmp_path], capture_output=True, text=True)
    assert done.stdout.strip() == "True []", done.stderr
