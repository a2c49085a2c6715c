"""The calibration of one camera or a stereo pair, whatever file it came from.

`syntax` turns a file into plain entries, `layouts` knows what each tool calls things, `values` and `checks` refuse
what cannot be right, and `cameras` is the result.
"""

from edge_avloc.rig.calibration.cameras import Calibration, Lens, Size
from edge_avloc.rig.calibration.storage import load_calibration, opencv_yaml

__all__ = ["Calibration", "Lens", "Size", "load_calibration", "opencv_yaml"]
