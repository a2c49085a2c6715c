"""How the service bears each fault: the longest gap, how soon health shows it, and how soon the sense is back.

python -m bench.live_faults SCENE

A camera is back when it is ok and someone is seen; microphones when they are ok, which takes sound that is not zeros.
After a sound fault the virtual head itself plays about 1.5 s of zeros, and that time is included.
"""

import itertools
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile

from bench.live_head import Service, VirtualHead, healthy
from edge_avloc.capture.avi import AviFile
from edge_avloc.capture.video_file import VideoFile

SENSES = ("camera", "microphones")
FAULT_S = 5.0
DAMAGE_FROM_S = {"camera": 6.0, "microphones": 15.0}


def damage(scene: Path, folder: Path) -> Path:
    """A copy of the scene whose picture freezes for a while, and whose sound later turns to zeros."""
    shutil.copytree(scene, folder, ignore=shutil.ignore_patterns("video.avi"))
    samples, rate_hz = soundfile.read(scene / "audio.wav", dtype="int16")
    samples[round(DAMAGE_FROM_S["microphones"] * rate_hz) :][: round(FAULT_S * rate_hz)] = 0
    soundfile.write(folder / "audio.wav", samples, rate_hz)
    video = VideoFile(scene / "video.avi", print)
    with closing(AviFile(folder / "video.avi", video.size)) as frozen:
        for t, picture in video:
            if not 0 < t - DAMAGE_FROM_S["camera"] < FAULT_S:
                jpeg = picture.tobytes()
            frozen.write(jpeg)
        frozen.flush(1 / video.period_s)
    return folder


def judge(service: Service, sense: str, fault: str, start_t: float, end_t: float) -> bool:
    def is_back(message: dict) -> bool:
        seen = any(person["state"] == "seen" for person in message["people"])
        return message["t"] > end_t and message["health"][sense] == "ok" and (seen or sense != "camera")

    def has_stayed_back(message: dict) -> bool:
        return all(map(is_back, service.messages[-8:]))

    service.wait(has_stayed_back)
    messages = [message for message in service.messages if message["received_t"] > start_t - 0.13]
    gap_s = np.diff([message["received_t"] for message in messages]).max()
    shown_s = next(message["received_t"] for message in messages if message["health"][sense] != "ok") - start_t
    back_s = [*itertools.takewhile(is_back, reversed(messages))][-1]["received_t"] - end_t
    other_ok = all(message["health"][SENSES[sense == "camera"]] == "ok" for message in messages)
    print(f"{sense:<12} {fault:<8} gap {gap_s:.2f} s, shown in {shown_s:.2f} s, back in {back_s:.2f} s", end=", ")
    print(f"the other sense {'stayed ok' if other_ok else 'SUFFERED'}", flush=True)
    return gap_s <= 0.3 and shown_s <= 1 and back_s <= 3 and other_ok


def main(scene: Path, folder: Path) -> bool:
    results = []
    with closing(VirtualHead(scene)) as head:
        rig = head.write_rig(folder)
        for sense in SENSES:
            head.set(sense, "unplug")
            time.sleep(0.5)
            with closing(Service(rig, head.env)) as service:
                start_t = service.wait(timeout_s=300)["received_t"]
                time.sleep(2)
                results.append(judge(service, sense, "missing", start_t, head.set(sense, "ok")))
                for fault in ("stall", "unplug"):
                    start_t = head.set(sense, fault)
                    time.sleep(FAULT_S)
                    results.append(judge(service, sense, fault, start_t, head.set(sense, "ok")))
        with closing(Service(rig, head.env)) as service:
            service.wait(healthy)
            with head.frozen_sound_server() as start_t:
                time.sleep(FAULT_S)
            results.append(judge(service, "microphones", "hung", start_t, time.monotonic()))
            with head.frozen_sound_server():
                head.set("camera", "stall")
                time.sleep(0.6)
                stop_s = service.stop()
            print(f"SIGTERM while both hang: status {service.process.returncode} after {stop_s:.2f} s")
            results.append(stop_s <= 2 and service.process.returncode == 0)
    with (
        closing(VirtualHead(damage(scene, folder / "damaged"))) as head,
        closing(Service(head.write_rig(folder), head.env)) as service,
    ):
        service.wait(healthy)
        for sense, fault in zip(SENSES, ("frozen", "zeros")):
            start_t = head.start_t + DAMAGE_FROM_S[sense]
            results.append(judge(service, sense, fault, start_t, start_t + FAULT_S))
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(sys.argv[1]), Path(scratch)))
