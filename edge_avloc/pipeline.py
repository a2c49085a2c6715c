"""Windows in, snapshots out: the one path that live runs, replays, the demo and the tests share."""

import math
import secrets
import time

from edge_avloc.fusion import report
from edge_avloc.fusion.attention import choose_speaker
from edge_avloc.fusion.speaking import SpeakingModel
from edge_avloc.fusion.talkers import Moment
from edge_avloc.fusion.track import Track
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.ears import LAG_S, Ears
from edge_avloc.inspection.gather import inspect
from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import MAX_PEOPLE, WINDOW_S, Health, SensorState, Snapshot
from edge_avloc.monitors.door import CameraMonitor, Monitors
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.observations.heard import Heard
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.calibration import Calibration, Size, load_calibration
from edge_avloc.rig.settings import Rig
from edge_avloc.robot.state import Robot
from edge_avloc.runtime import models
from edge_avloc.runtime.warm_up import load_kernels
from edge_avloc.vision.eyes import Eyes
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame, Window

SIGHT_LASTS_S = 0.3  # without a new frame, as from a slow camera
TIDY_S = 0.4  # the longest that chores wait for a window without a picture
SOUND_TIMING_S = 0.02  # a window's sound is spread in time, so a head that turns smears it
SNAP_RAD_S, ALERT_S = 0.8, 8.0  # a head that has turned so fast may do so again, and no picture is skipped for a while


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
        self.seen: Seen | None = None  # in the last picture; None while the camera is blind
        self.heard: Heard | None = None
        self.robot = Robot()
        self._run_id, self._seq = secrets.token_hex(4), -1
        self._speaker: Track | None = None
        self._frame_t = self._alert_t = -math.inf
        self._untidy: View | None = None
        self._tidied_t = math.inf

    def step(self, window: Window) -> Snapshot:
        """Advance to `window.end_t`. Reads no device or socket, and no clock but to time itself."""
        started_s = time.thread_time()
        robot, tracker, end_t = self.robot, self.tracker, window.end_t
        self._seq += 1
        robot.hear_from(window.controls, end_t)
        self._look(window.frames, end_t)
        self._listen(window)
        self.monitors.poses.update(robot)
        pose = robot.pose(end_t)
        tracker.age(WINDOW_S, pose, self.eyes.sees if self.eyes and self.seen else None)

        listed, health = [track for track in tracker.tracks if track.is_listed], self._health(window)
        if len(listed) > MAX_PEOPLE:
            listed = report.nearest(listed, pose.origin, MAX_PEOPLE)
            health.warnings.append(f"There are more than {MAX_PEOPLE} people; only the nearest are listed.")
        self._speaker = speaker = choose_speaker(self._speaker, listed, end_t)
        ahead_s, array, head = (
            end_t - tracker.t,
            tracker.clustering.array if tracker.is_directional else None,
            robot.head(end_t),
        )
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

    def internals(self) -> Internals:
        """The last step's observations and their assignments."""
        project = self.eyes.optics.frame_pixels if self.eyes and self.eyes.optics else None
        pose, wiring = self.robot.pose(self.tracker.t), self.ears.wiring if self.ears else None
        return inspect(self.tracker, pose, project, wiring, self.heard, self.faults)

    @property
    def faults(self) -> dict[str, str]:
        """The code of each fault that stands, with its cause and remedy."""
        return self.monitors.faults

    def _look(self, frames: list[Frame], end_t: float) -> None:
        frame, reads_lips = (
            frames[-1] if frames and frames[-1].t > self._frame_t else None,
            self.tracker.floor.reads_lips,
        )
        eyes, watch, robot, tracker = self.eyes, self.monitors.camera, self.robot, self.tracker
        is_urgent = reads_lips or end_t < self._alert_t or tracker.is_restless or (watch and watch.faults)
        is_talk = bool(self.heard and self.heard.speech.is_open)
        self._frame_t = frame.t if frame else self._frame_t
        if not (eyes and watch and frame and (is_urgent or eyes.is_due(frame.t, is_talk))):
            tracker.advance(end_t - LAG_S)
            if self.seen and end_t - self._frame_t > SIGHT_LASTS_S:
                self._go_blind(end_t)
            self._tidy_up()
            return
        tracker.advance(frame.t)
        view = eyes.open(frame)
        if not watch.is_usable(view) or not view:
            self._go_blind(frame.t)
            return
        robot.look(frame.t, eyes.turn(view, robot.expected_turn(frame.t)))
        pose = robot.pose(frame.t)
        self.seen = eyes.look(view, tracker.expectations(pose, self._seq), frames if reads_lips else None)
        tracker.see(self.seen, pose, robot.doubt_rad(frame.t))
        watch.compare(self.seen)
        self._untidy, self._tidied_t = view, min(self._tidied_t, frame.t)
        if frame.t > self._tidied_t + TIDY_S:
            self._tidy_up()

    def _tidy_up(self) -> None:
        """What the last picture left to do is put off to a window without one, so that no window is slow."""
        if self.eyes and self.monitors.camera and self.seen and self._untidy:
            self.eyes.tidy_up(self._untidy)
            self.monitors.camera.examine(self._untidy, self.seen)
            self._tidied_t, self._untidy = self._untidy.t, None

    def _go_blind(self, t: float) -> None:
        assert self.eyes
        self.seen = None
        self.eyes.blink()
        self.robot.look(t, None)
        self.tracker.lose_sight()

    def _listen(self, window: Window) -> None:
        robot, watch, end_t, heard_t = self.robot, self.monitors.microphones, window.end_t, window.end_t - LAG_S
        audible, turn_rate = robot.is_audible(end_t), robot.turn_rate(heard_t)
        self._alert_t = end_t + ALERT_S if turn_rate > SNAP_RAD_S else self._alert_t
        self.heard = None
        if self.ears and watch and window.sound:
            self.heard = self.ears.listen(window.sound, window.missed_sound, watch.check(window.sound), audible)
        blur_rad = math.hypot(SOUND_TIMING_S * turn_rate, robot.doubt_rad(heard_t))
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
