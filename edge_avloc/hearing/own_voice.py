"""Marks the robot's own voice in the observations, so that someone talking over it can still be heard."""

import numpy as np

from edge_avloc.observations.heard import Itds

KEPT = 0.97  # a window: the loudspeaker may be on the body while the head turns
ALIKE = 0.5  # the cosine of the phase difference within which a cell is the robot's


class OwnVoice:
    """Learns the loudspeaker's phase in each band. It is too near, and too shadowed, for any geometric model."""

    def __init__(self, bands: int, pairs: int) -> None:
        self._phasors = np.zeros((bands, pairs), complex)

    def cells(self, itds: Itds) -> np.ndarray:
        """Which cells are the robot's. Call only while it speaks."""
        phasors = np.exp(2j * np.pi * itds.seconds / itds.period_s[:, None])
        self._phasors *= KEPT
        np.add.at(self._phasors, itds.band, phasors * itds.reliability[:, None])
        likeness = np.cos(np.angle(phasors * self._phasors[itds.band].conj())).mean(axis=1)
        return likeness > ALIKE
