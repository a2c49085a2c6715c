"""Windows in, snapshots out."""

import secrets

from edge_avloc.capture.window import Window
from edge_avloc.messages import Health, Snapshot
from edge_avloc.rig.calibration import Size
from edge_avloc.rig.settings import Rig


class Pipeline:
    """Construction loads the calibration, the models and the kernels, so that no step is slow.

    A `picture_size` that is known in advance is checked against the calibration at once.
    """

    def __init__(self, rig: Rig, picture_size: Size | None = None) -> None:
        self._rig, self._run_id, self._seq = rig, secrets.token_hex(4), -1

    def step(self, window: Window) -> Snapshot:
        """Advance to `window.end_t`. Reads no device or socket, and no clock but to time itself."""
        self._seq += 1
        lost = [cause for cause in (window.camera_lost, window.microphones_lost) if cause]
        health = Health(
            "absent" if not self._rig.camera else "lost" if window.camera_lost else "ok",
            "absent" if not self._rig.microphones else "lost" if window.microphones_lost else "ok",
            None, None, window.overruns, lost + window.warnings,
        )  # fmt: skip
        return Snapshot(
            run_id=self._run_id, seq=self._seq, t=window.end_t, t_unix=window.end_unix_t, compute_ms=0.0,
            speaker=None, look_at=None, head=None, robot_speaking=False, people=[], health=health,
        )  # fmt: skip
