"""`rig.toml`, read once into small typed objects."""

import difflib
import itertools
import math
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from edge_avloc.errors import InputError, read_text
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT
from edge_avloc.paths import in_any_case

DEFAULT_RIG = Path("/etc/edge-avloc/rig.toml")
MAX_MICROPHONES = 8
USUAL_FOV_DEG = 70.0  # of a webcam or a phone
SPACING_M = (0.005, 1.0)
REACH_M = 1.5  # no microphone of a head is this far from its camera, unless in centimetres or millimetres
# Parsing a dotted key takes time and memory as the square of its length.
LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){16}""")
DEVICE_FORMATS = ("MJPG", "YUYV", "GREY")
COMMAND_FORMATS = ("I420", "NV12", "YUYV", "GREY")

Name = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$")]
OneOrTwo = Name | Annotated[list[Name], Meta(min_length=1, max_length=2)]


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


class Camera(Struct, frozen=True):
    calibration: OneOrTwo | None = None
    kind: Literal["stereo", "single", "depth"] = "stereo"
    fov_deg: Annotated[float, Meta(ge=10, le=170)] | None = None  # across the picture, instead of a calibration
    rotation_deg: Literal[0, 90, 180, 270] = 0  # how far clockwise the pictures must be turned to be upright
    device: OneOrTwo | None = None  # default: /dev/video0, unless there is a command
    command: OneOrTwo | None = None
    size: tuple[Annotated[int, Meta(ge=64, le=4096)], Annotated[int, Meta(ge=64, le=2160)]] | None = None
    format: str | None = None
    fps: Annotated[float, Meta(ge=10, le=60)] = 30.0
    baseline_m: Annotated[float, Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if self.kind == "stereo" and self.fov_deg:
            raise ValueError('`fov_deg` is for one camera. Add kind = "single", or give a stereo `calibration` instead')
        if self.calibration and self.fov_deg:
            raise ValueError("There is both a `calibration` and `fov_deg`. Remove one")
        if len(self.sources) > self.lenses:
            raise ValueError(f"A {self.kind} camera has one `device` or `command`. Remove the other, or change `kind`")
        if self.device and self.command:
            raise ValueError("There is both a `device` and a `command`. Remove one")
        if len(set(self.sources)) < len(self.sources):
            raise ValueError("The left and right camera are the same. Name a side-by-side camera only once")
        if self.command and not (self.size and self.format):
            raise ValueError('Raw frames need a `size` and a `format`, such as size = [640, 480] and format = "I420"')
        if self.size and (self.size[0] % 2 or self.size[1] % 2):
            raise ValueError(f"The `size` {list(self.size)} is odd. Choose an even width and height")
        formats = COMMAND_FORMATS if self.command else DEVICE_FORMATS
        if self.format not in (None, *formats):
            raise ValueError(f"The `format` {self.format!r} cannot be read. Choose one of {', '.join(formats)}")
        for command in as_list(self.command):
            try:
                shlex.split(command)
            except ValueError:
                raise ValueError("The `command` has an unfinished quotation or escape. Finish it") from None

    @property
    def lenses(self) -> int:
        return 2 if self.kind == "stereo" else 1

    @property
    def sources(self) -> list[str]:
        """The devices or commands: one, which for stereo gives both pictures side by side, or left and right."""
        return as_list(self.command or self.device or "/dev/video0")


class Microphones(Struct, frozen=True):
    positions_m: list[tuple[float, float, float]]
    channels: list[Annotated[int, Meta(ge=0)]] = []  # default: the first ones, in order
    mounting: Literal["head", "open"] = "open"
    device: Name | None = None
    rate_hz: Annotated[int, Meta(ge=8000, le=192000)] | None = None  # default: the device's own
    channel_count: Annotated[int, Meta(ge=1, le=64)] | None = None  # likewise
    playback_channel: Annotated[int, Meta(ge=0)] | None = None  # carries what the loudspeaker was sent

    def __post_init__(self) -> None:
        count = len(self.positions_m)
        if not 1 <= count <= MAX_MICROPHONES:
            raise ValueError(f"Give 1 to {MAX_MICROPHONES} positions_m, not {count}")
        if not self.channels:
            self.channels.extend(range(count))
        if len(self.channels) != count or len(set(self.channels)) != count:
            raise ValueError(f"Give a different channel for each of the {count} positions_m, not {self.channels}")
        if self.playback_channel in self.channels:
            raise ValueError(f"Channel {self.playback_channel} is a microphone's. Give `playback_channel` another")
        if self.channel_count and self.channels_needed > self.channel_count:
            raise ValueError(f"Channel {self.channels_needed - 1} is beyond `channel_count`. Count channels from 0")
        for pair in itertools.combinations(self.positions_m, 2):
            if not SPACING_M[0] <= math.dist(*pair) <= SPACING_M[1]:
                raise ValueError(f"Two microphones are {math.dist(*pair):g} m apart. Give positions_m in metres")
        for position in self.positions_m:
            for axis, metres in zip("xyz", position):
                if not abs(metres) < REACH_M:
                    raise ValueError(
                        f"A microphone's {axis} is {metres:g} m from the camera. Give positions_m in metres, "
                        "such as 0.03 for 30 mm"
                    )

    @property
    def channels_needed(self) -> int:
        """The fewest that a device or file may have."""
        return max(*self.channels, self.playback_channel or 0) + 1

    @property
    def on_head(self) -> bool:
        return self.mounting == "head"


class History(Struct, frozen=True):
    keep_s: Annotated[float, Meta(ge=0, le=600)] = 0.0


class Endpoints(Struct, frozen=True):
    publish: str = PUBLISH_ENDPOINT
    control: str = CONTROL_ENDPOINT
    tap: bool | str = True  # on in its usual place, off, or ipc://PATH

    def __post_init__(self) -> None:
        for key, endpoint in (("publish", self.publish), ("control", self.control)):
            tcp = re.fullmatch(r"tcp://\S+:(\d{1,5})", endpoint)
            if not (0 < int(tcp[1]) < 65536 if tcp else re.fullmatch(r"ipc://.+", endpoint)):
                raise ValueError(
                    f"`{key}` is {endpoint!r}, which is no endpoint. Write tcp://ADDRESS:PORT or ipc://PATH"
                )
        if self.publish == self.control:
            raise ValueError("`publish` and `control` are the same. Give each its own port")
        if isinstance(self.tap, str) and not self.tap.startswith("ipc:///"):
            raise ValueError("The `tap` carries pictures and sound, so it stays local. Write ipc:///PATH, or false")


class Rig(Struct, frozen=True):
    path: Path
    camera: Camera | None = None
    microphones: Microphones | None = None
    network: Endpoints = Endpoints()
    history: History = History()

    @property
    def calibration_paths(self) -> list[Path]:
        names = as_list(self.camera.calibration) if self.camera else []
        return [in_any_case(self.path.parent / name) for name in names]


TABLES: dict[str, type[Struct]] = {
    "camera": Camera,
    "microphones": Microphones,
    "network": Endpoints,
    "history": History,
}
EXAMPLES = {
    "camera": "[camera] on a line of its own, above its keys",
    "camera.calibration": 'calibration = "stereo.yml", or a list of two files',
    "camera.kind": 'kind = "stereo", "single" or "depth"',
    "camera.fov_deg": "fov_deg = 70, in degrees across the picture",
    "camera.rotation_deg": "rotation_deg = 0, 90, 180 or 270",
    "camera.device": 'device = "/dev/video0", or a list of left and right',
    "camera.command": 'command = "PROGRAM ARGUMENTS", or a list of left and right',
    "camera.size": "size = [640, 480], for one camera's picture, up to [4096, 2160]",
    "camera.format": 'format = "MJPG"',
    "camera.fps": "fps = 30, from 10 to 60",
    "camera.baseline_m": "baseline_m = 0.06, in metres",
    "microphones": "[microphones] on a line of its own, above its keys",
    "microphones.positions_m": "positions_m = [[0.0, 0.08, 0.0], [0.0, -0.08, 0.0]], an [x, y, z] for each microphone",
    "microphones.channels": "channels = [0, 1]",
    "microphones.mounting": 'mounting = "head" or "open"',
    "microphones.device": 'device = "USB Audio", with part of a name that `edge-avloc init` lists',
    "microphones.rate_hz": "rate_hz = 48000",
    "microphones.channel_count": "channel_count = 6",
    "microphones.playback_channel": "playback_channel = 5",
    "history": "[history] on a line of its own, above its keys",
    "history.keep_s": "keep_s = 60, up to 600",
    "network": "[network] on a line of its own, above its keys",
    "network.publish": f'publish = "{PUBLISH_ENDPOINT}"',
    "network.control": f'control = "{CONTROL_ENDPOINT}"',
    "network.tap": 'tap = false, or "ipc:///PATH"',
}


def load_rig(path: Path | None = None) -> Rig:
    path = path or DEFAULT_RIG
    text = read_text(path, "rig file")
    if key := LONG_DOTTED_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise InputError(f"{path}, line {line}: a key has too many dots. A rig has tables of plain keys; remove it.")
    try:
        tables = msgspec.toml.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write each key once, with text in straight quotes ("left") and '
            "numbers with a point (0.08)."
        ) from None
    return rig_from_tables(tables, path)


def rig_from_tables(tables: dict[str, Any], path: Path) -> Rig:
    """`path` names the rig in messages, and other paths are relative to its folder."""
    _refuse_unknown_keys(path, tables)
    try:
        rig = msgspec.convert(tables | {"path": path}, Rig)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}.") from None
    if not rig.camera and not rig.microphones:
        raise InputError(f"{path} has neither [camera] nor [microphones]. Add one, or see `edge-avloc init`.")
    return rig


def _refuse_unknown_keys(path: Path, tables: dict[str, Any]) -> None:
    known = [*TABLES, *(f"{name}.{key}" for name, table in TABLES.items() for key in table.__struct_fields__)]
    inner = (f"{name}.{key}" for name, table in tables.items() if isinstance(table, dict) for key in table)
    for key in (*tables, *inner):
        if key not in known:
            nearest = difflib.get_close_matches(key[:60].lower(), known, n=1, cutoff=0)[0]
            raise InputError(f"{path}: Unknown key {key[:60]!r}. Remove it, or use the nearest known one, `{nearest}`.")


def _explain(error: msgspec.ValidationError) -> str:
    """msgspec's complaint as a cause and a remedy."""
    cause, _, place = str(error).rpartition(" - at `$.")
    place = place.rstrip("`")
    if isinstance(error.__cause__, ValueError):  # from a table's own checks, which give their remedy
        return f"[{place}]: {cause}"
    if missing := re.search(r"missing required field `(\w+)`", cause):
        return f"[{place}] has no `{missing[1]}`. Add {EXAMPLES[f'{place}.{missing[1]}']}"
    cause = re.sub(r"Expected `str` matching regex.*", "It is blank", cause).replace(" | null", "")
    return f"`{place}` is wrong: {cause}. Write it like {EXAMPLES[place.partition('[')[0]]}"
