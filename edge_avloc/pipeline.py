"""Windows in, snapshots out: the one path that live runs, replays, the demo and the tests share."""

import secrets
import time

from edge_avloc.fusion import report
from edge_avloc.fusion.attention import choose_speaker
from edge_avloc.fusion.speaking import SpeakingModel
from edge_avloc.fusion.track import Track
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.ears import LAG_S, Ears
from edge_avloc.inspection.gather import inspect
from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import MAX_PEOPLE, WINDOW_S, Health, SensorState, Snapshot
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.observations.heard import Heard
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.calibration import Size, load_calibration
from edge_avloc.rig.settings import Rig
from edge_avloc.robot.state import Robot
from edge_avloc.runtime import models
from edge_avloc.runtime.warm_up import load_kernels
from edge_avloc.vision.eyes import Eyes
from edge_avloc.windows.window import Frame, Window

SIGHT_LASTS_S = 0.3  # without a new frame, as from a slow camera


class Pipeline:
    """Construction loads the calibration, the models and the kernels, so that no step is slow.

    A `picture_size` that is known in advance is checked against the calibration at once.
    """

    def __init__(self, rig: Rig, picture_size: Size | None = None) -> None:
        calibration = load_calibration(rig) if rig.camera else None
        if calibration and picture_size:
            calibration.fitted_to(picture_size)  # refuses before any download
        faces, speech = models.find(models.FACES if rig.camera else None, models.SPEECH if rig.microphones else None)
        self.eyes = Eyes(calibration, faces) if calibration else None
        if self.eyes and picture_size:
            self.eyes.fit_to(picture_size)
        self.ears = Ears(rig.microphones, speech) if rig.microphones else None
        self.tracker = Tracker(SpeakingModel(self.ears.gate.detector.name) if self.ears else None)
        self.microphones = MicrophoneMonitor(rig.microphones, bool(rig.camera)) if rig.microphones else None
        self.seen: Seen | None = None  # in the last step
        self.heard: Heard | None = None
        self.robot = Robot()
        self._run_id, self._seq = secrets.token_hex(4), -1
        self._speaker: Track | None = None
        self._frame: Frame | None = None  # the last one that was usable
        load_kernels()

    def step(self, window: Window) -> Snapshot:
        """Advance to `window.end_t`. Reads no device or socket, and no clock but to time itself."""
        started_s = time.thread_time()
        robot, tracker, end_t = self.robot, self.tracker, window.end_t
        self._seq += 1
        robot.hear_from(window.controls, end_t)
        frame = window.frames[-1] if window.frames else None
        heard_t = end_t - LAG_S
        tracker.advance(frame.t if frame else heard_t)
        seeing = self._look(frame, end_t)

        audible, pose = robot.is_audible(end_t), robot.pose(heard_t)
        self.heard = heard = self._listen(window, audible)
        tracker.fuse(heard, pose, robot.turn_rate(tracker.t), audible, end_t)
        if self.microphones:
            self.microphones.compare(heard, self.seen, audible)
        pose = robot.pose(end_t)
        tracker.age(WINDOW_S, pose, self.eyes.sees if self.eyes and seeing else None)

        listed, health = [track for track in tracker.tracks if track.is_listed], self._health(window)
        if len(listed) > MAX_PEOPLE:
            listed = report.nearest(listed, pose.origin, MAX_PEOPLE)
            health.warnings.append(f"There are more than {MAX_PEOPLE} people; only the nearest are listed.")
        self._speaker = speaker = choose_speaker(self._speaker, listed, end_t)
        ahead_s, array, head = end_t - tracker.t, tracker.clustering.array, robot.head(end_t)
        return Snapshot(
            run_id=self._run_id,
            seq=self._seq,
            t=end_t,
            t_unix=window.end_unix_t,
            speaker=speaker.id if speaker else None,
            look_at=report.look_at(speaker, ahead_s, robot.base(end_t), array, head) if speaker else None,
            head=head,
            robot_speaking=robot.is_speaking(end_t),
            people=sorted((report.describe(track, ahead_s, pose, array) for track in listed), key=lambda p: p.id),
            health=health,
            compute_ms=round(1000 * (time.thread_time() - started_s + window.capture_s), 3),
        )

    def internals(self) -> Internals:
        """The last step's observations and their assignments."""
        frame_t, pose = self._frame.t if self._frame else None, self.robot.pose(self.tracker.t)
        return inspect(self.tracker.clustering, self.eyes, self.ears, self.heard, pose, frame_t, self.faults)

    @property
    def faults(self) -> dict[str, str]:
        """The code of each fault that stands, with its cause and remedy."""
        return self._camera_faults | self._microphone_faults

    def _look(self, frame: Frame | None, end_t: float) -> bool:
        """Whether the camera is giving usable pictures."""
        eyes, tracker = self.eyes, self.tracker
        self.seen = None
        if eyes and frame:
            pose = self.robot.pose(frame.t)
            self.seen = eyes.look(frame, tracker.expectations(pose, self._seq))
            self._frame = frame if self.seen else None
            if self.seen:
                tracker.see(self.seen, pose)
                return True
        if self._frame and end_t - self._frame.t < SIGHT_LASTS_S:
            return True
        tracker.lose_sight()
        return False

    def _listen(self, window: Window, robot_audible: bool) -> Heard | None:
        if not (self.ears and self.microphones and window.sound):
            return None
        return self.ears.listen(window.sound, window.missed_sound, self.microphones.check(window.sound), robot_audible)

    @property
    def _camera_faults(self) -> dict[str, str]:
        return self.eyes.monitor.faults if self.eyes else {}

    @property
    def _microphone_faults(self) -> dict[str, str]:
        return self.microphones.faults if self.microphones else {}

    def _health(self, window: Window) -> Health:
        warnings = list(window.warnings)

        def state(present: object, lost: str | None, faults: dict[str, str]) -> SensorState:
            warnings.extend([lost] if lost else faults.values())
            return "absent" if not present else "lost" if lost else "degraded" if faults else "ok"

        return Health(
            camera=state(self.eyes, window.camera_lost, self._camera_faults),
            microphones=state(self.ears, window.microphones_lost, self._microphone_faults),
            face_detector=self.eyes.detector.name if self.eyes else None,
            speech_detector=self.ears.gate.detector.name if self.ears else None,
            overruns=window.overruns,
            warnings=warnings,
        )
