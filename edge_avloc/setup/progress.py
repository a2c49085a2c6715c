"""A progress bar over windows, on a terminal only."""

from collections.abc import Generator, Iterable

from rich.console import Console
from rich.progress import track

from edge_avloc.messages import WINDOW_S
from edge_avloc.windows.window import Window


def with_progress(windows: Iterable[Window], title: str, seconds: float) -> Generator[Window, None, None]:
    console, total = Console(stderr=True), seconds // WINDOW_S or None
    yield from track(windows, title, total, console=console, transient=True) if console.is_terminal else windows
