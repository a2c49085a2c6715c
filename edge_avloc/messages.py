"""The one definition of what crosses the sockets. `docs/snapshot.schema.json` is generated from it."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

WINDOW_S = 0.12
PUBLISH_ENDPOINT = "tcp://127.0.0.1:5570"
CONTROL_ENDPOINT = "tcp://127.0.0.1:5571"
MAX_CONTROL_BYTES = 4096
MAX_PEOPLE = 12

Vector = tuple[float, float, float]
SensorState = Literal["ok", "absent", "lost", "degraded"]
Degrees = Annotated[float, Meta(ge=-1e6, le=1e6)]
Metres = Annotated[float, Meta(ge=-1e7, le=1e7)]


class HeadPose(Struct, frozen=True, forbid_unknown_fields=True):
    """The head on its base: yaw (positive to the left), then pitch (positive up)."""

    yaw_deg: Degrees
    pitch_deg: Degrees = 0.0


class NeckPose(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A `HeadPose` as the robot reports it, perhaps with roll (positive to its right) and the lenses' place."""

    yaw_deg: Degrees
    pitch_deg: Degrees = 0.0
    roll_deg: Degrees = 0.0
    position_m: tuple[Metres, Metres, Metres] | None = None  # on the base


class Bearing(Struct, frozen=True, forbid_unknown_fields=True):
    """Where a sound board hears something, in the head frame, and whether it takes that for speech."""

    azimuth_deg: Degrees
    speech: bool = True


class BasePose(Struct, frozen=True, forbid_unknown_fields=True):
    """The base on the floor, from odometry."""

    x_m: Metres
    y_m: Metres
    yaw_deg: Degrees


class Control(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the robot says of itself. Without `t`, it holds from its arrival."""

    t: float | None = None
    head: NeckPose | None = None
    base: BasePose | None = None
    robot_speaking: bool | None = None
    bearing: Bearing | None = None
    sender: Annotated[str, Meta(max_length=64)] | None = None  # each has its own mark of `robot_speaking`


class Person(Struct, frozen=True):
    """Someone near the robot, in the head frame: x forward, y left, z up. What is unknown is null."""

    id: int
    state: Literal["seen", "heard", "predicted"]
    position_m: Vector | None
    velocity_mps: Vector | None
    covariance_m2: tuple[Vector, Vector, Vector] | None
    azimuth_deg: float
    elevation_deg: float | None
    speaking: bool
    speaking_probability: Annotated[float, Meta(ge=0, le=1)]
    first_t: float
    last_seen_t: float | None
    last_spoke_t: float | None
    facing: bool | None = None  # whether their face is turned to the robot; null unless they are seen


class Health(Struct, frozen=True):
    """The state of each sense. `warnings` gives the cause of anything that is not ok."""

    camera: SensorState
    microphones: SensorState
    face_detector: str | None
    speech_detector: str | None
    overruns: int
    warnings: list[str]


class Recap(Struct, frozen=True):
    """Who spoke from `since_t` until now: an id, a start and an end for each stretch of speech."""

    since_t: float
    speech: list[tuple[int, float, float]]


class Snapshot(Struct, frozen=True, kw_only=True):
    """Who is where and who speaks at `t`, the end of a 120 ms window."""

    schema: Literal[1] = 1
    run_id: str
    seq: int
    t: float
    t_unix: float | None
    compute_ms: float
    speaker: int | None
    look_at: HeadPose | None
    head: HeadPose | None
    robot_speaking: bool
    people: list[Person]
    health: Health
    recap: Recap | UnsetType = UNSET  # only in the message that follows a new subscription


def snapshot_schema() -> bytes:
    """The JSON Schema of a published message."""
    return msgspec.json.format(msgspec.json.encode(msgspec.json.schema(Snapshot))) + b"\n"
