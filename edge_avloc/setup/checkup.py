"""`doctor` on a recording or on the devices: runs the real pipeline, and gathers the faults that it raises."""

import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from edge_avloc.capture.live import device_errors
from edge_avloc.capture.recording import SOUND_NAMES, Recording
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Health, Snapshot
from edge_avloc.paths import in_any_case
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import Rig
from edge_avloc.service.tap import find_service, live_windows
from edge_avloc.setup.file_checks import DITHER_LEVEL, check_models, check_respeaker_file, without
from edge_avloc.setup.findings import Findings
from edge_avloc.setup.progress import with_progress
from edge_avloc.windows.window import Frame, Sound, Window

SHORTEST_S, LONGEST_S = 6.0, 20.0  # live
SETTLING_S = 1.0  # a camera's exposure, after it opens
PASSING_WINDOWS = 2  # a fault this brief is not reported
LOST_S = 1.0
MUTE_LEVEL = 1e-4  # the peak of a 16-bit input that gives only its rounding noise
ROBOT_SPEECH_S = 1.0  # reported, during which the playback channel must carry something
REVISED = ("swapped_microphones", "turned_microphones", "impossible_delays")  # more speech may find a better cause
BUSY_SHARE, OVERRUN_SHARE = 0.75, 0.1  # of each window's time, and of the windows
REMEDY_SLOW = "Stop other work on it, check its cooling and power supply, or lower the camera's `size`."


def check_recording(path: Path, rig_path: Path | None, findings: Findings) -> None:
    try:
        source = Recording(path, rig_path)
        checkup = Checkup(source.rig, findings)
        with closing(with_progress(source, "Checking", source.duration_s)) as windows:
            for window in windows:
                checkup.step(window)
    except InputError as error:
        findings.problems["bad_recording"] = str(error)
        return
    checkup.conclude()
    if source.rig.microphones and path.is_dir():
        for name in SOUND_NAMES:
            check_respeaker_file(in_any_case(path / name), source.rig.microphones, findings)
    if source.warnings and (rig_path or source.rig.microphones):
        findings.problems["bad_recording"] = f"{' '.join(source.warnings)} Copy or record it again."
    else:  # a video may well be silent
        findings.notes += source.warnings


