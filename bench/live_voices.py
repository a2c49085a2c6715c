"""How soon a client holds a turn's sound under the virtual head, and what a reader of voices does to the snapshots.

python -m bench.live_voices SCENE [MINUTES]

SCENE is a recording with its truth and two microphones. It is served for that long without a reader, then with one.
"""

import math
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from bench.live_head import Service, VirtualHead, healthy
from bench.material import exam_module
from bench.voices import delays_s, describe_delays, turn_ends
from edge_avloc import Client, Utterance

SETTLING_S = 3.0  # at either end of the reader's time, where a turn would be cut


def p99_ms(messages):
    return np.percentile([1000 * (message["received_t"] - message["t"]) for message in messages], 99)


def read_voices(network, seconds):
    """Each utterance, and when it came."""
    received, end_t = [], time.monotonic() + seconds
    with Client(**network) as client:
        events = client.events(voices=True)
        while time.monotonic() < end_t:
            with suppress(TimeoutError):
                if isinstance(event := events.get(1), Utterance):
                    received.append((event, time.monotonic()))
    return received


def turn_delays_s(head, messages, received):
    truth = exam_module("score").read(head.scene / "truth.jsonl")
    deliveries = []
    for utterance, t in received:  # an id may pass to another when the scene starts again
        during = [each for each in messages if utterance.start_t < each["t"] < utterance.end_t]
        looped = [each | {"t": (each["t"] - head.start_t) % head.loop_s} for each in during]
        owner = exam_module("voices").owners(truth, looped).get(utterance.id)
        deliveries.append((owner, utterance, t))
    first_t, last_t = messages[0]["t"] + SETTLING_S, messages[-1]["t"] - SETTLING_S
    starts_t = head.start_t + head.loop_s * np.arange(math.ceil((last_t - head.start_t) / head.loop_s))
    ends = [(person, start_t + t) for start_t in starts_t for person, t in turn_ends(truth)]
    return delays_s([(person, t) for person, t in ends if first_t < t < last_t], deliveries)


def main(scene, minutes="3"):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(VirtualHead(Path(scene))) as head,
        closing(Service(head.write_rig(Path(folder)), head.env)) as service,
    ):
        service.wait(healthy, 300)
        first = len(service.messages)
        time.sleep(60 * float(minutes))
        without = service.messages[first:]
        received = read_voices(service.network, 60 * float(minutes))
        during = service.messages[first + len(without) :]
    print(f"Snapshot latency, p99: {p99_ms(without):.1f} ms without a reader of voices, {p99_ms(during):.1f} ms with.")
    print(f"From a turn's end to the client: {describe_delays(turn_delays_s(head, during, received))}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
