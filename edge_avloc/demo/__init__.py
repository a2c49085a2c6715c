"""A conversation that the package draws and voices itself, with its truth: for the demo, tests and benchmarks."""

from edge_avloc.demo.output import windows, write_recording, write_rig
from edge_avloc.demo.scene import Scene

__all__ = ["Scene", "windows", "write_recording", "write_rig"]
