"""How much the detector may still do in this window, so that none is slow. What does not fit waits for the next."""

import math

from edge_avloc.vision.detectors import Detector


class Allowance:
    """Work is counted in the pixels that could be searched in the same time, and so alike on any computer."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self.left_px = detector, 0.0

    def renew(self) -> None:
        self.left_px = self._detector.window_px

    def hurry(self) -> None:
        self.left_px = max(self.left_px, self._detector.hurry_px)

    def lift(self) -> None:
        """With nobody to follow, nothing matters more than finding faces."""
        self.left_px = math.inf

    def spend(self, pixels: float = 0.0, close_ups: float = 0.0) -> None:
        self.left_px -= pixels + close_ups * self._detector.close_up_px

    def has(self, pixels: float = 0.0, close_ups: float = 0.0) -> bool:
        return self.left_px >= pixels + close_ups * self._detector.close_up_px

    def take(self, close_ups: float) -> bool:
        """Spends it if there is enough."""
        if has_enough := self.has(close_ups=close_ups):
            self.spend(close_ups=close_ups)
        return has_enough
