"""The devices, pushing on the monotonic clock."""

import atexit
import time
from collections.abc import Iterator

from edge_avloc.capture.cameras import LiveCameras
from edge_avloc.capture.device import STUCK_S, Device, DeviceError
from edge_avloc.capture.microphones import LiveMicrophones
from edge_avloc.rig.settings import Rig
from edge_avloc.windows.cutter import Cutter
from edge_avloc.windows.window import Sense, Sound, Window

OPENING_S = 0.8  # the longest that the first window waits for a device
PATIENCE_S = 0.1  # how long after its end a window waits for sound


class LiveSource:
    """Opens the devices in the background. Iterating gives a window every 120 ms, whatever they do."""

    def __init__(self, rig: Rig) -> None:
        self._cutter = cutter = Cutter(rig, self._why_lost)
        self._cameras = LiveCameras(rig, rig.camera) if rig.camera else None
        self._microphones = rig.microphones and LiveMicrophones(
            rig.microphones, cutter.push_sound, cutter.restart_sound
        )
        self._devices: list[Device] = [*self._cameras.devices] if self._cameras else []
        self._devices += [self._microphones] if self._microphones else []
        self.errors: list[DeviceError] = []  # why a sense was lost in the last window
        self._zeros: Sound | None = None  # the last sound, if the device was muted
        self._opened_t = time.monotonic()
        for device in self._devices:
            device.thread.start()

    def __iter__(self) -> Iterator[Window]:
        self.settle(OPENING_S)
        self._cutter.begin(time.monotonic(), keep_earlier=False)
        while True:
            self._cutter.skip_to(time.monotonic())  # if newer windows are already whole
            yield self._cut()

    def settle(self, limit_s: float) -> None:
        """Waits until each device has delivered or failed, or until `limit_s` after the opening."""
        for device in self._devices:
            device.settled.wait(max(0.0, self._opened_t + limit_s - time.monotonic()))

    def close(self) -> None:
        for device in self._devices:
            device.close()
        deadline = time.monotonic() + max(device.closing_s for device in self._devices)
        for device in self._devices:
            device.thread.join(max(0.0, deadline - time.monotonic()))
            if device.thread.is_alive():  # a thread that came back from OpenCV while Python shuts down would abort it
                atexit.register(device.thread.join, STUCK_S)

    @property
    def hangs(self) -> bool:
        """Whether `close` had to leave a thread behind in a driver."""
        return any(device.thread.is_alive() for device in self._devices)

    def _cut(self) -> Window:
        """The sound card sets the pace while it delivers, and the clock when it does not."""
        started_s, cutter = time.thread_time(), self._cutter
        if self._microphones and self._microphones.is_delivering:
            cutter.has_sound(timeout_s=cutter.next_end_t + PATIENCE_S - time.monotonic())
        while (early_s := (end_t := cutter.next_end_t) - time.monotonic()) > 0:
            time.sleep(early_s)
        for frame in self._cameras.read(end_t) if self._cameras else ():
            cutter.push_frame(frame)
        self.errors = []
        window = cutter.cut()
        if window.sound:
            self._zeros = None if window.sound.samples.any() else window.sound
        elif not window.microphones_lost:  # reopening a muted device must not make its health flicker
            window.sound = self._zeros
        window.end_unix_t = round(window.end_t + time.time() - time.monotonic(), 6)
        window.capture_s = time.thread_time() - started_s
        return window

    def _why_lost(self, sense: Sense) -> str:
        devices = self._cameras if sense == "camera" else self._microphones
        assert devices
        self.errors.append(devices.error)
        return str(self.errors[-1])


def device_errors(rig: Rig, limit_s: float = 8.0) -> list[DeviceError]:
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
