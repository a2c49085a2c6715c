"""The estimator inside another program: on the pictures and sound that it pushes, or on a file."""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from edge_avloc.capture.recording import Recording
from edge_avloc.events import Event
from edge_avloc.messages import WINDOW_S, Control, Snapshot
from edge_avloc.pipeline import Pipeline
from edge_avloc.reporter import Reporter
from edge_avloc.rig.calibration import Size, load_calibration
from edge_avloc.rig.settings import Rig, load_rig, rig_from_tables
from edge_avloc.voices.log import EventLog
from edge_avloc.windows.cutter import BACKLOG_S, Cutter
from edge_avloc.windows.progress import NAMES, Progress, checked_time
from edge_avloc.windows.pushes import PushError, checked_frame, checked_rate, checked_samples
from edge_avloc.windows.window import Sense, Window

if TYPE_CHECKING:
    from edge_avloc.service.tap import Tap

log = logging.getLogger(__name__)
UNIX_TIMES_FROM = 1e9
WARNING_S = 3.0
Picture = ArrayLike | bytes


class Localizer(Reporter):
    """Push pictures, sound and reports with their times, in seconds on any one clock, and poll for snapshots.

    Pushes return at once, and may come from any thread. The work is done in `poll` and `events`.
    """

    def __init__(
        self,
        rig: str | os.PathLike[str] | Rig | None = None,
        *,
        camera: Mapping[str, Any] | None = None,
        microphones: Mapping[str, Any] | None = None,
        calibration: Sequence[Mapping[str, Any]] = (),
        voices: bool = False,
    ) -> None:
        """Takes a rig file, or its tables with the same keys.

        A `calibration` holds the keys of one file or two. With `voices`, each `Utterance` gets its samples.
        """
        super().__init__()
        self.rig = _rig_of(rig, {"camera": camera, "microphones": microphones})
        self._calibration = load_calibration(self.rig, calibration) if self.rig.camera else None
        self._picture_size: Size | None = None
        self._pushing, self._polling = threading.Lock(), threading.RLock()
        self._events = EventLog()
        self._set_voices(voices)
        self._unpolled: deque[Snapshot] = deque()
        self._tap: Tap | None = None
        self._start_cutting()
        self._pipeline, self._stepped_cutter = Pipeline(self.rig, calibration=self._calibration), self._cutter

    def push_frame(
        self, pixels: Picture, t: float, *, right: Picture | None = None, depth_mm: Picture | None = None
    ) -> None:
        """A picture taken at `t`: BGR, grey or a JPEG's bytes. A stereo pair comes side by side, or with `right`."""
        if not (self.rig.camera and self._calibration):
            raise PushError("The rig has no [camera]. Add one, or push no frames.")
        frame = checked_frame(self.rig.camera, checked_time(t), pixels, right, depth_mm, self._picture_size)
        if frame.size != self._picture_size:
            self._calibration.fitted_to(frame.size)  # refuses here, rather than in some later poll
            self._picture_size = frame.size
        with self._pushing:
            if self._accepts("camera", frame.t):
                self._cutter.push_frame(frame)

    def push_sound(self, samples: ArrayLike, t: float, rate_hz: float | None = None) -> None:
        """Any number of rows of int or float samples, with a column for each channel. `t` is the first row's."""
        if not self.rig.microphones:
            raise PushError("The rig has no [microphones]. Add them, or push no sound.")
        t, rate_hz = checked_time(t), checked_rate(rate_hz, self.rig.microphones)
        block = checked_samples(samples, self.rig.microphones)
        with self._pushing:
            if len(block) and self._accepts("microphones", t, len(block) / rate_hz):
                self._cutter.push_sound(block, t, rate_hz)

    def poll(self, now_t: float | None = None) -> list[Snapshot]:
        """A snapshot for each window that has become complete, oldest first.

        Given the time on the pushes' clock, snapshots keep coming even when every sense has stopped.
        """
        with self._polling:
            if now_t is not None:
                with self._pushing:
                    self._progress.tell(checked_time(now_t))
                    self._settle_start()
            self._step()
            return [self._unpolled.popleft() for _ in range(len(self._unpolled))]

    def events(self, voices: bool | None = None) -> list[Event]:
        """What has happened since the last call, in order. `voices` changes the setting, from now on."""
        with self._polling:
            if voices is not None:
                self._set_voices(voices)
            while len(self._unpolled) > BACKLOG_S / WINDOW_S:  # a program that wants only events never polls
                self._unpolled.popleft()
            self._step()
            return self._events.take()

    def finish(self) -> None:
        """Says that nothing more is coming, so that the next calls give the last snapshots and the open turns."""
        with self._polling:
            self._step(waits=False)
            self._events.finish()

    @contextmanager
    def tap(self) -> Iterator[None]:
        """While this lasts, `edge-avloc view` and `record` work beside this program, as beside the service."""
        from edge_avloc.service.tap import Tap  # sockets, which other programs need not load

        with closing(Tap(self.rig)) as tap:
            self._tap = tap
            try:
                yield
            finally:
                with self._polling:
                    self._tap = None

    def _send(self, report: Control) -> bool:
        with self._pushing:
            progress = self._progress
            if math.isfinite(progress.now_t):
                if report.t is None:
                    report = msgspec.structs.replace(report, t=progress.reached_t)
                elif not progress.now_t - BACKLOG_S < report.t < progress.reached_t + BACKLOG_S:
                    self._warn("Dropped a report: its `t` is far from the pushes'. Use one clock for all, or no `t`.")
                    return False
            self._cutter.push_control(report)
            return True

    def _set_voices(self, voices: bool) -> None:
        if voices and not self.rig.microphones:
            raise PushError("The rig has no [microphones], so there are no voices. Add them, or leave `voices` out.")
        self._events.voices = voices

    def _start_cutting(self) -> None:
        senses: list[Sense] = [sense for sense in NAMES if getattr(self.rig, sense)]
        self._cutter, self._progress = Cutter(self.rig, self._why_lost), Progress(senses)
        self._has_cut = False
        self._warnings: dict[str, int] = {}  # for how many more windows each stands

    def _accepts(self, sense: Sense, t: float, length_s: float = 0.0) -> bool:
        if self._progress.goes_back(sense, t):
            self._start_cutting()
            self._warn("The clock was set back, so everyone is tracked anew.")
            self._cutter.push_control(Control(robot_speaking=self._speaking_blocks > 0))
        progress = self._progress
        if sense == "camera" and sense in progress.last and t <= progress.last[sense].t:
            return False  # a newer picture has overtaken it
        progress.note(sense, t, length_s)
        self._settle_start()
        return not progress.is_stale(sense)

    def _settle_start(self) -> None:
        """Until a window is cut, the first one starts at the earliest time known."""
        if not (self._has_cut or self._cutter.overruns):
            self._cutter.begin(self._progress.first_t)

    def _step(self, waits: bool = True) -> None:
        while window := self._next_window(waits):
            self._unpolled.append(snapshot := self._pipeline.step(window))
            self._events.add(snapshot, self._pipeline)
            if self._tap:
                self._tap.offer(window, snapshot, self._pipeline)

    def _next_window(self, waits: bool) -> Window | None:
        started_s = time.thread_time()
        with self._pushing:
            cutter, progress = self._cutter, self._progress
            if (resumed_t := min(cutter.first_waiting_t, progress.now_t)) - cutter.next_end_t > 2 * BACKLOG_S:
                cutter.begin(resumed_t - BACKLOG_S)  # after a long pause, only enough empty windows to forget everyone
            end_t = cutter.next_end_t
            if not (progress.is_complete(end_t, cutter.has_sound()) if waits else progress.covers(end_t)):
                return None
            self._has_cut, window = True, cutter.cut()
            window.warnings = list(self._warnings)
            self._warnings = {text: windows - 1 for text, windows in self._warnings.items() if windows > 1}
        window.end_unix_t = window.end_t if window.end_t > UNIX_TIMES_FROM else None
        window.capture_s = time.thread_time() - started_s
        if cutter is not self._stepped_cutter:  # the filters cannot go back in time
            self._pipeline, self._stepped_cutter = Pipeline(self.rig, calibration=self._calibration), cutter
        return window

    def _warn(self, text: str) -> None:
        self._warnings[text] = round(WARNING_S / WINDOW_S)

    def _why_lost(self, sense: Sense) -> str:
        name = NAMES[sense]
        if self._progress.is_stale(sense):
            return f"Each {name} that arrives is far older than the other sense or `now_t`. Use one clock for all."
        return f"No {name} arrives. Check the {sense}, and the program that passes each {name} on."


def replay(path: str | os.PathLike[str], rig: str | os.PathLike[str] | None = None) -> Iterator[Snapshot]:
    """The snapshots of an ordinary video or a recording's folder. Damage that it can live with is logged at the end."""
    recording = Recording(Path(path), Path(rig) if rig else None)
    pipeline = Pipeline(recording.rig, recording.picture_size)

    def snapshots() -> Iterator[Snapshot]:
        yield from map(pipeline.step, recording)
        for warning in recording.warnings:
            log.warning(warning)

    return snapshots()  # so that bad input raises here, and not at the first step of a loop


def _rig_of(rig: str | os.PathLike[str] | Rig | None, tables: dict[str, Mapping[str, Any] | None]) -> Rig:
    given = {name: dict(table) for name, table in tables.items() if table is not None}
    if (rig is None) != bool(given) or isinstance(rig, Mapping):
        raise PushError(
            'Give Localizer a rig file or its tables, such as camera={"kind": "single", "fov_deg": 70}, but not both.'
        )
    if rig is None:
        return rig_from_tables(msgspec.to_builtins(given, enc_hook=_plain), Path("Localizer"))
    return rig if isinstance(rig, Rig) else load_rig(Path(rig))


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()
