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
RIVALRY = 10.0  # a face whose fit is 0.1 below another's gets a share e times smaller
HIT_WINDOWS, HIT_SHARE = 8, 0.2  # the claims that make a face fully hit, and their least share of the speech
HIT_CREDIT = 2.2  # in the unit of the lips' evidence: standard deviations from chance
CHANCE, PLAIN = 1.0, 4.0  # a face's lips earn nothing within the first, and half beyond the second: bouts can coincide
BOUT_GAP_WINDOWS, BOUT_TESTIMONY = 8, 1.8  # one bout of moving lips may be a laugh, however well it is timed
CORROBORATING_BOUTS = 3
MOST_SPEECH = 0.7  # of the time; that mean is learnt as they go, so speech without pauses must not seem exact
LIPS_LEVEL = 0.3  # a still face's claims still count so much towards the best fit, beside lips that move by 1
SECTOR_DEG, SECTOR_WINDOWS = 10, 4


class Witness:
    """What one face says about each miswiring."""

    def __init__(self, count: int) -> None:
        self.key: int | None = None
        self.azimuth_deg = 0.0
        self.windows = self.bouts = 0
        self._moved_at = -math.inf
        self.claims, self.squares, self.sync = np.zeros((3, count))  # sums of claim, of its square, of claim * lips
        self.hits = np.zeros(count)  # the claims beyond any other face's

    def add(self, claims: np.ndarray, hits: np.ndarray, lips: float, now: int) -> None:
        if lips > TALKING:
            self.bouts += now - self._moved_at > BOUT_GAP_WINDOWS
            self._moved_at = now
        self.windows += 1
        self.hits += hits
        self.claims += claims
        self.squares += claims * claims
        self.sync += lips * claims

    @property
    def credit(self) -> np.ndarray:
        return HIT_CREDIT * np.minimum(self.hits / max(HIT_WINDOWS, HIT_SHARE * self.windows), 1.0)

    def testimony(self, speech_share: float) -> np.ndarray:
        """Of the lips. They are measured from their own mean, so chance counts only as far as the claims vary."""
        variation = self.squares - self.claims**2 * min(speech_share, MOST_SPEECH) / self.windows
        sync = self.sync / np.sqrt(variation + 1)
        beyond_chance = (sync + np.clip(sync, -PLAIN, PLAIN)) / 2 - np.clip(sync, -CHANCE, CHANCE)
        return np.minimum(beyond_chance, BOUT_TESTIMONY * self.bouts)


class Tally:
    def __init__(self, miswirings: list[Miswiring]) -> None:
        self.miswirings = miswirings
        self.windows = self.silent_windows = 0
        self._witnesses: list[Witness] = []
        self._talk_by_sector: dict[int, int] = {}

    def add(self, faces: Faces, fits: np.ndarray) -> None:
        """One window of speech. `fits` is (faces, miswirings)."""
        self.windows += 1
        shares = np.exp(RIVALRY * fits)  # it is one voice, however many faces it fits
        claims = np.clip((fits - POOR_FIT) / (GOOD_FIT - POOR_FIT), 0.0, 1.0) * shares / shares.sum(axis=0)
        hits = np.maximum(2 * claims - claims.sum(axis=0), 0.0)
        for n, (key, (x, y, _), lips) in enumerate(zip(faces.keys, faces.positions_m.tolist(), faces.lips.tolist())):
            azimuth_deg = math.degrees(math.atan2(y, x))
            self._witness(key, azimuth_deg, faces.keys).add(
                claims[n], hits[n], lips, self.windows + self.silent_windows
            )
            if lips > TALKING:
                sector = round(azimuth_deg / SECTOR_DEG)
                self._talk_by_sector[sector] = self._talk_by_sector.get(sector, 0) + 1

    @property
    def support(self) -> np.ndarray:
        """For each miswiring, how well it fits. This tells neighbours apart, but not truth from chance."""
        return np.sum([witness.sync + LIPS_LEVEL * witness.claims for witness in self._witnesses], axis=0)

    @property
    def evidence(self) -> np.ndarray:
        return np.sum([one.credit + one.testimony(self._speech_share) for one in self._witnesses], axis=0)

    def is_corroborated(self, index: int) -> bool:
        """Whether that miswiring gives two faces each a voice, which their lips prefer to the rig's own."""
        bouts = []
        for witness in self._witnesses:
            testimony = witness.testimony(self._speech_share)
            if testimony[index] > testimony[0] + CHANCE and witness.credit[index] > HIT_CREDIT / 2:
                bouts.append(witness.bouts)
        return len(bouts) > 1 and sum(bouts) >= CORROBORATING_BOUTS

    @property
    def is_spread(self) -> bool:
        """Whether lips have moved at two places that are well apart."""
        sectors = [sector for sector, windows in self._talk_by_sector.items() if windows >= SECTOR_WINDOWS]
        return bool(sectors) and max(sectors) - min(sectors) > 1

    @property
    def _speech_share(self) -> float:
        return self.windows / (self.windows + self.silent_windows)

    def _witness(self, key: int, azimuth_deg: float, present: list[int]) -> Witness:
        """A new face takes the place of the nearest that has gone: it may be the same, and must not count twice."""
        free = [one for one in self._witnesses if one.key == key or one.key not in present]
        witness = min(free, key=lambda one: (one.key != key, abs(one.azimuth_deg - azimuth_deg)), default=None)
        if not witness:
            self._witnesses.append(witness := Witness(len(self.miswirings)))
        witness.key, witness.azimuth_deg = key, azimuth_deg
        return witness
