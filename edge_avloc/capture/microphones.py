"""Live microphones, through PyAudio's callback: a blocking read could not be interrupted."""

import logging
import math
import time
from contextlib import closing
from typing import Any

import numpy as np

from edge_avloc.capture.device import LOST_S, STUCK_S, Device, DeviceError
from edge_avloc.capture.sound_cards import busy, choose_input, list_inputs, port_audio
from edge_avloc.capture.sound_ring import SoundRing
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound

log = logging.getLogger(__name__)
PATIENCE_S = 0.1  # how long after its end a window waits for sound
STALL_S = 0.3  # less than LOST_S, so that reopening has found the cause by the time health reports it
FIRST_BLOCK_S = 1.5


class LiveMicrophones(Device):
    retry_s = 1.0  # each attempt makes PortAudio probe every card

    def __init__(self, settings: Microphones) -> None:
        super().__init__("microphones", f"Sound device {settings.device or 'default'!r}")
        self._settings = settings
        self._ring: SoundRing | None = None
        self._stall_t = math.inf  # when to give up on the open stream, unless a block comes first
        self._sound_t = -math.inf  # the end of the last whole window
        self._signal_t = -math.inf  # likewise with more than zeros, or the opening
        self._zeros: Sound | None = None

    def read(self, due_t: float) -> tuple[Sound | None, float]:
        """The window that ends at about `due_t`, and its true end. Waits, but only while the device is delivering."""
        ring = self._ring
        patience_s = PATIENCE_S if due_t < self._stall_t - PATIENCE_S else 0.0
        window = ring.read(due_t, max(0.0, due_t + patience_s - time.monotonic())) if ring else None
        if ring is None or window is None:
            if time.monotonic() > self._stall_t:
                self._reopen.set()
            # Reopening a muted device must not make its health flicker.
            return None if self.lost(due_t) else self._zeros, due_t
        samples, end_t = window
        sound = Sound(np.ascontiguousarray(samples[:, self._settings.channels]), ring.rate_hz)
        self._sound_t, self._zeros = end_t, None if sound.samples.any() else sound
        if not self._zeros:
            self._signal_t = end_t
        elif end_t - self._signal_t > STUCK_S:
            self._reopen.set()
        return sound, end_t

    def lost(self, end_t: float) -> DeviceError | None:
        return self.error if end_t - self._sound_t > LOST_S else None

    def _stream(self) -> None:
        with port_audio() as audio, closing(self._open(audio)):
            self._signal_t = time.monotonic()
            self._stall_t = self._signal_t + FIRST_BLOCK_S
            self._reopen.wait()
            self._ring, self._stall_t = None, math.inf

    def _open(self, audio: Any) -> Any:
        import pyaudio

        device = choose_input(list_inputs(audio), self._settings.device)
        rate_hz, channel_count = device.mode(self._settings)
        ring = SoundRing(rate_hz, channel_count)

        def on_block(data: bytes, _count: int, _times: object, status: int) -> tuple[None, int]:
            now = time.monotonic()
            ring.write(data, now, bool(status & pyaudio.paInputOverflow))
            self._stall_t = now + STALL_S
            if ring.written == ring.block:
                self._ring = ring
                self._delivering()
            return None, pyaudio.paContinue

        try:  # PortAudio takes the card's own sample format and converts it
            stream = audio.open(
                rate_hz,
                channel_count,
                pyaudio.paFloat32,
                input=True,
                input_device_index=device.index,
                frames_per_buffer=ring.block,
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
        if device.is_card and self._sound_t == -math.inf:
            log.info(f"No other program can record from {device.name!r} now. The presets show how to share it.")
        self._opened()
        return stream
