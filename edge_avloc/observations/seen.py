"""What vision tells fusion, and what fusion expects of it. Positions are in the head frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_avloc.messages import MAX_PEOPLE

MAX_FACES = MAX_PEOPLE + 2  # so that a crowd beyond the limit is noticed
MAX_POINTS = 30  # of one face
FARTHEST_M = 4.0  # the range out to which faces are searched for


class Turn(NamedTuple):
    """Where the head points now, in the head frame of the last picture."""

    left_rad: float
    up_rad: float


class MouthMove(NamedTuple):
    """From one frame to the next, which was taken at `t`."""

    t: float
    opening_px: float  # how far each lip has moved from the other, in a patch of the face
    change: float  # how much more the mouth changed than the rest of the face, the head's own motion aside; a log ratio


@dataclass(frozen=True, eq=False)
class Sighting:
    """One face in one picture. It may yet prove to be a portrait, or no face at all."""

    key: int  # the same for as long as vision follows this face without a break
    position_m: np.ndarray
    points_m: np.ndarray  # (points, 3): where each of its interest points puts `position_m`
    offsets_m: np.ndarray  # (points, 3): where on the face they are
    range_doubt: float  # the error that they all share and that no averaging removes, as a share of the range
    evidence: float = 0.0  # from the detector's checks since the last sighting, as log odds for a face; 0 without any
    is_sure: bool = True  # whether the detector has found it more than once
    is_clear: bool = False  # whether it was certain the last time
    stirs: bool | None = None  # whether it has moved or changed; None if this picture cannot tell
    is_solid: bool | None = None  # whether it is curved like a head, or flat like a screen; None if it is too far
    facing: bool | None = None
    lips: float | None = None  # how much more the mouth changed than the nose and cheeks, as a log ratio
    mouth: tuple[MouthMove, ...] = ()  # since the last picture, if vision was asked to read lips
    appearance: np.ndarray | None = None  # only in some of the pictures in which the detector found it


@dataclass(frozen=True, eq=False)
class Misfit:
    """A face that was refused for its range."""

    direction: np.ndarray  # a unit vector
    size_rad: float
    evidence: float
    height_m: float | None  # what its range makes it; None if it has no range


@dataclass(frozen=True, eq=False)
class Seen:
    t: float
    faces: tuple[Sighting, ...]
    point_noise: np.ndarray  # the variance of one point's bearing
    haze: float = 0.0  # from 0 in a sharp, bright picture to 1 in a smeared or dark one
    is_steady: bool = True  # whether the camera has stood still since the last picture
    misfits: tuple[Misfit, ...] = ()


@dataclass(frozen=True, eq=False)
class Expectation:
    """Where someone should be. With a `key` they were that face in the last picture; without, they are missing."""

    position_m: np.ndarray
    key: int | None = None
    is_doubted: bool = False  # whether fusion wants the detector's word on this face at once
    has_range: bool = True  # if not, they are a voice, and only the direction counts
