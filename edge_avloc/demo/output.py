"""A scene as the pipeline's windows, or as a recording."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import msgspec
import soundfile

from edge_avloc.demo.camera import StereoCamera
from edge_avloc.demo.microphones import Microphones
from edge_avloc.demo.scene import Scene
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.calibration import opencv_yaml
from edge_avloc.rig.settings import Rig, load_rig
from edge_avloc.windows.window import Frame, Sound, Window, samples_per_window

FRAME_S = 0.04
JPEG_QUALITY = 85


def write_rig(scene: Scene, folder: Path) -> Rig:
    (folder / "stereo.yml").write_text(opencv_yaml(scene.calibration))
    positions_m = [[float(metres) for metres in position] for position in scene.microphones_m]
    (folder / "rig.toml").write_text(
        f'[camera]\ncalibration = "stereo.yml"\n\n[microphones]\npositions_m = {positions_m}\nmounting = "open"\n'
    )
    return load_rig(folder / "rig.toml")


def windows(scene: Scene) -> Iterator[Window]:
    """Each has only the newest frame that would have arrived, since the pipeline uses no other."""
    camera, microphones, count = StereoCamera(scene), Microphones(scene), samples_per_window(scene.rate_hz)
    for index in range(1, int(scene.seconds / WINDOW_S + 1e-6) + 1):
        end_t = round(index * WINDOW_S, 6)
        jpeg = cv2.imencode(".jpg", camera.picture(end_t - FRAME_S), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        sound = Sound(microphones.samples(round(end_t * scene.rate_hz) - count, count), scene.rate_hz)
        yield Window(end_t, sound, [Frame(end_t - FRAME_S, scene.size, (jpeg.ravel(),))])


def write_recording(scene: Scene, folder: Path) -> Path:
    """A recording at 25 frames a second, with a line of `truth.jsonl` for each frame."""
    folder.mkdir(parents=True, exist_ok=True)
    write_rig(scene, folder)
    microphones, total = Microphones(scene), round(scene.seconds * scene.rate_hz)
    with soundfile.SoundFile(folder / "audio.wav", "w", scene.rate_hz, len(scene.microphones_m), "PCM_16") as audio:
        for first in range(0, total, scene.rate_hz):
            audio.write(microphones.samples(first, min(scene.rate_hz, total - first)))
    camera, size = StereoCamera(scene), (2 * scene.size[0], scene.size[1])
    video = cv2.VideoWriter(
        str(folder / "video.avi"), cv2.CAP_OPENCV_MJPEG, cv2.VideoWriter.fourcc(*"MJPG"), 1 / FRAME_S, size
    )
    video.set(cv2.VIDEOWRITER_PROP_QUALITY, JPEG_QUALITY)
    with (folder / "truth.jsonl").open("wb") as truth:
        for index in range(round(scene.seconds / FRAME_S)):
            t = round(index * FRAME_S, 2)
            video.write(camera.picture(t))
            truth.write(msgspec.json.encode({"t": t, "people": scene.truth(t)}) + b"\n")
    video.release()
    return folder
