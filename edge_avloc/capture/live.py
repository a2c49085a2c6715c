"""The devices, cut into windows on the monotonic clock."""

import atexit
import time
from collections.abc import Iterator

from edge_avloc.capture.device import STUCK_S, Device, DeviceError
from edge_avloc.capture.microphones import LiveMicrophones
from edge_avloc.capture.stereo import LiveStereo
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.settings import Rig
from edge_avloc.windows.window import Window

OPENING_S = 0.8  # the longest that the first window waits for a device
CLOSING_S = 0.7


class LiveSource:
    """Opens the devices in the background. Iterating gives a window every 120 ms, whatever they do."""

    def __init__(self, rig: Rig) -> None:
        self._stereo = LiveStereo(rig, rig.camera) if rig.camera else None
        self._microphones = LiveMicrophones(rig.microphones) if rig.microphones else None
        self._devices: list[Device] = [*self._stereo.cameras] if self._stereo else []
        self._devices += [self._microphones] if self._microphones else []
        self.errors: list[DeviceError] = []  # why a sense was lost in the last window
        self._opened_t = time.monotonic()
        for device in self._devices:
            device.thread.start()

    def __iter__(self) -> Iterator[Window]:
        self.settle(OPENING_S)
        due_t, overruns = time.monotonic() + WINDOW_S, 0
        while True:
            missed = max(0, int((time.monotonic() - due_t) / WINDOW_S))  # newer windows are already whole
            overruns += missed
            window = self._cut(due_t + missed * WINDOW_S, overruns)
            due_t = window.end_t + WINDOW_S
            yield window

    def settle(self, limit_s: float) -> None:
        """Waits until each device has delivered or failed, or until `limit_s` after the opening."""
        for device in self._devices:
            device.settled.wait(max(0.0, self._opened_t + limit_s - time.monotonic()))

    def close(self) -> None:
        for device in self._devices:
            device.close()
        deadline = time.monotonic() + CLOSING_S
        for device in self._devices:
            device.thread.join(max(0.0, deadline - time.monotonic()))
            if device.thread.is_alive():  # a thread that came back from OpenCV while Python shuts down would abort it
                atexit.register(device.thread.join, STUCK_S)

    @property
    def hangs(self) -> bool:
        """Whether `close` had to leave a thread behind in a driver."""
        return any(device.thread.is_alive() for device in self._devices)

    def _cut(self, due_t: float, overruns: int) -> Window:
        """The sound card sets the pace while it delivers, and the clock when it does not."""
        started = time.thread_time()
        sound, end_t = self._microphones.read(due_t) if self._microphones else (None, due_t)
        window = Window(end_t := round(end_t, 6), sound, overruns=overruns)
        if (early_s := end_t - time.monotonic()) > 0:
            time.sleep(early_s)
        if self._stereo:
            window.frames = self._stereo.read(end_t)
        errors = [sense.lost(end_t) if sense else None for sense in (self._stereo, self._microphones)]
        window.camera_lost, window.microphones_lost = (str(error) if error else None for error in errors)
        self.errors = [error for error in errors if error]
        window.end_unix_t = round(end_t + time.time() - time.monotonic(), 6)
        window.capture_s = time.thread_time() - started
        return window


def device_errors(rig: Rig, limit_s: float = 5.0) -> list[DeviceError]:
    """Tries the rig's devices, which no service may hold, and gives the error of each sense that delivers nothing."""
    source = LiveSource(rig)
    try:
        source.settle(limit_s)
        for _ in zip(range(4), source):
            if not source.errors:
                break
        return source.errors
    finally:
        source.close()
