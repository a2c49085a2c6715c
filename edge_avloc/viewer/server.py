"""Serves the page on loopback, to the page itself and to no other site."""

import re
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec

from edge_avloc.errors import InputError
from edge_avloc.viewer.feed import Feed

PAGE = Path(__file__).parent / "page"
FILES = {"/": ("index.html", "text/html"), "/view.css": ("view.css", "text/css")}
FILES["/view.js"] = ("view.js", "text/javascript")
OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)  # any port, for SSH tunnels
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class PageServer(ThreadingHTTPServer):
    def __init__(self, port: int, feed: Feed) -> None:
        self.feed = feed
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            cause = error.strerror if isinstance(error, OSError) else "Ports run from 0 to 65535"
            raise InputError(f"Cannot serve on port {port}: {cause}. Choose another with --port.") from None


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", 30, True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not OWN_HOST.fullmatch(self.headers.get("Host", "")):  # a site whose name now resolves to this computer
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost or 127.0.0.1")
        elif path in FILES:
            self._send((PAGE / FILES[path][0]).read_bytes(), FILES[path][1])
        elif path == "/state.json":
            self._send(msgspec.json.encode(self.server.feed.next_state()), "application/json")
        elif path == "/figure.jpg" and (jpeg := self.server.feed.jpeg()):
            self._send(jpeg, "image/jpeg")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, body: bytes, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (HEADERS | {"Content-Type": content_type, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Sixteen requests a second are not news."""
