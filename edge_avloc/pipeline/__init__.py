"""Windows in, snapshots out: the one path that live runs, programs, replays, the demo and the tests share."""

from edge_avloc.pipeline.step import Pipeline

__all__ = ["Pipeline"]
