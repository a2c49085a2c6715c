"""Greets each person once. It needs only pyzmq, and reads the same in any language with ZeroMQ and JSON.

python examples/greet_arrivals.py [PUBLISH]
"""

import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.setsockopt(zmq.CONFLATE, 1)  # keep only the newest message; set it before connecting
socket.subscribe(b"")
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570")

present = set()
while True:
    message = socket.recv_json()
    people = {(message["run_id"], person["id"]): person for person in message["people"]}  # ids restart with the service
    for key in sorted(people.keys() - present):
        side = "left" if people[key]["azimuth_deg"] > 0 else "right"
        print(f"Hello, person {key[1]} on my {side}!", flush=True)
    for key in sorted(present - people.keys()):
        print(f"Goodbye, person {key[1]}.", flush=True)
    present = set(people)
