"""The tap: the only way that pictures and sound leave the service. It is local, and idle until someone asks."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec
import numpy as np
import zmq

from edge_avloc.capture.live import LiveSource
from edge_avloc.errors import InputError
from edge_avloc.inspection.internals import Internals
from edge_avloc.messages import Snapshot
from edge_avloc.rig.settings import Endpoints, Rig
from edge_avloc.service.control import ControlSocket
from edge_avloc.service.sockets import bind, is_listening
from edge_avloc.windows.window import Window

if TYPE_CHECKING:
    from edge_avloc.pipeline import Pipeline

SERVICE_FOLDER = Path("/run/edge-avloc")  # systemd makes it, for the service's user and group
WINDOWS, INTERNALS = b"", b"internals"  # subscriptions; the second matches no message, and only states a wish
POLLIN = int(zmq.POLLIN)
QUIET_S = 10.0  # long enough for the service to restart


class Tapped(msgspec.Struct):
    """A window and, if a service was running, what it made of it."""

    window: Window
    snapshot: Snapshot | None = None
    internals: Internals | None = None
    inputs: dict[str, list[str | int | None]] = {}  # what the service reads each sense from


class Tap:
    """The service's end."""

    def __init__(self, rig: Rig) -> None:
        self._inputs = _inputs(rig)
        self._wishes: set[bytes] = set()
        self._path = _serving_path(rig.network)
        previous = os.umask(0o117 if self._path.parent == SERVICE_FOLDER else 0o177)
        try:
            self._socket = bind(zmq.Context.instance(), zmq.XPUB, f"ipc://{self._path}", "tap", queue=4)
        finally:
            os.umask(previous)

    def offer(self, window: Window, snapshot: Snapshot, pipeline: "Pipeline") -> None:
        while cast(int, self._socket.get(zmq.EVENTS)) & POLLIN:
            change = self._socket.recv()  # sent for the first to subscribe and for the last to leave
            if change[1:] in (WINDOWS, INTERNALS):
                (self._wishes.add if change[:1] == b"\x01" else self._wishes.discard)(change[1:])
        if WINDOWS in self._wishes:
            tapped = Tapped(window, snapshot, pipeline.internals() if INTERNALS in self._wishes else None, self._inputs)
            self._socket.send(msgspec.msgpack.encode(tapped, enc_hook=_pack_array), copy=False)

    def close(self) -> None:
        self._socket.close()
        self._path.unlink(missing_ok=True)


@contextmanager
def live_windows(rig: Rig, *, internals: bool = False, newest: bool = False) -> Iterator[Iterator[Tapped]]:
    """Windows from the running service's tap if there is one, else from the devices and the control socket.

    Only a service gives a snapshot and, when asked, `internals`. With `newest` instead, a slow reader skips windows,
    as it always does on the devices; otherwise some seconds of them wait.
    """
    if path := find_tap(rig):
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.SUB)
        with socket:
            socket.linger, socket.rcvhwm = 0, 50
            socket.conflate = newest and not internals  # it would drop one of two subscriptions, too
            for wish in (INTERNALS, WINDOWS) if internals else (WINDOWS,):
                socket.subscribe(wish)
            socket.connect(f"ipc://{path}")
            yield _from_service(socket, rig)
    else:
        with closing(ControlSocket(rig.network.control)) as control, closing(LiveSource(rig)) as source:
            yield _from_devices(source, control)


def find_tap(rig: Rig) -> Path | None:
    """The tap of the service that runs with this rig's [network], if any does."""
    try:
        return next((path for path in _paths(rig.network) if _is_trusted(path) and is_listening(str(path))), None)
    except PermissionError as error:
        raise InputError(
            f"This user may not read the service's pictures and sound at {error.filename}. "
            "Run `sudo usermod -aG edge-avloc $USER` and log in again."
        ) from None


def _from_devices(source: LiveSource, control: ControlSocket) -> Iterator[Tapped]:
    for window in source:
        control.inbox.fill(window)
        yield Tapped(window)


def _from_service(socket: zmq.Socket, rig: Rig) -> Iterator[Tapped]:
    decoder = msgspec.msgpack.Decoder(Tapped, dec_hook=_unpack_array)
    while socket.poll(round(1000 * QUIET_S)):
        tapped = decoder.decode(socket.recv(copy=False).buffer)
        for sense, inputs in _inputs(rig).items():
            if tapped.inputs.get(sense) != inputs:
                raise InputError(
                    f"The running service does not use the [{sense}] of {rig.path}. Restart it with this rig, or "
                    "give its own with --rig."
                )
        if not rig.camera:
            tapped.window = replace(tapped.window, frames=[], camera_lost=None)
        if not rig.microphones:
            tapped.window = replace(tapped.window, sound=None, microphones_lost=None)
        yield tapped
    raise ConnectionError(f"The service has sent nothing for {QUIET_S:.0f} s. See `systemctl status edge-avloc`.")


def _inputs(rig: Rig) -> dict[str, list[str | int | None]]:
    inputs: dict[str, list[str | int | None]] = {}
    if rig.camera:
        inputs["camera"] = [*rig.camera.sources]
    if rig.microphones:
        inputs["microphones"] = [rig.microphones.device, *rig.microphones.channels]
    return inputs


def _private_folder() -> Path:
    return Path(tempfile.gettempdir()) / f"edge-avloc-{os.getuid()}"


def _paths(network: Endpoints) -> list[Path]:
    """Where the tap may be. It is named after the published endpoint, so that two heads can share a computer."""
    if isinstance(network.tap, str):
        return [Path(network.tap.removeprefix("ipc://"))]
    name = "tap-" + re.sub(r"\W+", "-", network.publish.rpartition(":")[2])[-40:]
    return [_private_folder() / name, SERVICE_FOLDER / name] if network.tap else []


def _is_trusted(path: Path) -> bool:
    """Anyone could have made a folder of our name among the temporary files."""
    if path.parent != _private_folder() or not os.path.lexists(path.parent):
        return True
    status = path.parent.lstat()
    return status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700


def _serving_path(network: Endpoints) -> Path:
    paths = _paths(network)
    if isinstance(network.tap, str) or (SERVICE_FOLDER.is_dir() and SERVICE_FOLDER.stat().st_uid == os.getuid()):
        return paths[-1]
    if not _is_trusted(paths[0]):
        raise InputError(f"{paths[0].parent} is not this user's private folder. Delete it, or set `tap` in [network].")
    paths[0].parent.mkdir(0o700, exist_ok=True)
    return paths[0]


def _pack_array(array: np.ndarray | np.generic) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return array.dtype.str, array.shape, np.ascontiguousarray(array).data


def _unpack_array(_: type, packed: Any) -> np.ndarray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()  # writable, like an array from a device
