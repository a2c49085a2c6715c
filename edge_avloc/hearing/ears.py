"""All of hearing, behind one call."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_avloc.capture.window import Sound
from edge_avloc.hearing.channels import ChannelMonitor
from edge_avloc.hearing.correlogram import Correlogram, Itds
from edge_avloc.hearing.own_voice import OwnVoice
from edge_avloc.hearing.resampler import RATE_HZ, Resampler
from edge_avloc.hearing.speech import SpeechGate
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.settings import Microphones

LAG_S = 0.073  # from the middle of what a window's spectra cover to the window's end


@dataclass(frozen=True)
class Heard:
    array: MicrophoneArray  # the working microphones; the same object until one fails or returns
    itds: Itds
    speech: SpeechGate
    robot_cells: np.ndarray | None = None  # which ITDs are the robot's own, while it can be heard


class Ears:
    def __init__(self, microphones: Microphones, model: Path | None) -> None:
        self._microphones = microphones
        self.monitor = ChannelMonitor(microphones.channels)
        self.speech = SpeechGate(model)
        self._tune(self.monitor.working, RATE_HZ)

    def listen(self, sound: Sound, robot_speaking: bool) -> Heard | None:
        """None if fewer than two microphones work."""
        samples = np.nan_to_num(np.clip(sound.samples.T, -4, 4, order="C"), copy=False)
        self.monitor.update(samples)
        working = self.monitor.working
        if len(working) < 2:
            return None
        if (working, sound.rate_hz) != (self.working, self._resample.rate_hz):
            self._tune(working, sound.rate_hz)
        samples = self._resample(samples[working])
        self.speech.update(samples[0])
        itds = self._correlogram(samples)
        return Heard(self.array, itds, self.speech, self._own_voice.cells(itds) if robot_speaking else None)

    def _tune(self, working: list[int], rate_hz: int) -> None:
        self.working = working
        positions_m = np.array(self._microphones.positions_m)[working]
        self.array = MicrophoneArray(positions_m, self._microphones.mounting == "head")
        self._resample = Resampler(rate_hz, len(working))
        self._correlogram = Correlogram(self.array, rate_hz)
        self._own_voice = OwnVoice(self._correlogram.bands, len(self.array.pairs))
