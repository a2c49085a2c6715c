"""All of hearing, behind one call."""

from pathlib import Path

import numpy as np

from edge_avloc.hearing import echo, spectrogram
from edge_avloc.hearing.correlogram import Correlogram
from edge_avloc.hearing.echo import Cancelled, EchoCanceller
from edge_avloc.hearing.resampler import DELAY_SAMPLES, RATE_HZ, Resampler
from edge_avloc.hearing.spectrogram import Cells, Spectrogram
from edge_avloc.hearing.speech import SpeechGate
from edge_avloc.observations.heard import FRAMES, Heard, Itds, Wiring
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound

PLAYBACK_LEAD_SAMPLES = 24  # a board's own playback channel can be so prompt that the echo begins before it
# Once nobody has spoken for 2 s, only every third window is located: enough to keep track of the room's other sounds.
HINT_OF_SPEECH, DOZE_AFTER, DOZE_STRIDE = 0.1, 16, 3  # a probability, and windows
NO_ITDS, ONLY_COLUMN = Itds.zeros(0, 0), np.zeros(1, np.intp)


class Ears:
    def __init__(self, microphones: Microphones, model: Path | None) -> None:
        self._microphones = microphones
        self.gate, self._unspoken_windows = SpeechGate(model), 0
        everyone = tuple(range(len(microphones.channels)))
        self._tune(Wiring(everyone, everyone), RATE_HZ)

    def listen(self, sound: Sound, missed: list[Sound], wiring: Wiring, robot_speaking: bool) -> Heard | None:
        """`missed` is the sound of the windows that were skipped just before. None if no microphone works."""
        if not wiring.columns:
            return None
        if (wiring, sound.rate_hz) != (self.wiring, self._resample.rate_hz):
            self._tune(wiring, sound.rate_hz)
        earlier = [self._take_in(each)[0] for each in missed]
        samples, cells, cancelled = self._take_in(sound)
        uncancelled = robot_speaking and not self._canceller.has_found
        speech = self.gate(cancelled.suppressed if cancelled else samples[0], cells.is_steady, uncancelled)
        self._unspoken_windows = 0 if speech.highest > HINT_OF_SPEECH else self._unspoken_windows + 1
        is_skipped = self._unspoken_windows > DOZE_AFTER and self._unspoken_windows % DOZE_STRIDE > 0
        if not self.correlogram:
            itds, is_skipped = NO_ITDS, False
        elif is_skipped or (cells.is_steady and not speech.is_open):
            itds = self.correlogram.rest(cells)
        else:
            leftover = _in_cells(cancelled.leftover, self._spectrogram.bands) if cancelled else None
            itds = self.correlogram(cells, speech.is_open, leftover, uncancelled)
        samples = np.hstack([*earlier, samples]) if earlier else samples
        return Heard(samples, speech, self.array, itds, self._canceller.is_playing, uncancelled, is_skipped)

    def _take_in(self, sound: Sound) -> tuple[np.ndarray, Cells, Cancelled | None]:
        """The steps that must have every sample."""
        samples, cancelled = self._resample(sound.samples, self._columns), None
        if sound.playback is not None:
            cancelled = self._canceller(samples, self._resample_playback(sound.playback[:, None], ONLY_COLUMN)[0])
        samples = cancelled.samples if cancelled else samples
        return samples, self._spectrogram(samples), cancelled

    def _tune(self, wiring: Wiring, rate_hz: int) -> None:
        count, microphones = len(wiring.columns), self._microphones
        self.wiring, self._columns = wiring, np.array(wiring.columns, np.intp)
        self._resample = Resampler(rate_hz, count)
        self._resample_playback = Resampler(rate_hz, 1, DELAY_SAMPLES - PLAYBACK_LEAD_SAMPLES)
        self._canceller, self._spectrogram = EchoCanceller(count), Spectrogram(count, rate_hz)
        positions_m = np.array(microphones.positions_m)
        self.array = MicrophoneArray(positions_m, microphones.on_head, wiring.places) if count > 1 else None
        self.correlogram = Correlogram(self.array, self._spectrogram.bands) if self.array else None


def _in_cells(leftover: np.ndarray, bands: int) -> np.ndarray:
    """From the canceller's blocks and bins to the spectrogram's frames and bands."""
    bins_per_bin = 2 * echo.BLOCK / spectrogram.FRAME
    first, width = round(spectrogram.FIRST_BIN * bins_per_bin), round(spectrogram.CELL_BINS * bins_per_bin)
    in_bands = leftover[:, first : first + width * bands].reshape(echo.BLOCKS, bands, width).mean(axis=2)
    return in_bands.repeat(FRAMES // echo.BLOCKS, axis=0)
