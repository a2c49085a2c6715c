"""The PUB socket."""

import msgspec
import zmq

from edge_avloc.errors import InputError
from edge_avloc.messages import Snapshot


class Publisher:
    def __init__(self, endpoint: str) -> None:
        self._socket = zmq.Context.instance().socket(zmq.PUB)
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            raise InputError(f"Cannot publish on {endpoint}: {error}. Change `publish` in the rig.") from None

    def send(self, snapshot: Snapshot) -> None:
        self._socket.send(msgspec.json.encode(snapshot))

    def close(self) -> None:
        self._socket.close(linger=200)
