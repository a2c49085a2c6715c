"""`edge-avloc view`: serve the live picture as a web page."""

import logging
import os
import time
from pathlib import Path

import cv2

from edge_avloc.errors import InputError
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.tap import find_service
from edge_avloc.viewer.server import LOOPBACK, serving

log = logging.getLogger(__name__)
NICENESS = 10  # on a busy board the page drops frames, and the service does not


def main(rig_path: Path | None, port: int, host: str = LOOPBACK) -> None:
    network = load_rig(rig_path).network if rig_path else None  # the service itself tells the rest
    if network and not network.tap:
        raise InputError(f"{rig_path} turns off the tap, which carries the pictures. Remove `tap = false` from it.")
    is_running = find_service(network)
    os.nice(NICENESS)
    cv2.setNumThreads(1)
    with serving(network, port, host) as address:
        print(f"Open {address} in a browser; Ctrl-C stops.", flush=True)
        if host != LOOPBACK:
            log.warning("Warning: The key and the pictures cross the network unencrypted.")
        if not is_running:
            print("There are no pictures from a service yet. The page says why, and waits for them.", flush=True)
        while True:
            time.sleep(3600)
