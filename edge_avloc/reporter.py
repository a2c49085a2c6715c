"""What a robot says of itself, in the same calls whether it talks to the service or runs the estimator itself."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from edge_avloc.messages import BasePose, Bearing, Control, NeckPose


class Reporter(ABC):
    """Each report holds at its `t`, or else from now. It returns False, and is dropped, if nobody is there for it."""

    def __init__(self) -> None:
        self._speaking_blocks = 0
        self._speaking_lock = threading.RLock()

    def report_pose(
        self,
        yaw_deg: float,
        pitch_deg: float = 0.0,
        roll_deg: float = 0.0,
        position_m: Iterable[float] | None = None,
        *,
        t: float | None = None,
    ) -> bool:
        """The neck's measured pose: yaw to the left, pitch up, roll to its right, and the lenses' place on the base."""
        head = NeckPose(_finite(yaw_deg), _finite(pitch_deg), _finite(roll_deg), _place(position_m))
        return self._send(Control(_time(t), head=head))

    def report_base(self, x_m: float, y_m: float, yaw_deg: float, *, t: float | None = None) -> bool:
        """The base's pose on the floor, from odometry."""
        return self._send(Control(_time(t), base=BasePose(_finite(x_m), _finite(y_m), _finite(yaw_deg))))

    def report_bearing(self, azimuth_deg: float, speech: bool = True, *, t: float | None = None) -> bool:
        """Where a sound board hears something, in the head frame, and whether it takes that for speech."""
        return self._send(Control(_time(t), bearing=Bearing(_finite(azimuth_deg), bool(speech))))

    @contextmanager
    def robot_speaking(self) -> Iterator[None]:
        """While this lasts, the robot's own voice is credited to nobody. Blocks may overlap."""
        self._report_speaking(+1)
        try:
            yield
        finally:
            self._report_speaking(-1)

    def _report_speaking(self, more_blocks: int) -> None:
        with self._speaking_lock:
            self._speaking_blocks += more_blocks
            self._send(Control(robot_speaking=self._speaking_blocks > 0))

    @abstractmethod
    def _send(self, report: Control) -> bool:
        """Delivers one report, from any thread. Its `t` is None for "now"."""


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"A report and its time must be finite numbers, not {value}.")
    return float(value)


def _time(t: float | None) -> float | None:
    return None if t is None else _finite(t)


def _place(position_m: Iterable[float] | None) -> tuple[float, float, float] | None:
    if position_m is None:
        return None
    match [_finite(value) for value in position_m]:
        case [x_m, y_m, z_m]:
            return x_m, y_m, z_m
        case values:
            raise ValueError(f"position_m needs three numbers, x, y and z, not {values}.")
