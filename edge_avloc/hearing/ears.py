"""All of hearing, behind one call."""

from pathlib import Path

import numpy as np

from edge_avloc.hearing.correlogram import Correlogram
from edge_avloc.hearing.own_voice import OwnVoice
from edge_avloc.hearing.resampler import RATE_HZ, Resampler
from edge_avloc.hearing.speech import SpeechGate
from edge_avloc.observations.heard import Heard, Itds, Wiring
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound

LAG_S = 0.073  # from the middle of what a window's spectra cover to the window's end


class Ears:
    def __init__(self, microphones: Microphones, model: Path | None) -> None:
        self._microphones = microphones
        self.gate = SpeechGate(model)
        everyone = tuple(range(len(microphones.channels)))
        self._tune(Wiring(everyone, everyone), RATE_HZ)

    def listen(self, sound: Sound, missed: list[Sound], wiring: Wiring, robot_speaking: bool) -> Heard | None:
        """`missed` is the sound of the windows that were skipped just before. None if no microphone works."""
        if not wiring.columns:
            return None
        if (wiring, sound.rate_hz) != (self.wiring, self._resample.rate_hz):
            self._tune(wiring, sound.rate_hz)
        blocks = [np.nan_to_num(np.clip(each.samples.T[list(wiring.columns)], -4, 4)) for each in (*missed, sound)]
        blocks = [self._resample(block) for block in blocks]
        samples, speech = np.hstack(blocks), self.gate(blocks[-1][0])
        if not self.array:
            return Heard(samples, speech, None, Itds.zeros(0, 0))
        itds = self._correlogram(blocks[-1])
        return Heard(samples, speech, self.array, itds, self._own_voice.cells(itds) if robot_speaking else None)

    def _tune(self, wiring: Wiring, rate_hz: int) -> None:
        self.wiring, self._resample = wiring, Resampler(rate_hz, len(wiring.columns))
        positions_m = np.array(self._microphones.positions_m)[list(wiring.places)]
        self.array = MicrophoneArray(positions_m, self._microphones.on_head) if len(positions_m) > 1 else None
        if self.array:
            self._correlogram = Correlogram(self.array, rate_hz)
            self._own_voice = OwnVoice(self._correlogram.bands, len(self.array.pairs))
