"""The socket that snapshots are published on. A new subscriber is told who spoke before it came."""

import msgspec
import zmq

from edge_avloc.messages import Snapshot
from edge_avloc.service.sockets import bind, subscription_changes
from edge_avloc.speech_log import SpeechLog

QUEUE = 50  # beyond this, a subscriber that does not read loses messages, and nobody else notices


class Publisher:
    def __init__(self, endpoint: str) -> None:
        self._context = zmq.Context()
        self._socket = bind(self._context, zmq.XPUB, endpoint, "publish", QUEUE)
        self._socket.xpub_verbose = True  # tells of every subscription, not only the first
        self._speech = SpeechLog()

    def send(self, snapshot: Snapshot) -> None:
        self._speech.add(snapshot)
        if any(is_new for is_new, _ in subscription_changes(self._socket)):
            snapshot = msgspec.structs.replace(snapshot, recap=self._speech.recap())
        self._socket.send(msgspec.json.encode(snapshot))

    def close(self) -> None:
        self._socket.close(linger=200)
        self._context.term()  # only then is the port free
