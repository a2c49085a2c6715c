"""Keeps a warning from flickering."""

from edge_avloc.messages import WINDOW_S


class Debounced:
    """A condition that counts once it has lasted `onset_s`, and until it has been gone for `release_s`."""

    def __init__(self, onset_s: float = 0.5, release_s: float = 0.5) -> None:
        self.holds, self._level = False, 0.0
        self._rise, self._fall = WINDOW_S / onset_s, WINDOW_S / release_s

    def update(self, observed: bool) -> bool:
        """Call it once a window, but not in a window that cannot tell."""
        self._level = min(self._level + self._rise, 1.0) if observed else max(self._level - self._fall, 0.0)
        self.holds = self._level > 0 if self.holds else self._level == 1
        return self.holds
