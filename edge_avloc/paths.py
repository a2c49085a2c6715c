"""File names as they come back from Windows, a memory card or a phone."""

from contextlib import suppress
from pathlib import Path

from edge_avloc.errors import InputError


def in_any_case(path: Path) -> Path:
    """The file of that name, else the one whose name differs only in letter case, else the path as it was."""
    with suppress(OSError):
        if not path.exists():
            found = sorted(other for other in path.parent.iterdir() if other.name.casefold() == path.name.casefold())
            if len(found) > 1:
                raise InputError(f"Both {found[0]} and {found[1].name} could be {path.name}. Remove or rename one.")
            return found[0] if found else path
    return path
