"""`edge-avloc record`: save what the devices and the control socket deliver."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from edge_avloc.capture.recorder import Recorder
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Control, NeckPose
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.signals import until_stopped
from edge_avloc.service.tap import Tapped, live_windows

log = logging.getLogger(__name__)
FIRST_DATA_S = 4.0


def main(folder: Path, rig_path: Path | None, seconds: float | None, last_s: float | None) -> None:
    if seconds is not None and not seconds > 0:
        raise InputError(f"Cannot record for {seconds:g} s. Give --seconds a number above 0.")
    rig = load_rig(rig_path)
    recorder = Recorder(folder, rig)
    try:
        with live_windows(rig) as windows, closing(recorder):
            _record(until_stopped(windows), recorder, seconds or math.inf)
    except OSError as error:
        cause = (error.strerror or str(error)).rstrip(".")
        raise OSError(f"Recording stopped: {cause}. The first {recorder.duration_s:.1f} s are in {folder}.") from None
    if recorder.is_empty:
        print("Stopped before anything was recorded.")
    else:
        print(f"Saved {recorder.duration_s:.1f} s in {folder}.")


def _record(windows: Iterator[Tapped], recorder: Recorder, seconds: float) -> None:
    lost: list[str] = []
    written = 0
    for count, tapped in enumerate(windows, 1):
        window, snapshot = tapped.window, tapped.snapshot
        recorder.write(window)
        causes = [cause for cause in (window.camera_lost, window.microphones_lost) if cause]
        if recorder.is_empty:
            if count * WINDOW_S > FIRST_DATA_S:
                raise InputError(f"There is nothing to record. {' '.join(causes)}")
            continue
        if not written:
            log.info(f"Recording from {'the service' if snapshot else 'the devices'}; Ctrl-C stops.")
            if snapshot and (snapshot.head or snapshot.robot_speaking):  # said before the recording began
                head = NeckPose(snapshot.head.yaw_deg, snapshot.head.pitch_deg) if snapshot.head else None
                recorder.write_event(Control(head=head, robot_speaking=snapshot.robot_speaking), WINDOW_S)
        written += 1
        for cause in causes:
            if cause not in lost:
                log.warning(f"Warning: {cause}")
        lost = causes
        if recorder.duration_s >= seconds - 1e-6:
            break
    if skipped := round(recorder.duration_s / WINDOW_S) - written:
        log.warning(
            f"Warning: {skipped} windows are missing: the disk or the board fell behind, or the service paused."
        )
