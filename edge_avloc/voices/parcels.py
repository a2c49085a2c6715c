"""How events with sound cross the private socket. Each reader subscribes to a name of its own."""

import msgspec
import numpy as np

from edge_avloc.events import Event, Utterance

SUFFIX = "-voices"  # of the socket's path, beside the tap


class Parcel(msgspec.Struct):
    number: int  # counts from 0 for each reader; the first tells who is there already
    events: list[Event]


def pack(parcel: Parcel) -> bytes:
    return msgspec.msgpack.encode(parcel, enc_hook=lambda samples: samples.data)


def unpack(data: bytes) -> Parcel:
    parcel = msgspec.msgpack.decode(data, type=Parcel)
    for n, event in enumerate(parcel.events):
        if isinstance(event, Utterance) and event.samples is not None:
            parcel.events[n] = msgspec.structs.replace(event, samples=np.frombuffer(event.samples, np.float32).copy())
    return parcel
