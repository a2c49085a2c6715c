"""Settings for a whole process. The commands apply them; a program that embeds the estimator keeps its own."""

import gc

import cv2
import numpy as np

LARGE_BLOCK_BYTES = 16 << 20


def claim_process() -> None:
    """Tunes this process for the estimator alone. Call it once the pipeline is built."""
    cv2.setNumThreads(0)  # the pictures are small, so a pool of threads costs more than it saves
    np.empty(LARGE_BLOCK_BYTES, np.uint8)  # freeing one large block teaches glibc to reuse the pictures' memory
    gc.freeze()  # or a full collection would now and then walk all of numba, in the middle of a window
