"""The one place where windows are cut. Devices, recordings and programs push; each decides only when to cut."""

import bisect
import itertools
import math
import threading
from collections import deque
from collections.abc import Callable
from operator import itemgetter
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from edge_avloc.messages import WINDOW_S, Control
from edge_avloc.rig.settings import Rig
from edge_avloc.windows.lost_samples import LostSamples
from edge_avloc.windows.sound_slicer import Slice, SoundSlicer
from edge_avloc.windows.window import LOST_S, Frame, Sense, Window

EPSILON_S = 1e-5  # times this close are the same, even on the Unix clock
BACKLOG_S = 30.0  # of pushes that wait to be cut
MAX_FRAMES = 1000
MAX_FRAME_BYTES = 64 << 20
FEWEST_FRAMES = 12  # may wait however large they are: the newest of each window, for well over a second
MAX_CONTROLS = 20_000

Item = TypeVar("Item")


class Queue(Generic[Item]):
    """Items in the order of their times."""

    def __init__(self) -> None:
        self.entries: deque[tuple[float, Item]] = deque()

    @property
    def first_t(self) -> float:
        return self.entries[0][0] if self.entries else math.inf

    def add(self, t: float, item: Item) -> None:
        if self.entries and t < self.entries[-1][0]:
            bisect.insort(self.entries, (t, item), key=itemgetter(0))
        else:
            self.entries.append((t, item))

    def take_until(self, t: float) -> list[Item]:
        taken = []
        while self.entries and self.entries[0][0] <= t + EPSILON_S:
            taken.append(self.entries.popleft()[1])
        return taken


