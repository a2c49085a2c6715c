"""Serves the page. What the service sees goes only to whoever has the key in the printed address."""

import re
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec

from edge_avloc.errors import InputError
from edge_avloc.rig.settings import Endpoints
from edge_avloc.viewer.feed import Feed, Problem, Wish
from edge_avloc.viewer.follower import Follower

LOOPBACK, EVERY_ADDRESS = "127.0.0.1", "0.0.0.0"
PAGE = Path(__file__).parent / "page"
FILES = {
    "/": ("index.html", "text/html"),
    "/view.css": ("view.css", "text/css"),
    "/view.js": ("view.js", "text/javascript"),
    "/people.js": ("people.js", "text/javascript"),
    "/elements.js": ("elements.js", "text/javascript"),
}
OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)  # any port, for SSH tunnels
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
NO_KEY = (
    "This page needs a key, which is new at each start. Open the whole address, with its `?key=`, "
    "that `edge-avloc view` or `edge-avloc try` printed in its terminal."
)


@contextmanager
def serving(network: Endpoints | None, port: int, host: str = LOOPBACK) -> Iterator[str]:
    """Serves the view of the service with that [network], or of any, from threads of its own. Gives the address."""
    follower = Follower(network)
    with closing(follower), closing(Feed(follower)) as feed, _PageServer(host, port, feed) as server:
        threading.Thread(target=follower.follow, name="follower", daemon=True).start()
        threading.Thread(target=server.serve_forever, name="page", daemon=True).start()
        try:
            name = f"{socket.gethostname().partition('.')[0]}.local" if host == EVERY_ADDRESS else host
            yield f"http://{name}:{server.server_port}/?key={server.key}"
        finally:
            server.shutdown()


class _PageServer(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, feed: Feed) -> None:
        self.feed, self.key = feed, secrets.token_hex(12)
        self.is_local = host == LOOPBACK
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            cause = error.strerror if isinstance(error, OSError) else "Ports run from 0 to 65535"
            remedy = "Choose another with --port" if self.is_local else "Check --port, and that --host is this computer"
            raise InputError(f"Cannot serve on port {port} of {host}: {cause}. {remedy}.") from None


class _Handler(BaseHTTPRequestHandler):
    server: _PageServer
    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", 30, True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if self.server.is_local and not OWN_HOST.fullmatch(self.headers.get("Host", "")):
            # A site whose name now resolves to this computer.
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost or 127.0.0.1")
        elif path in FILES:
            self._send((PAGE / FILES[path][0]).read_bytes(), FILES[path][1])
        elif path == "/state.json":
            self._send_state(dict(parse_qsl(query)))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send_state(self, query: dict[str, str]) -> None:
        if not secrets.compare_digest(query.get("key", "").encode(), self.server.key.encode()):
            return self._send(msgspec.json.encode(Problem(NO_KEY)), "application/json", HTTPStatus.FORBIDDEN)
        try:
            wish = msgspec.json.decode(query.get("wish", "{}"), type=Wish)
        except msgspec.DecodeError:
            return self.send_error(HTTPStatus.BAD_REQUEST)
        self._send(msgspec.json.encode(self.server.feed.next_state(wish)), "application/json")

    def _send(self, body: bytes, content_type: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": content_type, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Eight requests a second are not news, and each holds the key."""
