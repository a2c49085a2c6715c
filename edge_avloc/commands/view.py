"""`edge-avloc view`: serve the live picture as a web page on loopback."""

import os
import threading
from contextlib import closing
from pathlib import Path

import cv2

from edge_avloc.errors import InputError
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.tap import find_tap
from edge_avloc.viewer.feed import NO_SERVICE, Feed
from edge_avloc.viewer.server import PageServer

NICENESS = 10  # on a busy board the page drops frames, and the service does not


def main(rig_path: Path | None, port: int) -> None:
    rig = load_rig(rig_path)
    if not rig.network.tap:
        raise InputError(f"{rig.path} turns off the tap, which carries the pictures. Remove `tap = false` from it.")
    is_running = find_tap(rig)
    os.nice(NICENESS)
    cv2.setNumThreads(1)
    feed = Feed(rig)
    server = PageServer(port, feed)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"Open http://127.0.0.1:{server.server_port}/ in a browser; Ctrl-C stops.", flush=True)
    if not is_running:
        print(NO_SERVICE, flush=True)
    with closing(feed):
        feed.follow()
