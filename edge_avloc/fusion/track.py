"""One person, or one source of sound that may turn out to be a person."""

import math

import numpy as np

from edge_avloc.fusion import kalman
from edge_avloc.fusion.existence import Existence
from edge_avloc.fusion.speaking import Voice
from edge_avloc.fusion.weights import StreamWeight
from edge_avloc.observations.seen import Sighting

SEEN_NOISE = np.array([0.05, 0.05, 0.01])  # m²/s³ of acceleration: people keep their height
UNSEEN_NOISE = np.array([0.05, 0.05, 0.002])
WALKER_NOISE = np.array([1.0, 1.0, 0.002])  # for someone who is heard to walk, and has only their voice to follow
SEEN_COAST_S, UNSEEN_COAST_S = 3.0, 0.8  # over which a velocity fades
START_SPREAD = np.array([0.1, 0.1, 0.1, 0.5, 0.5, 0.1])  # of position and velocity
WALKING_MPS, RUNNING_MPS = 0.2, 2.5
STRIDE_S = 0.7  # two sightings any further apart say little of the present velocity
LEAVING_S = 0.5  # whoever is out of view so soon after they were lost has walked out

# How long someone stays listed while neither seen nor heard.
WALKED_OUT_S, HIDDEN_S, OUT_OF_VIEW_S = 1.5, 3.0, 20.0
EARNED = 5.0  # but at most this many times as long as they were seen, since a glimpse may have been a mistake
REMEMBERED_S = 60.0  # and how long they can still get their id back
UNCONFIRMED_S = 1.5


class Track:
    def __init__(self, position: np.ndarray, t: float) -> None:
        self.id: int | None = None  # given once confirmed
        self.face: Sighting | None = None
        self.existence: Existence | None = None  # of their face
        self.range_doubt = 0.0  # as a share of the range
        self.voice = Voice()
        self.weight = StreamWeight()
        self.seen_s = 0.0
        self.appearance: np.ndarray | None = None
        self.first_t = self.noticed_t = t
        self.last_seen_t: float | None = None
        self.last_seen_at = position
        self.absence = 0.0  # at 1 they are no longer listed
        self.walked_out = self.was_hidden = False
        self.place(position)

    def place(self, position: np.ndarray) -> None:
        """Starts the filter afresh, in the world frame."""
        self.state, self.covariance = np.concatenate([position, np.zeros(3)]), np.diag(START_SPREAD**2)
        self.position, self.velocity = self.state[:3], self.state[3:]

    @property
    def has_range(self) -> bool:
        return self.last_seen_t is not None

    @property
    def is_listed(self) -> bool:
        return self.id is not None and self.absence < 1

    def predicted(self, dt_s: float) -> tuple[np.ndarray, np.ndarray]:
        state, covariance = self.state.copy(), self.covariance.copy()
        self._predict(state, covariance, dt_s)
        return state, covariance

    def advance(self, dt_s: float) -> None:
        self._predict(self.state, self.covariance, dt_s)

    def _predict(self, state: np.ndarray, covariance: np.ndarray, dt_s: float) -> None:
        noise, coast_s = (SEEN_NOISE, SEEN_COAST_S) if self.face else (UNSEEN_NOISE, UNSEEN_COAST_S)
        if self.voice.is_walking and not self.face:
            noise, coast_s = WALKER_NOISE, SEEN_COAST_S
        kalman.predict(state, covariance, dt_s, noise, coast_s)

    def reappear(self, position: np.ndarray, t: float) -> None:
        """Someone lost a moment ago may have outrun the points, so their stride gives the new velocity."""
        gap_s = t - (-math.inf if self.last_seen_t is None else self.last_seen_t)
        self.place(position)
        if 0 < gap_s < STRIDE_S:
            self.velocity[:2] = np.clip((position - self.last_seen_at)[:2] / gap_s, -RUNNING_MPS, RUNNING_MPS)

    def age(self, t: float, dt_s: float, in_view: bool | None) -> None:
        """`in_view`: whether the camera would see them where they are predicted; None while it sees nothing."""
        if self.face or self.voice.speaking:
            self.absence, self.noticed_t, self.walked_out = 0.0, t, False
            self.seen_s += dt_s * bool(self.face)
        elif self.last_seen_t is None:
            self.absence += dt_s / self.voice.listed_s
        else:
            just_lost = t - self.last_seen_t < LEAVING_S and self.noticed_t <= self.last_seen_t + dt_s
            self.walked_out |= just_lost and in_view is False and math.hypot(*self.velocity) > WALKING_MPS
            self.was_hidden = bool(in_view) if just_lost else self.was_hidden
            listed_s = WALKED_OUT_S if self.walked_out else HIDDEN_S if in_view else OUT_OF_VIEW_S
            self.absence += dt_s / min(listed_s, EARNED * (self.seen_s + self.voice.spoken_s) + dt_s)

    def succeed(self, old: "Track") -> None:
        """This is the person that `old` was, and so takes their id and their past."""
        self.id, self.first_t, self.seen_s = old.id, old.first_t, self.seen_s + old.seen_s
        self.voice = old.voice if old.voice.spoken_s >= self.voice.spoken_s else self.voice

    def is_forgotten(self, t: float) -> bool:
        if self.id is None:
            return t - max(self.noticed_t, self.voice.sounded_t) > UNCONFIRMED_S
        return t - self.noticed_t > (REMEMBERED_S if self.has_range else self.voice.remembered_s)
