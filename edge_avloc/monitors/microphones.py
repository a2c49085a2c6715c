"""Everything that watches the microphones."""

import numpy as np

from edge_avloc.monitors.channels import ChannelMonitor
from edge_avloc.monitors.wiring import WiringMonitor
from edge_avloc.observations.heard import Heard, Wiring
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound


class MicrophoneMonitor:
    def __init__(self, microphones: Microphones, has_camera: bool) -> None:
        several = len(microphones.channels) > 1
        self.channels = ChannelMonitor(microphones.channels) if several else None
        self.wiring = None
        if several and has_camera:
            self.wiring = WiringMonitor(MicrophoneArray(np.array(microphones.positions_m), microphones.on_head))

    def check(self, sound: Sound) -> Wiring:
        """Before hearing: which channels it should use, and as which microphones."""
        if not self.channels:
            return Wiring((0,), (0,))
        self.channels.update(np.nan_to_num(np.clip(sound.samples.T, -4, 4, order="C"), copy=False))
        return Wiring(tuple(self.channels.working), tuple(self.channels.working))

    def compare(self, heard: Heard | None, seen: Seen | None, robot_audible: bool) -> None:
        """After both senses: whether they agree."""
        if self.wiring:
            self.wiring.update(heard, seen, robot_audible)

    @property
    def faults(self) -> dict[str, str]:
        return (self.channels.faults if self.channels else {}) | (self.wiring.faults if self.wiring else {})
