"""A calibration takes minutes, so its output is checked first."""

import os
from pathlib import Path

from edge_avloc.errors import InputError


def require_new_file(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Move it away, or choose another --out.")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write in the folder {out.parent}. Create it, or choose another --out.")
