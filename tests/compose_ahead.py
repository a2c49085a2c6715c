"""Composes the tests' recordings in the order that they are needed, so that CI's second core does it meanwhile.

A test composes whatever it finds missing, so this list is only for speed.
"""

from bench.material import made
from tests.conftest import SEED
from tests.test_accuracy import FILMS, SCENES

RECORDINGS = [  # the composer, its seed and head, and the names
    ("films", None, "single-one", ["kitchen", "trio-2"]),
    ("compose", SEED, None, ["meeting"]),
    ("rough", SEED, "stereo-ring", ["barge_in"]),
    ("compose", SEED, None, ["overlap", "noisy", "glancing"]),
    ("rough", SEED, "stereo-ring", ["sweeping"]),
    ("rough", SEED, "single-ring", ["sweeping", "snapping", "portraits"]),
    ("compose", SEED, None, SCENES),
    ("films", None, "single-ring", FILMS),
    ("rough", SEED, "stereo-ring", ["party"]),
]

if __name__ == "__main__":
    for script, seed, head, names in RECORDINGS:
        for name in names:
            made(script, [name], seed=seed, head=head)
