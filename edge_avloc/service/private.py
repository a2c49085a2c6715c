"""Where pictures and sound may leave the service: local sockets, guarded by their files' permissions."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

import zmq

from edge_avloc.errors import InputError
from edge_avloc.service.sockets import bind, is_listening

SERVICE_FOLDER = Path("/run/edge-avloc")  # systemd makes it, for the service's user and group


class PrivateSocket:
    """The place of the tap, or of a socket beside it whose name ends in `suffix`.

    `publish` and `tap` are the settings in [network]. Unless `tap` gives a path, the socket is named after the
    published endpoint, so that two heads can share a computer.
    """

    def __init__(self, publish: str, tap: bool | str = True, suffix: str = "") -> None:
        if isinstance(tap, str):
            self._paths = [Path(tap.removeprefix("ipc://") + suffix)]
        else:
            name = "tap-" + re.sub(r"\W+", "-", publish.rpartition(":")[2])[-40:] + suffix
            self._paths = [_private_folder() / name, SERVICE_FOLDER / name] if tap else []

    def bind(self, context: zmq.Context, kind: int, queue: int) -> tuple[zmq.Socket, Path]:
        """The service's end, and the file to delete after it."""
        path = self._serving_path()
        previous = os.umask(0o117 if path.parent == SERVICE_FOLDER else 0o177)
        try:
            return bind(context, kind, f"ipc://{path}", "tap", queue), path
        finally:
            os.umask(previous)

    def find(self) -> Path | None:
        """Where a running service has it, if any does."""
        return _first_listening(self._paths)

    def _serving_path(self) -> Path:
        path = self._paths[0]
        if len(self._paths) == 1 or (SERVICE_FOLDER.is_dir() and SERVICE_FOLDER.stat().st_uid == os.getuid()):
            return self._paths[-1]
        if not _is_trusted(path):
            raise InputError(f"{path.parent} is not this user's private folder. Delete it, or set `tap` in [network].")
        path.parent.mkdir(0o700, exist_ok=True)
        return path


def find_any(suffix: str) -> Path | None:
    """A socket whose name ends in `suffix`, of whichever service has one in the usual places."""
    folders = _private_folder(), SERVICE_FOLDER
    return _first_listening(path for folder in folders for path in sorted(folder.glob(f"tap-*{suffix}")))


def _first_listening(paths: Iterable[Path]) -> Path | None:
    try:
        return next((path for path in paths if _is_trusted(path) and is_listening(str(path))), None)
    except PermissionError as error:
        raise InputError(
            f"This user may not read the service's pictures and sound at {error.filename}. "
            "Run `sudo usermod -aG edge-avloc $USER` and log in again."
        ) from None


def _private_folder() -> Path:
    return Path(tempfile.gettempdir()) / f"edge-avloc-{os.getuid()}"


def _is_trusted(path: Path) -> bool:
    """Anyone could have made a folder of our name among the temporary files."""
    if path.parent != _private_folder() or not os.path.lexists(path.parent):
        return True
    status = path.parent.lstat()
    return status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700
