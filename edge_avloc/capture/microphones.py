"""Live microphones, through PyAudio's callback: a blocking read could not be interrupted."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from edge_avloc.capture.device import STUCK_S, Device, DeviceError
from edge_avloc.capture.sound_cards import busy, choose_input, list_inputs, port_audio
from edge_avloc.rig.settings import Microphones

log = logging.getLogger(__name__)
BLOCK_S = 0.04  # a third of a window, so that windows end where blocks do and wait for nothing
STALL_S = 0.3  # less than LOST_S, so that reopening has found the cause by the time health reports it
FIRST_BLOCK_S = 1.5
PushSound = Callable[[np.ndarray, float, int, bool], None]  # samples, the first one's time, rate_hz, after_gap


class LiveMicrophones(Device):
    """Pushes each block from PortAudio's thread. Reopens a device that stalls, or that gives nothing but zeros."""

    retry_s = 1.0  # each attempt makes PortAudio probe every card

    def __init__(self, settings: Microphones, push: PushSound, on_opening: Callable[[], None] = lambda: None) -> None:
        super().__init__("microphones", f"Sound device {settings.device or 'default'!r}")
        self._settings, self._push, self._on_opening = settings, push, on_opening
        self._recent: deque[np.ndarray] = deque(maxlen=round(STALL_S / BLOCK_S) + 1)
        self._block_t = 0.0  # when the last block came

    @property
    def is_delivering(self) -> bool:
        return time.monotonic() < self._block_t + STALL_S

    def _stream(self) -> None:
        self._recent.clear()
        self._on_opening()
        with port_audio() as audio, closing(self._open(audio)):
            signal_t = time.monotonic()
            wait_s = FIRST_BLOCK_S
            while not self._reopen.wait(wait_s) and self.is_delivering:
                now = time.monotonic()
                if any(block[:, self._settings.channels].any() for block in self._recent.copy()):
                    signal_t = now
                elif now - signal_t > STUCK_S:
                    return
                wait_s = self._block_t + STALL_S - now

    def _open(self, audio: Any) -> Any:
        import pyaudio

        device = choose_input(list_inputs(audio), self._settings.device)
        rate_hz, channel_count = device.mode(self._settings)

        def on_block(data: bytes, count: int, _times: object, status: int) -> tuple[None, int]:
            self._block_t = time.monotonic()
            samples = np.frombuffer(data, np.float32).reshape(count, channel_count)
            self._push(samples, self._block_t - count / rate_hz, rate_hz, bool(status & pyaudio.paInputOverflow))
            if not self._recent:
                self._delivering()
            self._recent.append(samples)
            return None, pyaudio.paContinue

        try:  # PortAudio takes the card's own sample format and converts it
            stream = audio.open(
                rate_hz,
                channel_count,
                pyaudio.paFloat32,
                input=True,
                input_device_index=device.index,
                frames_per_buffer=round(rate_hz * BLOCK_S),
                stream_callback=on_block,
            )
        except OSError as error:
            if error.errno == pyaudio.paDeviceUnavailable:
                raise busy(self.name) from None
            raise DeviceError(
                "microphones",
                "unsuitable",
                f"{self.name} will not give {channel_count} channels at {rate_hz} Hz: {error.strerror}. "
                "Set `rate_hz` and `channel_count` to a mode that it has.",
            ) from None
        if device.is_card and not self._block_t:
            log.info(f"No other program can record from {device.name!r} now. The presets show how to share it.")
        self._opened()
        return stream
