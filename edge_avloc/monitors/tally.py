"""Weighs each miswiring by whether it puts the voices on the faces, above all at the times when their lips move.

A hidden talker or a radio can happen to stand where some miswiring would put a silent face's voice, and go on for
hours. So a face that is merely hit earns a fixed credit, however long it lasts, and it takes three such faces to
overturn the rig. Fewer need lips that move with the voice and rest without it.
"""

import math

import numpy as np

from edge_avloc.monitors.lips import TALKING, Faces
from edge_avloc.monitors.miswirings import Miswiring

POOR_FIT, GOOD_FIT = 0.35, 0.8  # between these, a face's claim to the voice rises from 0 to 1
HIT_WINDOWS, HIT_SHARE = 8, 0.1  # the claims that make a face fully hit, and their least share of the speech
HIT_CREDIT = 2.2  # in the unit of the lips' evidence: standard deviations from chance
CHANCE, PLAIN = 1.0, 4.0  # a face's lips earn nothing within the first, and half beyond the second: bouts can coincide
MOST_SPEECH = 0.7  # of the time; that mean is learnt as they go, so speech without pauses must not seem exact
LIPS_LEVEL = 0.3  # a still face's claims still count so much towards the best fit, beside lips that move by 1
SECTOR_DEG, SECTOR_WINDOWS = 10, 4


class Witness:
    """What one face says about each miswiring."""

    def __init__(self, count: int) -> None:
        self.key: int | None = None
        self.windows = 0
        self.claims, self.squares, self.sync = np.zeros((3, count))  # sums of claim, of its square, of claim * lips
        self.hits = np.zeros(count)  # the claims beyond any other face's

    def add(self, claims: np.ndarray, hits: np.ndarray, lips: float) -> None:
        self.windows += 1
        self.hits += hits
        self.claims += claims
        self.squares += claims * claims
        self.sync += lips * claims

    def evidence(self, speech_share: float) -> np.ndarray:
        hit = np.minimum(self.hits / max(HIT_WINDOWS, HIT_SHARE * self.windows), 1.0)
        # Lips are measured from their own mean, so chance moves `sync` only as far as the claims vary about theirs.
        variation = self.squares - self.claims**2 * min(speech_share, MOST_SPEECH) / self.windows
        sync = self.sync / np.sqrt(variation + 1)
        return HIT_CREDIT * hit + (sync + np.clip(sync, -PLAIN, PLAIN)) / 2 - np.clip(sync, -CHANCE, CHANCE)


class Tally:
    def __init__(self, miswirings: list[Miswiring]) -> None:
        self.miswirings = miswirings
        self.windows = self.silent_windows = 0
        self._witnesses: list[Witness] = []
        self._talk_by_sector: dict[int, int] = {}

    def add(self, faces: Faces, fits: np.ndarray) -> None:
        """One window of speech. `fits` is (faces, miswirings)."""
        self.windows += 1
        claims = np.clip((fits - POOR_FIT) / (GOOD_FIT - POOR_FIT), 0.0, 1.0)
        total = claims.sum(axis=0)
        hits = np.maximum(2 * claims - total, 0.0)
        claims /= np.maximum(total, 1.0)  # one voice is shared among the faces that it fits
        for n, (key, (x, y, _), lips) in enumerate(zip(faces.keys, faces.positions_m.tolist(), faces.lips.tolist())):
            self._witness(key, faces.keys).add(claims[n], hits[n], lips)
            if lips > TALKING:
                sector = round(math.degrees(math.atan2(y, x)) / SECTOR_DEG)
                self._talk_by_sector[sector] = self._talk_by_sector.get(sector, 0) + 1

    @property
    def support(self) -> np.ndarray:
        """For each miswiring, how well it fits. This tells neighbours apart, but not truth from chance."""
        return np.sum([witness.sync + LIPS_LEVEL * witness.claims for witness in self._witnesses], axis=0)

    @property
    def evidence(self) -> np.ndarray:
        speech_share = self.windows / (self.windows + self.silent_windows)
        return np.sum([witness.evidence(speech_share) for witness in self._witnesses], axis=0)

    @property
    def is_spread(self) -> bool:
        """Whether lips have moved at two places that are well apart."""
        sectors = [sector for sector, windows in self._talk_by_sector.items() if windows >= SECTOR_WINDOWS]
        return bool(sectors) and max(sectors) - min(sectors) > 1

    def _witness(self, key: int, present: list[int]) -> Witness:
        """A new face takes the place of one that has gone, as it may be the same person, who must not count twice."""
        witness = next((one for one in self._witnesses if one.key == key), None)
        witness = witness or next((one for one in self._witnesses if one.key not in present), None)
        if not witness:
            self._witnesses.append(witness := Witness(len(self.miswirings)))
        witness.key = key
        return witness
