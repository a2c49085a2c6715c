"""One step, from a window to its snapshot."""

import math
import secrets
import time

from edge_avloc.fusion import report
from edge_avloc.fusion.attention import choose_speaker
from edge_avloc.fusion.speaking import SpeakingModel
from edge_avloc.fusion.talkers import Moment
from edge_avloc.fusion.track import Track
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.ears import Ears
from edge_avloc.inspection.gather import inspect
from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import MAX_PEOPLE, WINDOW_S, Health, SensorState, Snapshot
from edge_avloc.monitors.door import CameraMonitor, Monitors
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.observations.heard import LAG_S, Heard
from edge_avloc.observations.seen import Seen
from edge_avloc.pipeline.looking import Looking
from edge_avloc.rig.calibration import Calibration, Size, load_calibration
from edge_avloc.rig.settings import Rig
from edge_avloc.robot.state import Robot
from edge_avloc.runtime import models
from edge_avloc.runtime.warm_up import load_kernels
from edge_avloc.vision.eyes import Eyes
from edge_avloc.windows.window import Window

SOUND_TIMING_S = 0.02  # a window's sound is spread in time, so a head that turns smears it


class Pipeline:
    """Construction loads the calibration, the models and the kernels, so that no step is slow.

    A `picture_size` that is known in advance is checked against the calibration at once. A `calibration` is used in
    place of the one that the rig names.
    """

    def __init__(self, rig: Rig, picture_size: Size | None = None, calibration: Calibration | None = None) -> None:
        calibration = (calibration or load_calibration(rig)) if rig.camera else None
        if calibration and picture_size:
            calibration.fitted_to(picture_size)  # refuses before any download
        faces, speech = models.find(models.FACES if rig.camera else None, models.SPEECH if rig.microphones else None)
        has_playback = bool(rig.microphones and rig.microphones.playback_channel is not None)
        load_kernels(bool(rig.camera), bool(rig.microphones), has_playback)
        self.eyes = Eyes(rig.camera, calibration, faces) if rig.camera and calibration else None
        if self.eyes and picture_size:
            self.eyes.fit_to(picture_size)
        self.ears = Ears(rig.microphones, speech) if rig.microphones else None
        self.tracker = Tracker(SpeakingModel(self.ears.gate.detector.name) if self.ears else None)
        self.monitors = Monitors(rig, self.eyes.detector if self.eyes else None)
        self.robot = Robot()
        self.looking = None
        if self.eyes and self.monitors.camera:
            self.looking = Looking(self.eyes, self.monitors.camera, self.robot, self.tracker)
        self.heard: Heard | None = None  # in the last step
        self._run_id, self._seq = secrets.token_hex(4), -1
        self._speaker: Track | None = None

    def step(self, window: Window) -> Snapshot:
        """Advance to `window.end_t`. Reads no device or socket, and no clock but to time itself."""
        started_s = time.thread_time()
        robot, tracker, end_t = self.robot, self.tracker, window.end_t
        self._seq += 1
        robot.hear_from(window.controls, end_t)
        turn_rate = robot.turn_rate(end_t - LAG_S)
        if self.looking and self.looking.step(window, self._needs_lips(), turn_rate):
            turn_rate = robot.turn_rate(end_t - LAG_S)  # a picture shows a turn before it is reported
        self._listen(window, turn_rate)
        self.monitors.poses.update(robot)
        pose = robot.pose(end_t)
        tracker.age(WINDOW_S, pose, self.eyes.sees if self.eyes and self.seen else None)

        listed, health = [track for track in tracker.tracks if track.is_listed], self._health(window)
        if len(listed) > MAX_PEOPLE:
            listed = report.nearest(listed, pose.origin, MAX_PEOPLE)
            health.warnings.append(f"There are more than {MAX_PEOPLE} people; only the nearest are listed.")
        self._speaker = speaker = choose_speaker(self._speaker, listed, end_t)
        ahead_s, array, head = end_t - tracker.t, tracker.array, robot.head(end_t)
        return Snapshot(
            run_id=self._run_id,
            seq=self._seq,
            t=end_t,
            t_unix=window.end_unix_t,
            speaker=speaker.id if speaker else None,
            look_at=report.look_at(speaker, ahead_s, pose, robot.on_base(end_t), array, head) if speaker else None,
            head=head,
            robot_speaking=robot.is_speaking(end_t) or bool(self.heard and self.heard.robot_playing),
            people=sorted((report.describe(track, ahead_s, pose, array) for track in listed), key=lambda p: p.id),
            health=health,
            compute_ms=round(1000 * (time.thread_time() - started_s + window.capture_s), 3),
        )

    @property
    def seen(self) -> Seen | None:
        """In the last picture. None while the camera is blind."""
        return self.looking.seen if self.looking else None

    @property
    def may_use_every_frame(self) -> bool:
        """To read lips, as it must when the sound has no direction. Otherwise it takes a window's newest at most."""
        return bool(self.heard and not self.heard.array)

    def internals(self) -> Internals:
        """The last step's observations and their assignments."""
        project = self.eyes.optics.frame_pixels if self.eyes and self.eyes.optics else None
        pose, wiring = self.robot.pose(self.tracker.t), self.ears.wiring if self.ears else None
        return inspect(self.tracker, pose, project, wiring, self.heard, self.faults)

    @property
    def faults(self) -> dict[str, str]:
        """The code of each fault that stands, with its cause and remedy."""
        return self.monitors.faults

    def _needs_lips(self) -> bool:
        """While someone talks: to tell neighbours apart, or to check the microphones' order."""
        is_talk, watch = self.heard and self.heard.speech.is_open, self.monitors.microphones
        return bool(is_talk and (self.tracker.has_neighbours or (watch and watch.needs_lips)))

    def _listen(self, window: Window, turn_rate: float) -> None:
        robot, watch, end_t, heard_t = self.robot, self.monitors.microphones, window.end_t, window.end_t - LAG_S
        audible, self.heard = robot.is_audible(end_t), None
        if self.ears and watch and window.sound:
            self.heard = self.ears.listen(window.sound, window.missed_sound, watch.check(window.sound), audible)
        blur_rad = math.hypot(SOUND_TIMING_S * turn_rate, robot.doubt_rad(heard_t))
        self.tracker.advance(heard_t)
        now = Moment(self.tracker.t, end_t, robot.pose(heard_t), turn_rate, blur_rad, audible)
        self.tracker.fuse(self.heard, robot.bearings(), now)
        if watch:
            watch.compare(self.heard, self.seen, audible)

    def _health(self, window: Window) -> Health:
        warnings, monitors = list(window.warnings), self.monitors

        def state(monitor: CameraMonitor | MicrophoneMonitor | None, lost: str | None, more: str | None) -> SensorState:
            faults = [*monitor.faults.values(), *filter(None, [more])] if monitor else []
            warnings.extend([lost] if lost else faults)
            return "absent" if not monitor else "lost" if lost else "degraded" if faults else "ok"

        return Health(
            camera=state(monitors.camera, window.camera_lost, None),
            microphones=state(monitors.microphones, window.microphones_lost, window.sound_fault),
            face_detector=self.eyes.detector.name if self.eyes else None,
            speech_detector=self.ears.gate.detector.name if self.ears else None,
            overruns=window.overruns,
            warnings=[*warnings, *monitors.poses.faults.values()],
        )
