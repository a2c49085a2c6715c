"""Whether what vision follows is a person: first a face at all, and then no portrait."""

import math

from edge_avloc.observations.seen import FARTHEST_M, Sighting

# Log odds that it is a face.
STRANGER = -4.0  # so it takes two good checks, or three poor ones
UNLIKELY = -3.0  # more, for one beyond the range searched, or higher or lower than people's heads come
RETURNED = -1.0  # in place of both, for a face where someone known should be
SUREST = 12.0  # or no run of failed checks could ever end it
SIGN_OF_LIFE = 0.3
CLEAR_FAILURE = -3.0  # after a check this bad, the next is made at once
HIGHEST_M = 2.0  # above or below the lenses, which may be on the floor

# How long a face may be watched keeping perfectly still.
STILL_S_PER_STIR, LONGEST_STILL_S = 2.0, 30.0
UNPROVEN_STILL_S = 3.0  # if it was believed only because the head was turning, and nothing could be told
FIRST_LOOK_S = 0.6
PASSING_S = 1.0  # a portrait of long standing must stir for longer than it takes someone to walk past it
STIRS_APART_S = 2.0


class Existence:
    def __init__(self, face: Sighting) -> None:
        x, y, z = face.position_m.tolist()
        is_unlikely = math.hypot(x, y) > 1.1 * FARTHEST_M or abs(z) > HIGHEST_M
        self.log_odds = self._least = STRANGER + UNLIKELY * is_unlikely
        self._still_s = self._allowed_still_s = self._watched_s = 0.0
        self._stirred_s = (-math.inf, -math.inf)  # when the last bout of stirring began and ended
        self.has_failed = False
        self._is_solid: bool | None = None

    def resume(self) -> None:
        """A new face has been taken for the one that was lost."""
        self.log_odds = self._least = min(self.log_odds, 0.0) + RETURNED
        self.has_failed = False

    def observe(self, face: Sighting, elapsed_s: float, is_steady: bool, is_speaking: bool) -> None:
        """`is_steady`: whether the camera has kept still since the picture before, `elapsed_s` ago."""
        self.log_odds = min(self.log_odds + face.evidence + SIGN_OF_LIFE * bool(face.stirs or is_speaking), SUREST)
        self.has_failed = face.evidence < CLEAR_FAILURE if face.evidence else self.has_failed
        self._watched_s += elapsed_s
        self._is_solid = False if face.is_solid is None and self._is_solid is False else face.is_solid
        if face.stirs:
            self._stir()
        elif face.stirs is False:
            self._still_s += elapsed_s
        elif not is_steady and self._still_s < FIRST_LOOK_S:
            self._allowed_still_s = max(self._allowed_still_s, UNPROVEN_STILL_S)

    def _stir(self) -> None:
        is_afresh = self._watched_s > self._stirred_s[1] + STIRS_APART_S
        self._stirred_s = self._watched_s if is_afresh else self._stirred_s[0], self._watched_s
        is_old_portrait = self.is_portrait and self._still_s > UNPROVEN_STILL_S
        if not is_old_portrait or self._watched_s - self._stirred_s[0] > PASSING_S:
            self._still_s, self._allowed_still_s = 0.0, min(self._allowed_still_s + STILL_S_PER_STIR, LONGEST_STILL_S)

    @property
    def is_face(self) -> bool:
        return self.log_odds > 0

    @property
    def is_refuted(self) -> bool:
        return self.log_odds < self._least

    @property
    def is_alive(self) -> bool:
        return self._still_s < self._allowed_still_s if self._is_solid is None else self._is_solid

    @property
    def is_portrait(self) -> bool:
        return self.is_face and not self.is_alive and self._watched_s > FIRST_LOOK_S

    @property
    def is_undecided(self) -> bool:
        return self.has_failed or not self.is_face or not (self.is_alive or self.is_portrait)
