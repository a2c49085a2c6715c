"""Everything that watches the microphones."""

from edge_avloc.monitors.channels import ChannelMonitor
from edge_avloc.monitors.wiring import WiringMonitor
from edge_avloc.observations.heard import Heard, Wiring
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound


class MicrophoneMonitor:
    def __init__(self, microphones: Microphones, has_camera: bool) -> None:
        self._channels = ChannelMonitor(microphones)
        self._wiring = WiringMonitor(microphones) if has_camera and len(microphones.channels) > 1 else None
        self._robot_audible = False

    def check(self, sound: Sound) -> Wiring:
        """Before hearing: which channels it should use, and as which microphones."""
        self._channels.update(sound, self._robot_audible)
        columns = self._channels.working
        if not self._wiring or not self._wiring.believed.order:
            return Wiring(columns, columns)
        return Wiring(columns, tuple(self._wiring.believed.order[column] for column in columns))

    def compare(self, heard: Heard | None, seen: Seen | None, robot_audible: bool) -> None:
        """After both senses: whether they agree."""
        self._robot_audible = robot_audible
        if self._wiring:
            self._wiring.is_rig_refuted = "impossible_delays" in self._channels.faults
            self._wiring.update(heard, self._channels.working, seen, robot_audible or self._channels.is_misleading)

    def seek_proof(self) -> None:
        """Spares no cost to settle the microphones' order soon, even if it seems right."""
        if self._wiring:
            self._wiring.wants_proof = True

    @property
    def faults(self) -> dict[str, str]:
        if not (self._wiring and self._wiring.faults):
            return self._channels.faults
        unexplained = {code: text for code, text in self._channels.faults.items() if code != "impossible_delays"}
        return self._wiring.faults | unexplained

    @property
    def needs_lips(self) -> bool:
        return bool(self._wiring and self._wiring.needs_lips)

    @property
    def is_order_proved(self) -> bool | None:
        """Whether voices have shown the order in use to be right. None if there is no order, or no camera to tell."""
        return self._wiring.is_proved if self._wiring and len(self._channels.working) > 1 else None
