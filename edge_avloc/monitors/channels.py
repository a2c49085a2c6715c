"""Watches the raw channels for the faults that make directions wrong, and chooses the ones worth using.

A fault of the hardware lasts, so while nothing changes only one window in `CALM_STRIDE` is looked at.
"""

import functools
import itertools
import math

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.coherence import CoherenceMonitor, tamed
from edge_avloc.monitors.debounce import Debounced
from edge_avloc.monitors.microphone_faults import MESSAGES, describe_lag, name_channels
from edge_avloc.rig.settings import Microphones
from edge_avloc.windows.window import Sound

CALM_STRIDE = 14  # windows
CALM_AFTER = 4  # windows without news

XVF3800_CHANNELS = [2, 3, 4, 5]
NO_SIGNAL = 1e-7
DEAD_SHARE = 0.03  # of the typical channel's level: 30 dB down
MUTE_S = 5.0  # a lone microphone may be gated, or a film may fade in, so its first silence counts only after this
FLOOR_RISE = 1.03  # each look
STEADY, LOUD, VERY_LOUD = 1.25, 2.5, 5.0  # times a channel's noise floor
SUPPRESSED = 3.0  # only noise suppression makes one microphone rise this much further than all the others
# Times the others' noise floor in the treble. Microphones of one kind differ by 3 dB, but a head shades one from a fan.
HISS, HISS_ON_HEAD, STILL_HISS = 4.0, 8.0, 2.5
FULL_SCALE, CLIPPED_SHARE = 0.99, 0.01

GLIMPSE_S = WINDOW_S / 2  # of a window, for its spectrum
# Codecs keep this band's waveform. Above it, AAC puts different noise in the place of each channel's.
SPEECH_BINS = slice(round(500 * GLIMPSE_S), round(3800 * GLIMPSE_S))
TREBLE_BINS = slice(round(2000 * GLIMPSE_S), round(7000 * GLIMPSE_S))
# Likeness is the mean cosine between two channels' phases. A room's microphones average 0.6 at most, and coded
# copies 0.95 at least. A loudspeaker midway between two microphones reaches 0.999, but only while it plays.
EXACT, ALIKE, STILL_ALIKE, UNLIKE = 0.9999, 0.9, 0.8, 0.5
LIKENESS_LOOKS = 200  # that its mean remembers


