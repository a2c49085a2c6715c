"""The robot's side of the sockets."""

from collections.abc import Iterator

import msgspec
import zmq

from edge_avloc.messages import PUBLISH_ENDPOINT, Snapshot


class Client:
    """Receives the newest snapshot, across restarts of the service."""

    def __init__(self, publish: str = PUBLISH_ENDPOINT) -> None:
        self._socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.setsockopt(zmq.CONFLATE, 1)
        self._socket.subscribe(b"")
        self._socket.connect(publish)

    def get(self, timeout: float | None = None) -> Snapshot:
        if not self._socket.poll(None if timeout is None else round(1000 * timeout)):
            raise TimeoutError(f"No message from edge-avloc in {timeout} s. Is the service running?")
        return msgspec.json.decode(self._socket.recv(), type=Snapshot)

    def __iter__(self) -> Iterator[Snapshot]:
        while True:
            yield self.get()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close(linger=0)
