"""The one door to the monitors: observations go in, and faults and corrections come out."""

from edge_avloc.monitors.alignment import AlignmentMonitor
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.monitors.mounting import OrientationMonitor, ScaleMonitor
from edge_avloc.monitors.pictures import PictureMonitor
from edge_avloc.monitors.poses import PoseMonitor
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.settings import Camera, Rig
from edge_avloc.vision.detectors import Detector
from edge_avloc.vision.view import View


class CameraMonitor:
    def __init__(self, camera: Camera, detector: Detector) -> None:
        self._pictures = PictureMonitor(needs_depth=camera.kind == "depth")
        self._orientation, self._scale = OrientationMonitor(detector, camera.rotation_deg), ScaleMonitor(camera.kind)
        self.alignment = AlignmentMonitor() if camera.kind == "stereo" else None

    def is_usable(self, view: View | None) -> bool:
        """Before vision. `view` is None if the frame was corrupt."""
        return self._pictures.is_usable(view)

    def compare(self, seen: Seen) -> None:
        """After vision: whether what it found makes sense."""
        self._orientation.note(seen)
        self._scale.update(seen)

    def examine(self, view: View, seen: Seen) -> None:
        """When there is time to spare: the checks that cost as much as a look."""
        self._orientation.examine(view)
        if self.alignment:
            self.alignment.examine(view, seen)

    @property
    def faults(self) -> dict[str, str]:
        """A pair that disagrees with its calibration gives wrong sizes too, but that is not the cause."""
        geometry = (self.alignment.faults if self.alignment else {}) or self._scale.faults
        return self._pictures.faults | self._orientation.faults | geometry


class Monitors:
    def __init__(self, rig: Rig, detector: Detector | None) -> None:
        self.camera = CameraMonitor(rig.camera, detector) if rig.camera and detector else None
        self.microphones = MicrophoneMonitor(rig.microphones, bool(rig.camera)) if rig.microphones else None
        self.poses = PoseMonitor()

    @property
    def faults(self) -> dict[str, str]:
        """The code of each fault that stands, with its cause and remedy."""
        camera = self.camera.faults if self.camera else {}
        return camera | (self.microphones.faults if self.microphones else {}) | self.poses.faults
