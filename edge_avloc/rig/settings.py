"""`rig.toml`, read once into small typed objects."""

import difflib
import itertools
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from edge_avloc.errors import InputError, read_text
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT

DEFAULT_RIG = Path("/etc/edge-avloc/rig.toml")
MAX_MICROPHONES = 8
SPACING_M = (0.005, 1.0)

Offset = Annotated[float, Meta(ge=-1000, le=1000)]


class Camera(Struct, frozen=True):
    calibration: str | list[str]
    device: str | list[str] = "/dev/video0"
    baseline_m: Annotated[float, Meta(gt=0)] | None = None


class Microphones(Struct, frozen=True):
    positions_m: list[tuple[Offset, Offset, Offset]]
    channels: list[Annotated[int, Meta(ge=0)]] = []  # default: the first ones, in order
    mounting: Literal["head", "open"] = "open"
    device: str | None = None

    def __post_init__(self) -> None:
        count = len(self.positions_m)
        if not 2 <= count <= MAX_MICROPHONES:
            raise ValueError(f"Give 2 to {MAX_MICROPHONES} positions_m, not {count}")
        if not self.channels:
            self.channels.extend(range(count))
        if len(self.channels) != count or len(set(self.channels)) != count:
            raise ValueError(f"Give a different channel for each of the {count} positions_m, not {self.channels}")
        for pair in itertools.combinations(self.positions_m, 2):
            if not SPACING_M[0] <= math.dist(*pair) <= SPACING_M[1]:
                raise ValueError(f"Two microphones are {math.dist(*pair):g} m apart. Give positions_m in metres")


class Network(Struct, frozen=True):
    publish: str = PUBLISH_ENDPOINT
    control: str = CONTROL_ENDPOINT


class Rig(Struct, frozen=True):
    path: Path
    camera: Camera | None = None
    microphones: Microphones | None = None
    network: Network = Network()

    @property
    def calibration_paths(self) -> list[Path]:
        names = self.camera.calibration if self.camera else []
        return [self.path.parent / name for name in ([names] if isinstance(names, str) else names)]


TABLES: dict[str, type[Struct]] = {"camera": Camera, "microphones": Microphones, "network": Network}


def load_rig(path: Path | None = None) -> Rig:
    path = path or DEFAULT_RIG
    try:
        tables = msgspec.toml.decode(read_text(path, "rig file"))
        _refuse_unknown_keys(tables)
        rig = msgspec.convert(tables | {"path": path}, Rig)
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{path}: {str(error).replace('$.', '')}. Correct it, or see `edge-avloc init`.") from None
    if not rig.camera and not rig.microphones:
        raise InputError(f"{path} has neither [camera] nor [microphones]. Add one, or see `edge-avloc init`.")
    return rig


def _refuse_unknown_keys(tables: dict[str, Any]) -> None:
    known = [*TABLES, *(f"{name}.{key}" for name, table in TABLES.items() for key in table.__struct_fields__)]
    inner = (f"{name}.{key}" for name, table in tables.items() if isinstance(table, dict) for key in table)
    for key in (*tables, *inner):
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
            raise ValueError(f"Unknown key `{key}`; the nearest known one is `{nearest}`")
