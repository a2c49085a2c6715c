"""`doctor` on a recording or on the devices: runs the real pipeline, and gathers the faults that it raises."""

import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from edge_avloc.capture.live import device_errors
from edge_avloc.capture.recording import Recording
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Health
from edge_avloc.monitors.wiring import MESSAGES as WIRING_FAULTS
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import Rig
from edge_avloc.service.tap import find_tap, live_windows
from edge_avloc.setup.file_checks import check_models, check_respeaker_file, without
from edge_avloc.setup.findings import Findings
from edge_avloc.setup.progress import with_progress
from edge_avloc.vision.eyes import Eyes
from edge_avloc.windows.window import Frame, Window

SHORTEST_S, LONGEST_S = 6.0, 20.0  # live
SETTLING_S = 1.0  # a camera's exposure, after it opens
PASSING_WINDOWS = 2  # a fault this brief is not reported
LOST_S = 1.0
MUTE_LEVEL = 1e-4  # the peak of a 16-bit input that gives only its rounding noise
BUSY_SHARE, OVERRUN_SHARE = 0.75, 0.1  # of each window's time, and of the windows
REMEDY_SLOW = "Stop other work on it, check its cooling and power supply, or lower the camera's `size`."


def check_recording(folder: Path, rig: Rig, findings: Findings) -> None:
    try:
        source = Recording(folder, rig.path)
        checkup = Checkup(rig, findings)
        with closing(with_progress(source, "Checking", source.duration_s)) as windows:
            for window in windows:
                checkup.step(window)
    except InputError as error:
        findings.problems["bad_recording"] = str(error)
        return
    checkup.conclude()
    check_respeaker_file(folder, rig, findings)
    if source.warnings:
        findings.problems["bad_recording"] = f"{' '.join(source.warnings)} Copy or record it again."


def check_devices(rig: Rig, findings: Findings) -> None:
    try:
        for error in [] if find_tap(rig) else device_errors(rig):
            findings.problems[f"{error.sense}_{error.fault}"] = str(error)
            rig = without(rig, error.sense)
        if rig.microphones or (rig.camera and findings.baseline_m):
            _sit(rig, findings)
    except (InputError, ConnectionError) as error:
        findings.problems["service_unreachable"] = str(error)


def _sit(rig: Rig, findings: Findings) -> None:
    checkup = Checkup(rig, findings)
    with live_windows(rig, internals=True) as live:
        for count, tapped in enumerate(live, 1):
            if tapped.snapshot:  # the service has watched for longer, and has models of its own
                checkup.count(tapped.internals.faults if tapped.internals else {})
                _check_service_models(tapped.snapshot.health, findings)
            if count * WINDOW_S > SETTLING_S:
                checkup.step(tapped.window)
            seconds = (count + checkup.overruns) * WINDOW_S
            if seconds > (LONGEST_S if checkup.awaits_speech else SHORTEST_S):
                break
    checkup.conclude()


def _check_service_models(health: Health, findings: Findings) -> None:
    if {health.face_detector, health.speech_detector} - {"yunet", "silero", None}:
        findings.problems["missing_models"] = (
            "The running service lacks a model, and its stand-in errs more. Run `edge-avloc models` as the service's "
            "user when online, and restart it."
        )


class Checkup:
    def __init__(self, rig: Rig, findings: Findings) -> None:
        self._rig, self._findings = rig, findings
        self._pipeline = Pipeline(rig if findings.baseline_m else without(rig, "camera"))
        self._faults: dict[str, str] = {}
        self._windows_with: Counter[str] = Counter()
        self._windows = self._seen_windows = self.overruns = 0
        self._first_overruns: int | None = None
        self._busy_s, self._peak = 0.0, 0.0

    @property
    def awaits_speech(self) -> bool:
        """Whether someone in view could still settle how the microphones are wired."""
        wiring = self._pipeline.monitors.microphones and self._pipeline.monitors.microphones.wiring
        return bool(wiring and self._seen_windows and not wiring.is_proved and not wiring.faults)

    def step(self, window: Window) -> None:
        pipeline, frame = self._pipeline, window.frames[-1] if window.frames else None
        if pipeline.eyes and frame and not self._fits(pipeline.eyes, frame):
            window.frames, frame = [], None
        started_s = time.perf_counter()  # not CPU time: a board that is shared or throttled is just as slow
        snapshot = pipeline.step(window)
        self._busy_s += time.perf_counter() - started_s
        is_seen = any(person.state == "seen" for person in snapshot.people)
        self._seen_windows += is_seen
        lost = {"camera_lost": window.camera_lost, "microphones_lost": window.microphones_lost}
        faults = pipeline.faults | lost
        self.count({code: cause for code, cause in faults.items() if cause and code not in WIRING_FAULTS})
        if window.sound:
            self._peak = max(self._peak, float(abs(window.sound.samples - window.sound.samples[0]).max()))
        self._first_overruns = window.overruns if self._first_overruns is None else self._first_overruns
        self._windows, self.overruns = self._windows + 1, window.overruns - self._first_overruns

    def count(self, faults: dict[str, str]) -> None:
        self._faults |= faults
        self._windows_with.update(list(faults))

    def _fits(self, eyes: Eyes, frame: Frame) -> bool:
        try:
            self._findings.baseline_m = eyes.fit_to(frame.size).baseline_m
        except InputError as error:
            self._findings.problems["calibration_mismatch"] = str(error)
            return False
        return True

    def conclude(self) -> None:
        problems, wiring = (
            self._findings.problems,
            self._pipeline.monitors.microphones and self._pipeline.monitors.microphones.wiring,
        )
        check_models(self._rig, self._findings)
        for code, message in self._faults.items():
            is_lost, windows = code.endswith("_lost"), self._windows_with[code]
            if is_lost and windows * WINDOW_S > LOST_S:
                problems[code] = f"{message.rstrip('.')}. The gap lasted {windows * WINDOW_S:.0f} s: check the cable."
            elif not is_lost and (windows > PASSING_WINDOWS or code in self._pipeline.faults):
                problems.setdefault(code, message)
        problems |= wiring.faults if wiring else {}  # only the last word, which rests on the most speech
        if 0 < self._peak < MUTE_LEVEL:
            problems["silent_channel"] = "All the microphones are silent. Unmute them, and raise their gain."
        eyes, camera = self._pipeline.eyes, self._pipeline.monitors.camera
        if camera and camera.alignment and "calibration_mismatch" not in problems:
            if not camera.alignment.verdict:
                self._findings.notes.append("Not checked: the calibration against the pictures, which show too little.")
            elif not camera.faults:
                self._findings.notes.append("The pictures agree with the calibration.")
        if wiring and wiring.is_proved:
            self._findings.notes.append("Voices come from the faces that speak.")
        elif wiring and not wiring.faults:
            self._findings.notes.append("Not checked: the microphones' order. That takes a talker in view, off centre.")
        if eyes or self._pipeline.ears:
            self._check_speed()

    def _check_speed(self) -> None:
        busy_ms = 1000 * self._busy_s / max(self._windows, 1)
        self._findings.notes.append(f"Each {WINDOW_S * 1000:.0f} ms window took {busy_ms:.1f} ms.")
        if busy_ms > 1000 * BUSY_SHARE * WINDOW_S or self.overruns > OVERRUN_SHARE * self._windows:
            self._findings.problems["too_slow"] = (
                f"This board is too slow: a window of {WINDOW_S * 1000:.0f} ms takes it {busy_ms:.0f} ms, and it "
                f"dropped {self.overruns} of {self._windows + self.overruns}. {REMEDY_SLOW}"
            )
