"""Sound for the node's estimator: from audio_common's topic, or from the rig's own device."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node

from edge_avloc.capture.microphones import LiveMicrophones
from edge_avloc.errors import InputError
from edge_avloc.rig.settings import Microphones
from edge_avloc.ros.diagnostics import ERROR, OK, SILENCE_S, WARN, Status
from edge_avloc.ros.parameters import Parameters
from edge_avloc.ros.stamps import is_simulated, now_t, seconds
from edge_avloc.ros.topics import Topic, is_remapped

NAME = "audio_stamped"
QUEUE_DEPTH = 200  # two seconds of audio_capture's blocks
SAMPLE_TYPES = {"S16LE": "<i2", "S32LE": "<i4", "F32LE": "<f4"}
CLOSING_S = 0.7  # a driver that hangs is left behind
MEASURED_BLOCKS = 25
RATE_TOLERANCE = 0.2  # wider than the stamps' jitter; a wrong format or channel count is off by more

PushSound = Callable[[np.ndarray, float, int], None]


def is_on_topic(node: Node, parameters: Parameters) -> bool:
    if parameters.sound_from == "auto":  # no device keeps simulated time
        return is_simulated(node) or is_remapped(node, NAME)
    return parameters.sound_from == "topic"


class TopicSound:
    """The messages do not tell their format, so the rig does. The stamps show whether it is right."""

    def __init__(self, node: Node, microphones: Microphones, sample_format: str, push_sound: PushSound) -> None:
        try:
            from audio_common_msgs.msg import AudioDataStamped
        except ImportError:
            raise InputError(
                "Sound from a topic needs audio_common_msgs/AudioDataStamped. Install ros-drivers/audio_common, or "
                "set sound_from:=device."
            ) from None
        if not (microphones.rate_hz and microphones.channel_count):
            raise InputError(
                f"Sound on {node.resolve_topic_name(NAME)} does not tell its format. Set `rate_hz` and `channel_count` "
                "in the rig's [microphones], or set sound_from:=device."
            )
        self._rate_hz, self._push_sound = microphones.rate_hz, push_sound
        self._row = np.dtype((SAMPLE_TYPES[sample_format], (microphones.channel_count,)))
        self._misfit = (
            f"The sound is not {microphones.channel_count} channels of {sample_format} at {self._rate_hz} Hz. Have the "
            "driver send that, as wave and not mp3, or correct the rig and sample_format."
        )
        self._last_t, self._last_rows = 0.0, 0
        self._rates_hz: list[float] = []
        self._fits = True
        self.topic = Topic(node, NAME, AudioDataStamped, self._on_block, depth=QUEUE_DEPTH)

    def _on_block(self, block: Any) -> None:
        t, data = seconds(block.header.stamp), block.audio.data
        rows, spare_bytes = divmod(len(data), self._row.itemsize)
        if spare_bytes or not self._keeps_its_rate(t, rows):
            raise InputError(self._misfit)
        self._push_sound(np.frombuffer(data, self._row), t, self._rate_hz)

    def _keeps_its_rate(self, t: float, rows: int) -> bool:
        """Judged by the median step between stamps, which neither a pause nor a lost block moves."""
        if t != self._last_t:
            self._rates_hz.append(self._last_rows / (t - self._last_t))
        self._last_t, self._last_rows = t, rows
        if len(self._rates_hz) == MEASURED_BLOCKS:
            self._fits = abs(statistics.median(self._rates_hz) / self._rate_hz - 1) < RATE_TOLERANCE
            self._rates_hz.clear()
        return self._fits


class DeviceSound:
    """The device's thread only queues its blocks. The node's loop puts them on its own clock."""

    def __init__(self, node: Node, microphones: Microphones, push_sound: PushSound) -> None:
        self._node, self._push_sound = node, push_sound
        self._blocks: deque[tuple[np.ndarray, float, int, bool]] = deque(maxlen=QUEUE_DEPTH)
        self._delivered_t = -math.inf
        self._complaint = ""
        self._device = LiveMicrophones(microphones, lambda *block: self._blocks.append(block))
        self._device.thread.start()

    def drain(self) -> None:
        offset_s = now_t(self._node) - time.monotonic()
        while self._blocks:
            samples, t, rate_hz, _ = self._blocks.popleft()
            try:
                self._push_sound(samples, t + offset_s, rate_hz)
                self._delivered_t, self._complaint = time.monotonic(), ""
            except InputError as error:
                self._complaint = str(error)

    def check(self) -> Status:
        if time.monotonic() - self._delivered_t <= SILENCE_S:
            return Status("sound device", OK, "Receiving.")
        if not self._device.settled.is_set():
            return Status("sound device", WARN, "Opening.")
        return Status("sound device", ERROR, self._complaint or str(self._device.error))

    def close(self) -> None:
        self._device.close()
        self._device.thread.join(CLOSING_S)
