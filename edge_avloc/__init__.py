"""Who is where and who is speaking, from a robot's camera and microphones."""

from typing import TYPE_CHECKING, Any

from edge_avloc.client import Client
from edge_avloc.errors import InputError
from edge_avloc.events import Arrival, Departure, Event, SpeechStart, Utterance
from edge_avloc.messages import Person, Snapshot

if TYPE_CHECKING:
    from edge_avloc.localizer import Localizer, replay

__all__ = [
    "Arrival",
    "Client",
    "Departure",
    "Event",
    "InputError",
    "Localizer",
    "Person",
    "Snapshot",
    "SpeechStart",
    "Utterance",
    "replay",
]


def __getattr__(name: str) -> Any:
    """The estimator is loaded only when asked for, so that a program with just a `Client` stays small."""
    if name in ("Localizer", "replay"):
        from edge_avloc import localizer

        return getattr(localizer, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
