"""The one error that is the user's to fix, and the guarded file reading that raises it."""

from pathlib import Path

MAX_SETTINGS_BYTES = 1_000_000


class InputError(Exception):
    """Something that the user gave is wrong. The message names the cause and the remedy."""


def read_bytes(path: Path, what: str) -> bytes:
    """The contents of a small settings file; `what` says which kind, for the messages."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}. Check its path and permissions.") from None
    if len(data) > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a {what}. Check that it is the right file.")
    if not data.strip():
        raise InputError(f"The {what} {path} is empty. Restore it or write it again.")
    return data


def read_text(path: Path, what: str) -> str:
    try:
        return read_bytes(path, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"The {what} {path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
