"""Sound to spectra and back, in frames that are long enough to hold a room's early echoes."""

import numpy as np

from edge_avloc.hearing.resampler import RATE_HZ
from edge_avloc.messages import WINDOW_S

BLOCK = round(WINDOW_S * RATE_HZ)  # samples
FRAMES = 5  # in a block
HOP = BLOCK // FRAMES
OVERLAP = 4  # frames that cover each sample
FRAME = OVERLAP * HOP  # 96 ms
HERTZ = np.fft.rfftfreq(FRAME, 1 / RATE_HZ)
BINS = len(HERTZ)
TAPER = np.hanning(FRAME + 1)[:-1].astype(np.float32)


class Analysis:
    def __init__(self, microphones: int) -> None:
        self._samples = np.zeros((microphones, FRAME - HOP + BLOCK), np.float32)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """(microphones, BLOCK) to (FRAMES, microphones, BINS): the frames that end within the block."""
        self._samples = np.hstack([self._samples[:, BLOCK:], block])
        frames = np.lib.stride_tricks.sliding_window_view(self._samples, FRAME, axis=1)[:, ::HOP]
        return np.ascontiguousarray(np.fft.rfft(frames.swapaxes(0, 1) * TAPER), np.complex64)


def synthesis(spectra: np.ndarray) -> np.ndarray:
    """(frames, BINS) to the samples of their blocks. The last 72 ms fade, for want of the next block's frames."""
    frames = np.fft.irfft(spectra) * (TAPER * HOP / (TAPER @ TAPER))
    hops = np.zeros((len(frames), HOP), np.float32)
    for age, parts in enumerate(frames.reshape(-1, OVERLAP, HOP).swapaxes(0, 1)[::-1]):
        hops[: len(hops) - age] += parts[age:]
    return hops.ravel()
