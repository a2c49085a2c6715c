"""What vision tells fusion, and what fusion expects of it. Positions are in the head frame."""

from dataclasses import dataclass

import numpy as np

from edge_avloc.messages import MAX_PEOPLE

MAX_FACES = MAX_PEOPLE + 2  # so that a crowd beyond the limit is noticed
MAX_POINTS = 40  # of one face


@dataclass(frozen=True, eq=False)
class Sighting:
    """One face in one frame."""

    key: int  # the same for as long as vision follows this face without a break
    position_m: np.ndarray
    points_m: np.ndarray  # (points, 3): where each of its interest points puts `position_m`
    lips: float | None  # how much more the mouth changed than the nose and cheeks, as a log ratio
    appearance: np.ndarray | None  # only in some of the frames in which the detector found it
    is_sure: bool  # whether the detector has found it often enough


@dataclass(frozen=True, eq=False)
class Seen:
    t: float
    faces: tuple[Sighting, ...]
    point_noise: np.ndarray  # the variance of one point's bearing


@dataclass(frozen=True, eq=False)
class Expectation:
    """Where someone should be. With a `key` they were that face in the last frame; without, they are missing."""

    position_m: np.ndarray
    key: int | None = None
