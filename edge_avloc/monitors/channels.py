"""Watches the raw channels for the faults that make directions wrong."""

import itertools
import math

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.coherence import CoherenceMonitor
from edge_avloc.monitors.debounce import Debounced
from edge_avloc.runtime.jit import kernel

NO_SIGNAL = 1e-7
DEAD_SHARE = 0.03  # of the typical channel's level: 30 dB down
FLOOR_RISE = 1.03  # a window: 2 dB a second
STEADY, LOUD, VERY_LOUD = 1.25, 2.5, 5.0  # times a channel's noise floor
SUPPRESSED = 3.0  # only noise suppression makes one microphone rise this much further than all the others
FULL_SCALE, CLIPPED_SHARE = 0.99, 0.01
ALIKE, EXACT = 0.95, 1 - 1e-9  # the squared correlation of two channels' slopes
EXACT_TWIN_S, NEAR_TWIN_S = 0.5, 3.0
GLIMPSE = 256  # samples

MESSAGES = {
    "silent_channel": "Silent microphone: {}. Check the wiring, the mixer's mute and `channels` in the rig.",
    "identical_channels": "Microphone {} are identical, as from a mono device. Choose the device and `channels` that "
    "give each raw microphone.",
    "processed_channel": "The sound on microphone {} is processed, delayed or unrelated to the rest. Set `channels` "
    "to raw microphones: 1 to 4 on a ReSpeaker with its six-channel firmware, 2 to 5 on an XVF3800.",
    "inverted_channel": "The polarity differs on microphone {}. Wire every microphone the same way round.",
}


class Channel:
    def __init__(self) -> None:
        self.level, self.rise, self._floor = 0.0, 1.0, math.inf
        self.faint = Debounced()
        self.deaf = Debounced()  # an open input hisses, so it shows only when the others hear something
        self.suppressed = Debounced(2.0, 2.0)

    def measure(self, level: float) -> None:
        afresh = self.level < NO_SIGNAL or self.faint.holds
        self.level, self._floor = level, level if afresh else min(level, FLOOR_RISE * self._floor)
        self.rise = level / self._floor if level > NO_SIGNAL else 1.0

    def compare(self, others: list["Channel"]) -> None:
        typical = sorted(others, key=lambda other: other.level)[len(others) // 2]
        self.faint.update(self.level < max(DEAD_SHARE * typical.level, NO_SIGNAL))
        if self.rise > STEADY:
            self.deaf.update(False)
        elif typical.rise > VERY_LOUD and NO_SIGNAL < self.level < typical.level / 2:
            self.deaf.update(True)
        if len(others) > 1 and typical.rise > LOUD:
            self.suppressed.update(self.rise > SUPPRESSED * max(other.rise for other in others))


class ChannelMonitor:
    def __init__(self, channels: list[int]) -> None:
        self._numbers, count = channels, len(channels)
        self._channels = [Channel() for _ in channels]
        self._others = [[other for other in self._channels if other is not own] for own in self._channels]
        self._pairs = list(itertools.combinations(range(count), 2))
        self._twinship = [0.0] * len(self._pairs)
        self._clipping, self._coherence = Debounced(0.4, 5.0), CoherenceMonitor()
        self._levels, self._likeness = np.zeros(count), np.zeros(len(self._pairs))
        _measure(np.zeros((count, GLIMPSE), np.float32), self._levels, self._likeness)  # loads the kernel
        self.working = list(range(count))  # indices of the microphones worth using
        self.faults: dict[str, str] = {}  # code: cause and remedy

    def update(self, samples: np.ndarray) -> None:
        """`samples` is (microphones, time)."""
        channels = self._channels
        clipped_share = _measure(samples, self._levels, self._likeness)
        for channel, level in zip(channels, self._levels.tolist()):
            channel.measure(level)
        for channel, others in zip(channels, self._others):
            channel.compare(others)
        dead = [m for m, channel in enumerate(channels) if channel.faint.holds or channel.deaf.holds]
        is_loud = max(channel.rise for channel in channels) > LOUD
        twins = self._find_twins(is_loud)
        alive = [m for m in range(len(channels)) if m not in dead and all(m != j for _, j in twins)]
        self._coherence.update(samples, is_loud, alive)
        processed = [m for m in alive if m in self._coherence.strangers or channels[m].suppressed.holds]
        inverted = [m for m in alive if m in self._coherence.inverted]
        # With fewer than two left, there is no telling which of them is at fault.
        trusted = [m for m in alive if m not in processed + inverted]
        self.working = trusted if len(trusted) > 1 else alive

        found = zip(MESSAGES, (dead, sorted({m for pair in twins for m in pair}), processed, inverted))
        self.faults = {code: MESSAGES[code].format(self._name(which)) for code, which in found if which}
        if self._clipping.update(clipped_share > CLIPPED_SHARE):
            self.faults["clipping"] = "The microphones are clipping. Lower their gain, for example in alsamixer."

    def _find_twins(self, is_loud: bool) -> list[tuple[int, int]]:
        """A voice or a fan straight ahead also makes two channels alike, but not through loud and quiet."""
        for n, likeness in enumerate(self._likeness.tolist()):
            step = WINDOW_S / EXACT_TWIN_S if likeness > EXACT else is_loud * WINDOW_S / NEAR_TWIN_S
            self._twinship[n] = self._twinship[n] + step if likeness > ALIKE else 0.0
        return [pair for pair, twinship in zip(self._pairs, self._twinship) if twinship >= 1]

    def _name(self, microphones: list[int]) -> str:
        *others, last = (str(self._numbers[m]) for m in microphones)
        return f"channels {', '.join(others)} and {last}" if others else f"channel {last}"


@kernel
def _measure(samples: np.ndarray, levels: np.ndarray, likeness: np.ndarray) -> float:
    """Fills in each channel's RMS and each pair's likeness. Returns the largest share of a channel that is clipped."""
    microphones, count = samples.shape
    most_clipped = pair = 0
    for m in range(microphones):
        row, total, squares, clipped = samples[m], np.float32(0), np.float32(0), 0
        for k in range(count):
            value = row[k] - row[0]  # exactly zero on a stuck input, whatever its offset
            total += value
            squares += value * value
            clipped += abs(row[k]) > np.float32(FULL_SCALE)
        levels[m] = math.sqrt(max(squares / count - (total / count) ** 2, 0.0))
        most_clipped = max(most_clipped, clipped)
        for other in samples[m + 1 :]:
            cross, own_power, other_power = 0.0, 1e-30, 1e-30
            for k in range(GLIMPSE - 1):
                a, b = np.float64(row[k + 1] - row[k]), np.float64(other[k + 1] - other[k])
                cross += a * b
                own_power += a * a
                other_power += b * b
            likeness[pair] = cross * cross / (own_power * other_power)
            pair += 1
    return most_clipped / count
