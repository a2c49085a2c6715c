"""Stopping between two windows, instead of in the middle of one."""

import signal
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def until_stopped(items: Iterable[Item]) -> Iterator[Item]:
    """The items up to SIGTERM or Ctrl-C. A second signal acts at once."""
    previous = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    stopped = False

    def stop(number: int, _frame: object) -> None:
        nonlocal stopped
        stopped = True
        signal.signal(number, previous[signal.Signals(number)])

    for number in previous:
        signal.signal(number, stop)
    for item in items:
        if stopped:
            return
        yield item
