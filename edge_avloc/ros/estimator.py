"""Snapshots from a `Localizer` that is fed by the drivers' topics."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from rclpy.node import Node

from edge_avloc.localizer import Localizer
from edge_avloc.messages import WINDOW_S, Snapshot
from edge_avloc.rig.calibration import Calibration, load_calibration
from edge_avloc.rig.settings import Camera, load_rig
from edge_avloc.ros import sound
from edge_avloc.ros.camera_info import head_in_optical_frame
from edge_avloc.ros.cameras import Cameras
from edge_avloc.ros.diagnostics import Status
from edge_avloc.ros.frames import Frames
from edge_avloc.ros.parameters import Parameters
from edge_avloc.ros.stamps import is_simulated, now_t
from edge_avloc.runtime.process import claim_process

# Waking costs more than what is done on waking. So after a snapshot the loop sleeps until just before the next is due.
TICK_S = 0.025
EARLY_S = 0.005
LONGEST_TICK_S = 1.0  # a clock that moves further was set
# Until camera_info arrives, this camera gets no pictures. So the robot hears meanwhile, and its health is true.
BLIND = Camera(kind="single", fov_deg=70)


class Estimator:
    def __init__(self, node: Node, parameters: Parameters, frames: Frames) -> None:
        self._node, self._frames = node, frames
        self._rig = rig = load_rig(Path(parameters.rig).expanduser())
        self._cameras = rig.camera and Cameras(node, rig.camera, parameters, self._push_frame, self._calibrate)
        self._topics = [*self._cameras.picture_topics] if self._cameras else []
        self._device: sound.DeviceSound | None = None
        if rig.microphones and sound.is_on_topic(node, parameters):
            self._topics.append(
                sound.TopicSound(node, rig.microphones, parameters.sample_format, self._push_sound).topic
            )
        self._calibration: Calibration | None = None
        if rig.camera and (rig.camera.calibration or rig.camera.fov_deg):
            self._calibrate([])
        else:
            self.reporter = Localizer(replace(rig, camera=rig.camera and BLIND))
        if rig.microphones and not sound.is_on_topic(node, parameters):
            self._device = sound.DeviceSound(node, rig.microphones, self._push_sound)
        self._sensed_t: float | None = None  # the time now, on the clock of the stamps
        self._ticked_t = now_t(node)
        self._woken_t, self._sleep_s = time.monotonic(), 0.0
        claim_process()

    def wait(self) -> None:
        time.sleep(max(0.0, self._woken_t + self._sleep_s - time.monotonic()))
        self._woken_t = time.monotonic()

    def snapshots(self) -> list[tuple[Snapshot, float]]:
        """Each with its moment on the node's clock.

        Time is what the stamps say. The node's clock only carries it on when they stop, so that people still expire.
        """
        node_t = now_t(self._node)
        if self._sensed_t is not None and 0 < node_t - self._ticked_t <= LONGEST_TICK_S:
            self._sensed_t += node_t - self._ticked_t
        self._ticked_t = node_t
        for topic in self._topics:
            topic.drain(node_t)
        if self._device:
            self._device.drain()
        snapshots = self.reporter.poll(self._sensed_t)
        is_in_step = len(snapshots) == 1 and not is_simulated(self._node)
        self._sleep_s = WINDOW_S - EARLY_S if is_in_step else TICK_S
        return [(snapshot, snapshot.t) for snapshot in snapshots]

    def report_t(self, stamp_t: float) -> float | None:
        return stamp_t

    def check(self) -> list[Status]:
        """Also takes in what seldom changes: the calibration, and the camera's frame."""
        info_topics = self._cameras.info_topics if self._cameras else []
        statuses = [topic.check(self._ticked_t) for topic in self._topics]
        for topic in info_topics:
            topic.drain(self._ticked_t)
            statuses.append(topic.check(self._ticked_t))
        if self._cameras and self._cameras.optical_frame and self._calibration:
            self._frames.mount(self._cameras.optical_frame, *self._mounting)
        return [*statuses, self._device.check()] if self._device else statuses

    def close(self) -> None:
        if self._device:
            self._device.close()

    def _calibrate(self, given: list[dict[str, Any]]) -> None:
        assert self._rig.camera
        self.reporter = Localizer(self._rig, calibration=given)
        self._calibration = load_calibration(self._rig, given)
        self._mounting = head_in_optical_frame(self._calibration, self._rig.camera.rotation_deg)

    def _push_frame(self, t: float, **pictures: Any) -> None:
        if self._calibration:
            self.reporter.push_frame(t=t, **pictures)
            self._sensed_t = t

    def _push_sound(self, samples: np.ndarray, t: float, rate_hz: int) -> None:
        self.reporter.push_sound(samples, t, rate_hz)
        self._sensed_t = t