class Cutter:
    """Reads no clock: time comes with the pushes, from any thread. What waits to be cut takes bounded memory.

    While there is sound, a window ends where its samples do; otherwise 120 ms after the one before. If too much waits,
    the oldest windows are skipped, but their sound and control messages join the next.
    """

    def __init__(self, rig: Rig, why_lost: Callable[[Sense], str]) -> None:
        self.end_t = 0.0  # of the last window, or the beginning
        self.overruns = 0
        self._rig, self._why_lost = rig, why_lost
        self._slicer: SoundSlicer | None = None
        self._slices: Queue[Slice] = Queue()
        self._frames: Queue[Frame] = Queue()
        self._frame_bytes = 0
        # Apart, so that a flood of poses cannot push out the end of the robot's speech.
        self._poses: Queue[Control] = Queue()
        self._speech: Queue[Control] = Queue()
        self._overflow_t = -math.inf  # of the newest thing that there was no room for
        self._delivered_t: dict[Sense, float] = {}  # the last window that a sense was in; before any, its first push
        self._lost_samples = LostSamples()
        self._changed = threading.Condition()

    def push_sound(self, samples: np.ndarray, t: float, rate_hz: int, after_gap: bool = False) -> None:
        """Float32, with a column for each of the device's channels, which must not change. `t` is the first row's."""
        assert self._rig.microphones
        with self._changed:
            if not self._slicer or self._slicer.rate_hz != rate_hz:
                self._slicer = SoundSlicer(self._rig.microphones, rate_hz)
                if self._slices.entries and self._slices.entries[-1][1].sound.rate_hz != rate_hz:
                    self._slices.entries.clear()  # a window has one rate
            if slices := self._slicer.push(samples, t, after_gap):
                while len(self._slices.entries) > BACKLOG_S / WINDOW_S:
                    self._overflow_t = max(self._overflow_t, self._slices.entries.popleft()[0])
                for piece in slices:
                    self._slices.add(max(piece.end_t, self._sound_until_t), piece)  # never out of order
                self._delivered_t.setdefault("microphones", slices[0].end_t)
                self._changed.notify()

    def restart_sound(self) -> None:
        """The next push continues nothing, as when a device is opened again."""
        with self._changed:
            self._slicer = None

    def push_frame(self, frame: Frame, arrival_t: float | None = None) -> None:
        """It joins the first window that ends after its arrival."""
        with self._changed:
            arrival_t = frame.t if arrival_t is None else arrival_t
            self._frames.add(arrival_t, frame)
            self._frame_bytes += frame.nbytes
            self._delivered_t.setdefault("camera", arrival_t)
            while len(self._frames.entries) > FEWEST_FRAMES and (
                self._frame_bytes > MAX_FRAME_BYTES or len(self._frames.entries) > MAX_FRAMES
            ):
                self._drop_a_frame()

    def push_control(self, control: Control) -> None:
        """Without a time, it joins the next window."""
        with self._changed:
            queue = self._poses if control.robot_speaking is None else self._speech
            queue.add(-math.inf if control.t is None else control.t, control)
            if len(queue.entries) > MAX_CONTROLS:
                queue.entries.popleft()

    def begin(self, t: float, keep_earlier: bool = True) -> None:
        """The next window starts at about `t`."""
        with self._changed:
            self.end_t = t
            if not keep_earlier:
                self._slices.take_until(t + WINDOW_S / 2)
                self._overflow_t = -math.inf

    @property
    def next_end_t(self) -> float:
        """As far as is known: until `has_sound`, the sound may yet move it by half a window."""
        with self._changed:
            if self._overflow_t > self.end_t:
                self.skip_to(self._overflow_t + 2 * WINDOW_S - EPSILON_S)
            earliest_t, latest_t = self.end_t + WINDOW_S / 2, self.end_t + 3 * WINDOW_S / 2
            sound_t = next((t for t, _ in self._slices.entries if t >= earliest_t), math.inf)
            return sound_t if sound_t < latest_t else round(self.end_t + WINDOW_S, 6)

    @property
    def first_waiting_t(self) -> float:
        """Of the oldest picture or sound that is in no window yet."""
        with self._changed:
            return min(self._slices.first_t, self._frames.first_t)

    def has_sound(self, timeout_s: float = 0.0) -> bool:
        """Whether the next window has all the sound that it will get."""
        with self._changed:
            return self._changed.wait_for(lambda: self._sound_until_t >= self.end_t + WINDOW_S / 2, timeout_s)

    def skip_to(self, t: float) -> None:
        """Makes the last window that ends by `t` the next, and counts those before it as overruns."""
        with self._changed:
            if (skipped := math.floor((t - self.end_t) / WINDOW_S) - 1) > 0:
                self.end_t = round(self.end_t + skipped * WINDOW_S, 6)
                self.overruns += skipped

    def cut(self) -> Window:
        """The next window, with whatever has been pushed for it."""
        with self._changed:
            self.end_t = end_t = self.next_end_t
            slices, frames = self._slices.take_until(end_t), self._frames.take_until(end_t)
            controls = self._poses.take_until(end_t) + self._speech.take_until(end_t)
            self._frame_bytes -= sum(frame.nbytes for frame in frames)
        window = Window(end_t, frames=frames, overruns=self.overruns)
        window.controls = [replace(control, t=end_t) if control.t is None else control for control in controls]
        if slices:
            *window.missed_sound, window.sound = (piece.sound for piece in slices)
        for piece in slices:
            self._lost_samples.note(piece)
        window.sound_fault = self._lost_samples.fault
        if self._rig.camera:
            window.camera_lost = self._lost("camera", bool(frames))
        if self._rig.microphones:
            window.microphones_lost = self._lost("microphones", bool(slices))
        return window

    @property
    def _sound_until_t(self) -> float:
        return self._slices.entries[-1][0] if self._slices.entries else -math.inf

    def _lost(self, sense: Sense, delivered: bool) -> str | None:
        if delivered:
            self._delivered_t[sense] = self.end_t
        return self._why_lost(sense) if abs(self.end_t - self._delivered_t.get(sense, math.inf)) > LOST_S else None

    def _drop_a_frame(self) -> None:
        """One that is not its window's newest, and failing that the oldest, whose window is then skipped."""
        entries = self._frames.entries
        windows = (math.ceil((t - self.end_t - EPSILON_S) / WINDOW_S) for t, _ in entries)
        spare = next((at for at, (own, later) in enumerate(itertools.pairwise(windows)) if own == later), None)
        if spare is None:
            spare, self._overflow_t = 0, max(self._overflow_t, entries[0][0])
        self._frame_bytes -= entries[spare][1].nbytes
        del entries[spare]
