"""The tap: how each window's pictures and sound leave the service. It is local, and idle until someone asks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import zmq

from edge_avloc.capture.live import LiveSource
from edge_avloc.errors import InputError
from edge_avloc.messages import Control, Snapshot
from edge_avloc.rig.settings import Endpoints, Rig, load_rig
from edge_avloc.service import history
from edge_avloc.service.control import ControlSocket
from edge_avloc.service.private import PrivateSocket, find_any
from edge_avloc.service.sockets import subscription_changes
from edge_avloc.service.tapped import Tapped, pack, standing_after, unpack
from edge_avloc.windows.window import Window

if TYPE_CHECKING:
    from edge_avloc.pipeline import Pipeline

WINDOWS, INTERNALS = b"", b"internals"  # subscriptions; the second matches no message, and only states a wish
QUIET_S = 10.0  # long enough for the service to restart


class Tap:
    """The service's end, with the history behind it."""

    def __init__(self, rig: Rig) -> None:
        if not rig.network.tap:
            raise InputError(f"{rig.path} turns off the tap. Remove `tap = false` from it.")
        self._rig, self._standing = rig, Control()
        self._wishes: set[bytes] = set()
        place = PrivateSocket(rig.network.publish, rig.network.tap)
        self._socket, self._path = place.bind(zmq.Context.instance(), zmq.XPUB, queue=4)
        self._history = history.History(rig)

    def offer(self, window: Window, snapshot: Snapshot, pipeline: "Pipeline") -> None:
        standing, self._standing = self._standing, standing_after(window, self._standing)
        used = window if pipeline.may_use_every_frame else replace(window, frames=window.frames[-1:])
        self._history.add(used, snapshot, standing)
        for is_wanted, wish in subscription_changes(self._socket):  # told of the first to come and the last to go
            if wish in (WINDOWS, INTERNALS):
                (self._wishes.add if is_wanted else self._wishes.discard)(wish)
        if WINDOWS in self._wishes:
            internals = pipeline.internals() if INTERNALS in self._wishes else None
            self._socket.send(pack(Tapped(window, self._rig, standing, snapshot, internals)), copy=False)

    def close(self) -> None:
        self._socket.close()
        self._path.unlink(missing_ok=True)
        self._history.close()


class TapReader:
    """The other end. With `newest`, and no `internals`, a slow reader skips windows; else some seconds of them wait."""

    def __init__(self, path: Path, *, internals: bool = False, newest: bool = False) -> None:
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.RCVHWM, 50)
        self._socket.set(zmq.CONFLATE, newest and not internals)  # it would drop one of two subscriptions, too
        for wish in (INTERNALS, WINDOWS) if internals else (WINDOWS,):
            self._socket.subscribe(wish)
        self._socket.connect(f"ipc://{path}")

    def next(self, timeout_s: float) -> Tapped | None:
        if not self._socket.poll(round(1000 * timeout_s)):
            return None
        return unpack(self._socket.recv(copy=False).buffer, Tapped)

    def close(self) -> None:
        self._socket.close()


@contextmanager
def live_windows(rig: Rig, *, internals: bool = False, newest: bool = False) -> Iterator[Iterator[Tapped]]:
    """Windows from the running service's tap if there is one, else from the devices and the control socket.

    Only a service gives a snapshot and, when asked, `internals`. On the devices a slow reader always skips windows.
    """
    if path := find_service(rig.network):
        with closing(TapReader(path, internals=internals, newest=newest)) as reader:
            yield _from_service(reader, rig)
    else:
        with closing(ControlSocket(rig.network.control)) as control, closing(LiveSource(rig)) as source:
            yield _from_devices(source, control, rig)


def find_service(network: Endpoints | None) -> Path | None:
    """The tap of the service that has this [network]. Given none, that of the usual service, or else of any."""
    if network:
        return PrivateSocket(network.publish, network.tap).find()
    if usual := find_service(usual_network()):
        return usual
    beside = find_any(history.SUFFIX)
    return beside and beside.with_name(beside.name.removesuffix(history.SUFFIX))


def usual_network() -> Endpoints:
    try:
        return load_rig().network
    except InputError:  # there is no default rig, or it is being edited
        return Endpoints()


def _from_devices(source: LiveSource, control: ControlSocket, rig: Rig) -> Iterator[Tapped]:
    standing = Control()
    for window in source:
        control.inbox.fill(window)
        yield Tapped(window, rig, standing)
        standing = standing_after(window, standing)


def _from_service(reader: TapReader, rig: Rig) -> Iterator[Tapped]:
    wanted = _inputs(rig)
    while tapped := reader.next(QUIET_S):
        offered = _inputs(tapped.rig)  # anew, since the service may have restarted with another rig
        for sense, inputs in wanted.items():
            if offered.get(sense) != inputs:
                raise InputError(
                    f"The running service does not use the [{sense}] of {rig.path}. Restart it with this rig, or "
                    "give its own with --rig."
                )
        if not rig.camera:
            tapped.window = replace(tapped.window, frames=[], camera_lost=None)
        if not rig.microphones:
            tapped.window = replace(tapped.window, sound=None, missed_sound=[], microphones_lost=None)
        yield tapped
    raise ConnectionError(f"The service has sent nothing for {QUIET_S:.0f} s. See `systemctl status edge-avloc`.")


def _inputs(rig: Rig) -> dict[str, list[str | int | None]]:
    """What each sense is read from."""
    inputs: dict[str, list[str | int | None]] = {}
    if camera := rig.camera:
        inputs["camera"] = [camera.kind, *camera.sources]
    if microphones := rig.microphones:
        inputs["microphones"] = [microphones.device, microphones.playback_channel, *microphones.channels]
    return inputs
