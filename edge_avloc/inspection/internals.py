"""What the last step saw and heard, for the viewer and the diagnostics."""

from msgspec import Struct

from edge_avloc.messages import Vector

Pixel = tuple[float, float]  # in one camera's picture at its full size


class Point(Struct, array_like=True):
    """One interest point of a face."""

    pixels: list[Pixel]  # in each camera's picture, as it arrives
    position_m: Vector  # where it puts the centre of its face, in the head frame
    owner: int | None  # a person's id; null for a face that is not yet a person


class Cluster(Struct):
    """One component of the mixture."""

    id: int | None  # null until it is confirmed as a person
    itd_s: list[float]  # for each pair
    itd_spread_s: float
    itd_share: float


class Internals(Struct):
    points: list[Point]  # of the last picture that was looked at
    pairs: list[tuple[int, int]]  # indices into the rig's microphones; an ITD is positive if the first hears first
    longest_itd_s: float
    itds_s: list[list[float]]  # (cells, pairs), each unwrapped toward its likeliest source
    itd_reliabilities: list[float]
    itd_owners: list[int | None]
    clusters: list[Cluster]
    speech_probability: float | None  # null without sound
    faults: dict[str, str]  # code: cause and remedy, for what the pipeline itself found in `health.warnings`
    lips: dict[int, float]  # for each id whose lips were measured, as in `Sighting`
