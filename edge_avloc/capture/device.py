"""What cameras and microphones share: a thread that keeps the device open, and the ways in which it fails."""

import math
import threading
import time
from abc import ABC, abstractmethod
from typing import Literal

from edge_avloc.errors import InputError
from edge_avloc.windows.window import LOST_S, Sense

Fault = Literal["absent", "busy", "forbidden", "unsuitable", "stalled"]
STUCK_S = 2.0  # of one picture or of zeros, before the device is reopened


class DeviceError(InputError):
    """Why a device delivers nothing, and the remedy."""

    def __init__(self, sense: Sense, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.sense, self.fault = sense, fault


class Device(ABC):
    """Every call that can hang is made in the device's own thread, which nothing waits for without a limit."""

    retry_s = 0.5
    closing_s = 0.7  # how long its thread is given to end

    def __init__(self, sense: Sense, name: str) -> None:
        self.sense, self.name = sense, name
        self.settled = threading.Event()  # it has delivered or failed at least once
        self.thread = threading.Thread(target=self._keep_open, name=sense, daemon=True)
        self._stalled = DeviceError(sense, "stalled", f"{name} delivers nothing. Check its cable and power.")
        self._error, self._error_until_t = self._stalled, math.inf
        self._reopen = threading.Event()
        self._closed = threading.Event()

    @property
    def error(self) -> DeviceError:
        """The cause to give when there is no data."""
        return self._error if time.monotonic() < self._error_until_t else self._stalled

    def close(self) -> None:
        """Asks the thread to end, and returns at once."""
        self._closed.set()
        self._reopen.set()

    @abstractmethod
    def _stream(self) -> None:
        """Opens the device, captures until it fails or `_reopen` is set, and closes it."""

    def _opened(self) -> None:
        """The old error stands until the first whole window, so that a recovery is one change of health."""
        self._error_until_t = min(self._error_until_t, time.monotonic() + LOST_S)

    def _delivering(self) -> None:
        self._opened()
        self.settled.set()

    def _keep_open(self) -> None:
        while True:
            self._reopen.clear()
            if self._closed.is_set():
                return
            try:
                self._stream()
            except DeviceError as error:
                self._error = error.with_traceback(None)
            except Exception as error:  # whatever a driver throws, the other sense must carry on
                self._error = DeviceError(self.sense, "stalled", f"{self.name} failed: {error}. Check its cable.")
            else:
                continue
            self._error_until_t = math.inf
            self.settled.set()
            self._closed.wait(self.retry_s)