class Channel:
    def __init__(self, on_head: bool) -> None:
        self.level, self.rise = 0.0, 1.0  # its RMS, and that over its noise floor
        self.treble_floor = self._floor = math.inf
        self._hiss = HISS_ON_HEAD if on_head else HISS
        self.faint = Debounced()
        self.deaf = Debounced()  # an open input hisses, so it shows only when the others hear something
        self.suppressed = Debounced(2.0, 2.0)
        self.hissing = Debounced(0.5, 2.0)

    def measure(self, level: float, treble: float) -> None:
        if self.level < NO_SIGNAL or self.faint.holds:
            self._floor = self.treble_floor = math.inf
        self._floor = min(level, FLOOR_RISE * self._floor)
        self.treble_floor = min(treble, FLOOR_RISE * self.treble_floor)
        self.level, self.rise = level, level / self._floor if level > NO_SIGNAL else 1.0

    def signs(self, others: list["Channel"]) -> dict[Debounced, bool]:
        """Whether each condition is met, for those about which this window can tell."""
        typical, signs = sorted(others, key=lambda other: other.level)[len(others) // 2], {}
        is_faint = self.level < max(DEAD_SHARE * typical.level, NO_SIGNAL)
        if not is_faint or self.level < NO_SIGNAL or typical.rise > STEADY:  # or else the other one may be hissing
            signs[self.faint] = is_faint
        if self.rise > STEADY:
            signs[self.deaf] = False
        elif typical.rise > VERY_LOUD and NO_SIGNAL < self.level < typical.level / 2:
            signs[self.deaf] = True
        if len(others) > 1 and typical.rise > LOUD:
            signs[self.suppressed] = self.rise > SUPPRESSED * max(other.rise for other in others)

        # More gain raises the noise floor too, but it raises the room's sound alike.
        if min(typical.level, typical.treble_floor) > NO_SIGNAL:
            excess, gain = self.treble_floor / typical.treble_floor, max(self.level / typical.level, 1.0)
            is_hissing = excess > (STILL_HISS if self.hissing.holds else self._hiss * gain)
            if is_hissing or excess < self._hiss or typical.rise > VERY_LOUD:
                signs[self.hissing] = is_hissing
        return signs


class Pair:
    """Two channels, which may be copies of one microphone."""

    def __init__(self, first: int, second: int) -> None:
        self.first, self.second = first, second
        self.copies = Debounced(0.5, 2.0)
        self._mean_likeness, self._looks = 0.0, 0

    def is_alike(self, likeness: float, is_loud: bool) -> bool | None:
        """Allowing for a lossy codec. None if a fan midway between two microphones might sound so too."""
        self._looks = min(self._looks + 1, LIKENESS_LOOKS)
        self._mean_likeness += (likeness - self._mean_likeness) / self._looks
        if likeness < UNLIKE or self._mean_likeness < (STILL_ALIKE if self.copies.holds else ALIKE):
            return False
        return True if is_loud else None


class ChannelMonitor:
    def __init__(self, microphones: Microphones) -> None:
        self._numbers, count = microphones.channels, len(microphones.channels)
        self._channels = [Channel(microphones.on_head) for _ in range(count)]
        self._pairs = [Pair(*ends) for ends in itertools.combinations(range(count), 2)]
        self._clipping, self._coherence = Debounced(0.4, 5.0), CoherenceMonitor(microphones)
        self._calm_windows = 0
        self._has_sounded = self._is_loud = False
        self._alive = list(range(count))  # neither dead, a copy nor hissing
        self.working = tuple(range(count))  # the columns worth using, the soundest first
        self.is_misleading = False  # whether they include an unsound one, for want of any other
        self.faults: dict[str, str] = {}  # code: cause and remedy

    def update(self, sound: Sound, robot_audible: bool) -> None:
        self._calm_windows += 1
        if self._calm_windows < CALM_AFTER or not self._calm_windows % CALM_STRIDE:
            signs = self._look(sound, robot_audible)
            if any(is_met != condition.holds for condition, is_met in signs.items()):
                self._calm_windows = 0
            for condition, is_met in signs.items():
                condition.update(is_met)
            self._conclude()
        if self._coherence.update(sound, self._is_loud, self._alive):
            self._conclude()

    def _look(self, sound: Sound, robot_audible: bool) -> dict[Debounced, bool]:
        """Whether each condition is met, for those about which this window can tell."""
        clipped = np.count_nonzero(np.abs(sound.samples.T, order="C") > FULL_SCALE, axis=1)
        signs = {self._clipping: bool(clipped.max() > CLIPPED_SHARE * len(sound.samples))}
        samples, taper = tamed(sound), _taper(sound.rate_hz)
        samples -= samples[:, :1].copy()  # exactly zero on a stuck input, whatever its offset
        spectra = np.fft.rfft(samples[:, : len(taper)] * taper)
        levels, trebles = samples.std(axis=1).tolist(), np.abs(spectra[:, TREBLE_BINS]).mean(axis=1).tolist()
        for channel, level, treble in zip(self._channels, levels, trebles):
            channel.measure(level, treble)
        self._is_loud, is_mute = max(channel.rise for channel in self._channels) > LOUD, max(levels) < NO_SIGNAL
        self._has_sounded |= not is_mute
        if not self._pairs or (is_mute and len(self.working) == 1):  # a lone microphone may be gated
            return signs
        for channel in self._channels:
            signs |= channel.signs([other for other in self._channels if other is not channel])
        return signs if robot_audible else signs | self._signs_of_copies(spectra[:, SPEECH_BINS], trebles)

    def _signs_of_copies(self, spectra: np.ndarray, trebles: list[float]) -> dict[Debounced, bool]:
        phases = spectra * (1 / (np.abs(spectra) + 1e-20))
        likenesses = (np.abs((phases @ phases.conj().T).real) / phases.shape[1]).tolist()
        is_stereo, signs = len(self._pairs) == 1, {}  # only a stereo source is ever coded: arrays arrive raw
        for pair in self._pairs:
            if min(trebles[pair.first], trebles[pair.second]) > NO_SIGNAL:
                likeness = likenesses[pair.first][pair.second]
                is_alike = likeness > EXACT or (is_stereo and pair.is_alike(likeness, self._is_loud))
                if is_alike is not None:
                    signs[pair.copies] = is_alike
        return signs

    def _conclude(self) -> None:
        channels, verdict = self._channels, self._coherence.verdict
        dead = [m for m, channel in enumerate(channels) if channel.faint.holds or channel.deaf.holds]
        copies = [pair for pair in self._pairs if pair.copies.holds and not {pair.first, pair.second} & set(dead)]
        repeats = {pair.second for pair in copies}
        alive = [m for m in range(len(channels)) if m not in dead and m not in repeats]
        hissing = [m for m in alive if channels[m].hissing.holds and len(alive) > 1]
        self._alive = clear = [m for m in alive if m not in hissing]
        if not self._pairs and not self._has_sounded and self._calm_windows * WINDOW_S > MUTE_S:
            dead = alive

        def among_clear(columns: tuple[int, ...]) -> list[int]:
            return [m for m in clear if m in columns and len(clear) > 1]

        suppressed = tuple(m for m in alive if channels[m].suppressed.holds)
        unsound = {
            "hissing_channel": hissing,
            "processed_channel": among_clear(verdict.unrelated + suppressed),
            "delayed_channel": among_clear(verdict.delayed),
            "inverted_channel": among_clear(verdict.inverted),
        }
        trusted = [m for m in alive if not any(m in which for which in unsound.values())]
        # A pair has none to spare, and is still of some use. Speech is detected on the first channel.
        self.working = tuple(trusted if len(trusted) > 1 else sorted(alive, key=lambda m: m in hissing))
        self.is_misleading = len(trusted) < len(self.working)

        lag = describe_lag(verdict.lag_s)
        found = {"silent_channel": dead, "identical_channels": sorted(repeats | {pair.first for pair in copies})}
        self.faults = {
            code: MESSAGES[code].format(channels=name_channels(self._numbers, which), lag=lag)
            for code, which in (found | unsound).items()
            if which
        }
        if "delayed_channel" in self.faults and len(clear) == 2:
            self.faults["delayed_channel"] += f" {MESSAGES['too_near']}"
        if [self._numbers[m] for m in dead] == XVF3800_CHANNELS:
            self.faults["silent_channel"] += f" {MESSAGES['xvf3800']}"
        if len(self.working) == 1 < len(channels):
            self.faults = {code: f"{text} {MESSAGES['one_left']}" for code, text in self.faults.items()}
        if verdict.fits_no_direction:
            self.faults["impossible_delays"] = MESSAGES["impossible_delays"]
        if self._clipping.holds:
            self.faults["clipping"] = MESSAGES["clipping"]


@functools.lru_cache(maxsize=1)
def _taper(rate_hz: int) -> np.ndarray:
    return np.hanning(round(rate_hz * GLIMPSE_S)).astype(np.float32)
