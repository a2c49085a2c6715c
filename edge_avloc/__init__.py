"""Who is where and who is speaking, from a robot's stereo camera and microphones."""

from edge_avloc.client import Client
from edge_avloc.messages import Person, Snapshot

__all__ = ["Client", "Person", "Snapshot"]
