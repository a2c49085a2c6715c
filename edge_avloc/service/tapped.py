"""What the tap and the history hand out, and its form on their sockets."""

import os
import time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from edge_avloc.errors import InputError
from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import Control, Snapshot
from edge_avloc.rig.settings import Rig
from edge_avloc.windows.window import Window

LASTING = ("head", "base", "robot_speaking")  # what holds until the robot says otherwise


class Tapped(Struct):
    """A window and, if a service was running, what it made of it."""

    window: Window
    rig: Rig  # of whoever read the devices
    standing: Control  # what the robot had last said of itself before this window
    snapshot: Snapshot | None = None
    internals: Internals | None = None
    made_t: float = msgspec.field(default_factory=time.monotonic)  # the window's own times may be on any clock


def standing_after(window: Window, standing: Control) -> Control:
    said = {name: value for each in window.controls for name in LASTING if (value := getattr(each, name)) is not None}
    return msgspec.structs.replace(standing, **said)


def pack(message: object) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=_pack_other)


def unpack(data: bytes | memoryview, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack_other)
    except msgspec.DecodeError:
        raise InputError("The running service is of another version than this command. Restart the service.") from None


def _pack_other(value: Path | np.ndarray | np.generic) -> Any:
    if isinstance(value, Path):
        return bytes(value.absolute())  # the reader works in another folder
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, np.ascontiguousarray(value).data


def _unpack_other(kind: type, packed: Any) -> Path | np.ndarray:
    if kind is Path:
        return Path(os.fsdecode(packed))
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()  # writable, like an array from a device
