"""Memory over half an hour of talk, as fast as it can be separated, with two readers of voices that never read.

python -m bench.voices_soak [MINUTES]

One reader is a `Client`, which fills up to its bound; the other is a socket, as of a program that is suspended.
"""

import re
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import zmq
from msgspec.structs import replace

from bench.live_head import free_endpoints
from bench.material import made, print_table
from bench.voices import SEEDS, Take
from edge_avloc import Client
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.settings import Endpoints
from edge_avloc.service.private import PrivateSocket
from edge_avloc.service.voices import BACKLOG, VoiceServer
from edge_avloc.voices.parcels import SUFFIX

WINDOWS_A_MINUTE = round(60 / WINDOW_S)


def resident_mb():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def main(minutes="30"):
    moments = Take.replayed(made("rough", ["party"], seed=SEEDS[0], head="stereo-ring") / "party").moments
    network, rows = free_endpoints(), []
    with (
        closing(VoiceServer(Endpoints(**network))) as server,
        Client(**network) as client,
        closing(client.events(voices=True)),
        zmq.Context() as context,
        context.socket(zmq.SUB) as suspended,
    ):
        suspended.rcvhwm = 1
        suspended.subscribe(b"suspended")
        suspended.connect(f"ipc://{PrivateSocket(network['publish'], suffix=SUFFIX).find()}")
        time.sleep(1)
        for window in range(int(minutes) * WINDOWS_A_MINUTE + 1):
            moment = moments[window % len(moments)]
            server.offer(replace(moment.snapshot, t=window * WINDOW_S), SimpleNamespace(heard=moment))
            while server._moments.qsize() > BACKLOG // 2:
                time.sleep(0.05)
            if window % (5 * WINDOWS_A_MINUTE) == 0:
                rows.append((window // WINDOWS_A_MINUTE, resident_mb()))
    print_table(["minutes", "MB, of the service and the client together"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
