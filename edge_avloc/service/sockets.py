"""Binding a socket, with errors that say what to do."""

import errno
import logging
import os
import socket
import stat
from typing import cast

import zmq

from edge_avloc.errors import InputError

log = logging.getLogger(__name__)
MAX_INCOMING_BYTES = 1 << 20  # above this libzmq drops the sender, instead of buffering whatever it is sent
POLLIN = int(zmq.POLLIN)  # testing the enumeration's flag is slow


def is_listening(path: str) -> bool:
    """Whether a process holds the ipc socket at `path`. The file alone may be left from one that was killed."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        result = probe.connect_ex(path)
    if result == errno.EACCES:
        raise PermissionError(result, "Permission denied", path)
    return result in (0, errno.EAGAIN)


def bind(context: zmq.Context, kind: int, endpoint: str, key: str, queue: int) -> zmq.Socket:
    """A socket that queues at most `queue` messages for each peer. `key` is its setting in [network]."""
    bound = context.socket(kind)
    bound.hwm, bound.linger, bound.maxmsgsize = queue, 0, MAX_INCOMING_BYTES
    try:
        if endpoint.startswith("ipc://"):
            _refuse_taken_path(endpoint.removeprefix("ipc://"))
        bound.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))  # libzmq binds to addresses, not host names
    except (zmq.ZMQError, OSError) as error:
        bound.close()
        if error.errno == errno.EADDRINUSE:
            cause = "it is already in use, perhaps by another edge-avloc. Stop that one, or change"
        else:
            cause = f"{(error.strerror or str(error)).partition(' (addr')[0]}. Give an address of this computer in"
        raise InputError(f"Cannot listen on {endpoint}: {cause} `{key}` under [network] in the rig.") from None
    if not endpoint.startswith(("ipc://", "tcp://127.", "tcp://localhost:", "tcp://lo:")):
        log.warning(f"Anyone who can reach {endpoint} may use the {key} socket: it has no password.")
    return bound


def subscription_changes(publisher: zmq.Socket) -> list[tuple[bool, bytes]]:
    """What an XPUB socket has been told since the last call: whether each is a new subscription, and its topic."""
    changes = []
    while cast(int, publisher.get(zmq.EVENTS)) & POLLIN:
        change = publisher.recv()
        changes.append((change[:1] == b"\x01", change[1:]))
    return changes


def _refuse_taken_path(path: str) -> None:
    """libzmq would delete whatever is there."""
    if is_listening(path) or (os.path.exists(path) and not stat.S_ISSOCK(os.stat(path).st_mode)):
        raise OSError(errno.EADDRINUSE, path)