def check_devices(rig: Rig, findings: Findings) -> None:
    try:
        for error in [] if find_service(rig.network) else device_errors(rig):
            findings.problems[f"{error.sense}_{error.fault}"] = str(error)
            rig = without(rig, error.sense)
        if rig.microphones or (rig.camera and findings.calibration):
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
        self._pipeline = Pipeline(rig if findings.calibration else without(rig, "camera"))
        self._monitors = self._pipeline.monitors
        if self._monitors.microphones:
            self._monitors.microphones.seek_proof()
        self._faults: dict[str, str] = {}
        self._windows_with: Counter[str] = Counter()
        self._windows = self._seen_windows = self._robot_windows = self.overruns = 0
        self._first_overruns: int | None = None
        self._picture_size: tuple[int, int] | None = None  # the last that fitted the calibration
        self._busy_s = self._peak = self._playback_level = 0.0

    @property
    def awaits_speech(self) -> bool:
        """Whether someone in view could still settle how the microphones are wired."""
        microphones = self._monitors.microphones
        return bool(self._seen_windows and microphones and microphones.is_order_proved is False)

    def step(self, window: Window) -> None:
        window.frames = [frame for frame in window.frames[-1:] if self._fits_calibration(frame)]
        started_s = time.perf_counter()  # not CPU time: a board that is shared or throttled is just as slow
        snapshot = self._pipeline.step(window)
        self._busy_s += time.perf_counter() - started_s
        self._seen_windows += any(person.state == "seen" for person in snapshot.people)
        delivery = {
            "camera_lost": window.camera_lost,
            "microphones_lost": window.microphones_lost,
            "lost_samples": window.sound_fault,
            "bad_reports": " ".join(window.warnings),
        }
        faults = self._pipeline.faults | delivery
        self.count({code: cause for code, cause in faults.items() if cause and code not in REVISED})
        if window.sound:
            self._measure(window.sound, snapshot)
        self._first_overruns = window.overruns if self._first_overruns is None else self._first_overruns
        self._windows, self.overruns = self._windows + 1, window.overruns - self._first_overruns

    def count(self, faults: dict[str, str]) -> None:
        self._faults |= faults
        self._windows_with.update(list(faults))

    def conclude(self) -> None:
        problems = self._findings.problems
        check_models(self._rig, self._findings)
        for code, message in self._faults.items():
            is_lost, windows = code.endswith("_lost"), self._windows_with[code]
            if is_lost and windows * WINDOW_S > LOST_S:
                problems[code] = f"{message.rstrip('.')}. The gap lasted {windows * WINDOW_S:.0f} s: check the cable."
            elif not is_lost and windows > PASSING_WINDOWS:
                problems.setdefault(code, message)
        problems |= {code: message for code, message in self._pipeline.faults.items() if code not in problems}
        self._conclude_camera()
        self._conclude_microphones()
        if self._monitors.camera or self._monitors.microphones:
            self._check_speed()

    def _fits_calibration(self, frame: Frame) -> bool:
        if self._findings.calibration and frame.size != self._picture_size:
            try:
                self._findings.calibration.fitted_to(frame.size)
            except InputError as error:
                self._findings.problems["calibration_mismatch"] = str(error)
                return False
            self._picture_size = frame.size
        return True

    def _measure(self, sound: Sound, snapshot: Snapshot) -> None:
        self._peak = max(self._peak, float(abs(sound.samples - sound.samples[0]).max()))
        self._robot_windows += snapshot.robot_speaking
        if sound.playback is not None:
            self._playback_level = max(self._playback_level, float(sound.playback.std()))

    def _conclude_camera(self) -> None:
        camera, notes = self._monitors.camera, self._findings.notes
        if camera and camera.alignment and "calibration_mismatch" not in self._findings.problems:
            if not camera.alignment.verdict:
                notes.append("Not checked: the calibration against the pictures, which show too little.")
            elif not camera.faults:
                notes.append("The pictures agree with the calibration.")
        if camera:
            notes.append(f"Someone was in view for {self._seen_windows * WINDOW_S:.0f} s.")

    def _conclude_microphones(self) -> None:
        microphones, problems, notes = self._monitors.microphones, self._findings.problems, self._findings.notes
        if not microphones or not self._rig.microphones:
            return
        if 0 < self._peak < MUTE_LEVEL:
            problems["silent_channel"] = "All the microphones are silent. Unmute them, and raise their gain."
        if not microphones.faults and microphones.is_order_proved:
            notes.append("Voices come from the faces that speak.")
        elif not microphones.faults and microphones.is_order_proved is False:
            notes.append("Not checked: the microphones' order. That takes a talker in view, off centre, who pauses.")
        if (channel := self._rig.microphones.playback_channel) is None:
            return
        if self._playback_level > DITHER_LEVEL:
            notes.append(f"Playback: channel {channel} carries sound.")
        elif self._robot_windows * WINDOW_S > ROBOT_SPEECH_S:
            problems["silent_playback"] = (
                f"The robot spoke, but channel {channel} stayed silent, so its voice cannot be cancelled. Play "
                "through the sound board that records, and check `playback_channel` in the rig."
            )
        else:
            notes.append(f"Not checked: playback on channel {channel}. That takes the robot playing something.")

    def _check_speed(self) -> None:
        busy_ms = 1000 * self._busy_s / max(self._windows, 1)
        self._findings.notes.append(f"Each {WINDOW_S * 1000:.0f} ms window took {busy_ms:.1f} ms.")
        if busy_ms > 1000 * BUSY_SHARE * WINDOW_S or self.overruns > OVERRUN_SHARE * self._windows:
            self._findings.problems["too_slow"] = (
                f"This board is too slow: a window of {WINDOW_S * 1000:.0f} ms takes it {busy_ms:.0f} ms, and it "
                f"dropped {self.overruns} of {self._windows + self.overruns}. {REMEDY_SLOW}"
            )
