"""A rig file with other microphones, and everything else as its owner wrote it."""

import os
from pathlib import Path
from typing import Any

import tomlkit

from edge_avloc.errors import read_text
from edge_avloc.rig.settings import Rig


def with_microphones(rig: Rig, channels: list[int], positions_m: list[list[float]], folder: Path) -> str:
    """The text for a file in `folder`, from where its relative paths still lead to the same files."""
    assert rig.microphones
    document: Any = tomlkit.parse(read_text(rig.path, "rig file").replace("\r\n", "\n"))
    table = document["microphones"]
    if "channels" in table:
        _fill(table["channels"], channels)
    elif channels != rig.microphones.channels:
        table["channels"] = channels
    for written, position_m in zip(table["positions_m"], positions_m):
        _fill(written, position_m)

    def moved(name: str) -> str:
        if Path(name).is_absolute():
            return name
        path = rig.path.parent / name
        return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())

    camera = document.get("camera", {})
    for key in ("calibration", "device") if folder.resolve() != rig.path.parent.resolve() else ():
        if isinstance(camera.get(key), list):
            _fill(camera[key], [moved(name) for name in camera[key]])
        elif key in camera:
            camera[key] = moved(camera[key])
    return tomlkit.dumps(document)


def _fill(array: Any, values: list) -> None:
    """Item by item, which keeps the comments between the items."""
    for index, value in enumerate(values):
        if array[index] != value:
            array[index] = value
