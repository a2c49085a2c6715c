"""Keeps a warning from flickering."""

from edge_avloc.messages import WINDOW_S


class Debounced:
    """A condition that counts once it has lasted `onset_s`, and until it has been gone for `release_s`."""

    def __init__(self, onset_s: float = 0.5, release_s: float = 0.5) -> None:
        self.holds, self._level = False, 0.0
        self._onset_s, self._release_s = onset_s, release_s

    def update(self, observed: bool, elapsed_s: float = WINDOW_S) -> bool:
        """`observed` is taken to have held for `elapsed_s`. Do not call it for a time that cannot tell."""
        step = elapsed_s / self._onset_s if observed else -elapsed_s / self._release_s
        self._level = min(max(self._level + step, 0.0), 1.0)
        self.holds = self._level > 0 if self.holds else self._level == 1
        return self.holds
