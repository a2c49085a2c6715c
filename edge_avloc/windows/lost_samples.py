"""Notices when the count of samples and the clock part ways."""

from collections import deque

from edge_avloc.messages import WINDOW_S
from edge_avloc.windows.sound_slicer import Slice
from edge_avloc.windows.window import LOST_S

MEMORY_S = 3.0
MISSING_S = 0.06  # more than a sound server's holding back a block explains
SURPLUS_S = 0.5  # more than a burst at the opening explains
MISSING = (
    "Samples of sound are being lost, or come more slowly than `rate_hz` says. Check the rate, give the sound device a "
    "longer buffer, or the board less to do."
)
SURPLUS = "Samples of sound come faster than `rate_hz` says. Check the rate, the number of channels and the timestamps."


class LostSamples:
    def __init__(self) -> None:
        self._slips_s: deque[float] = deque(maxlen=round(MEMORY_S / WINDOW_S))
        self._gaps: deque[bool] = deque(maxlen=self._slips_s.maxlen)

    def note(self, piece: Slice) -> None:
        is_outage = piece.slip_s > LOST_S  # health has already called that lost
        self._slips_s.append(0.0 if is_outage else piece.slip_s)
        self._gaps.append(piece.has_gap and not is_outage)

    @property
    def fault(self) -> str | None:
        slip_s = sum(self._slips_s)
        if slip_s > MISSING_S or any(self._gaps):
            return MISSING
        return SURPLUS if slip_s < -SURPLUS_S else None
