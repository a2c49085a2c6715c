"""Watches the raw channels for the faults that make directions wrong."""

import itertools

import numpy as np

from edge_avloc.messages import WINDOW_S

DEAD_SHARE = 0.03  # of the typical channel's level: 30 dB down
CLIPPED_LEVEL, CLIPPED_SHARE = 0.99, 0.01
FAULT_WINDOWS = round(0.5 / WINDOW_S)  # a fault must last this long, and so must its end


class Persistent:
    """A condition that counts only once it has lasted."""

    def __init__(self) -> None:
        self.holds, self._windows = False, 0

    def update(self, observed: bool) -> bool:
        self._windows = min(max(self._windows + (1 if observed else -1), 0), FAULT_WINDOWS)
        self.holds = self._windows > 0 if self.holds else self._windows == FAULT_WINDOWS
        return self.holds


class ChannelMonitor:
    def __init__(self, channels: list[int]) -> None:
        self._channels = channels
        self._dead = [Persistent() for _ in channels]
        self._copied = {pair: Persistent() for pair in itertools.combinations(range(len(channels)), 2)}
        self._clipping = Persistent()
        self.working = list(range(len(channels)))  # indices of the microphones worth using
        self.faults: dict[str, str] = {}  # code: cause and remedy

    def update(self, samples: np.ndarray) -> None:
        """`samples` is (microphones, time)."""
        self.faults = {}
        levels = samples.std(axis=1).tolist()
        floor = max(DEAD_SHARE * sorted(levels)[len(levels) // 2], 1e-7)
        dead = [m for m, level in enumerate(levels) if self._dead[m].update(level < floor)]
        glimpses = [row.tobytes() for row in samples[:, :256]]
        copied = [
            (i, j)
            for (i, j), fault in self._copied.items()
            if fault.update(levels[i] > floor and glimpses[i] == glimpses[j])
        ]
        self.working = [m for m in range(len(levels)) if m not in dead and all(m != j for _, j in copied)]
        if dead:
            names = ", ".join(str(self._channels[m]) for m in dead)
            self.faults["silent_channel"] = (
                f"Microphone channel {names} is silent. Check its wiring, the mixer's mute and `channels` in the rig."
            )
        if copied:
            first, second = (self._channels[m] for m in copied[0])
            self.faults["identical_channels"] = (
                f"Microphone channels {first} and {second} are identical, as from a mono device. "
                "Choose the device and `channels` that give each raw microphone."
            )
        if self._clipping.update(np.count_nonzero(np.abs(samples) > CLIPPED_LEVEL) > CLIPPED_SHARE * samples.size):
            self.faults["clipping"] = "The microphones are clipping. Lower their gain, for example in alsamixer."
