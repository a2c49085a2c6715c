"""The PUB socket."""

import msgspec
import zmq

from edge_avloc.messages import Snapshot
from edge_avloc.service.sockets import bind

QUEUE = 50  # beyond this, a subscriber that does not read loses messages, and nobody else notices


class Publisher:
    def __init__(self, endpoint: str) -> None:
        self._context = zmq.Context()
        self._socket = bind(self._context, zmq.PUB, endpoint, "publish", QUEUE)

    def send(self, snapshot: Snapshot) -> None:
        self._socket.send(msgspec.json.encode(snapshot))

    def close(self) -> None:
        self._socket.close(linger=200)
        self._context.term()  # only then is the port free
