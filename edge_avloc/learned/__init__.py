"""Small networks that weigh cues. `python -m bench.fit` fits them and writes the JSON files beside this."""

from pathlib import Path

import msgspec
import numpy as np

from edge_avloc.runtime.jit import kernel

FOLDER = Path(__file__).parent
RECENT = 3  # windows whose cues are kept as they were
KEPT = np.array([0.65, 0.9, 0.98])  # what each running mean keeps in a window: 0.3, 1.1 and 6 s of memory
ROWS = RECENT + len(KEPT)
BLOCK_ROWS = 16  # that use each weight while it is in the fastest cache


class History:
    """Cues now, one and two windows ago, and their running means."""

    def __init__(self, cues: int) -> None:
        self.rows = np.zeros((ROWS, cues), np.float32)
        self.inputs = self.rows.ravel()

    def add(self, cues: np.ndarray) -> None:
        _add(self.rows, cues, KEPT)


class Network:
    """Rectified hidden layers and a logistic output."""

    def __init__(self, name: str) -> None:
        layers = msgspec.json.decode((FOLDER / f"{name}.json").read_bytes())
        self._layers = [[np.array(layer[part], np.float32) for part in ("weights", "bias")] for layer in layers]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """The probability for each row of `inputs`, which are float32."""
        for weights, bias in self._layers[:-1]:
            inputs = dense(inputs, weights, bias, 0.0)
        return _logistic(inputs, *self._layers[-1])


@kernel
def _add(rows: np.ndarray, cues: np.ndarray, kept: np.ndarray) -> None:
    for c in range(len(cues)):
        for age in range(RECENT - 1, 0, -1):
            rows[age, c] = rows[age - 1, c]
        rows[0, c] = cues[c]
        for n in range(len(kept)):
            rows[RECENT + n, c] = cues[c] + kept[n] * (rows[RECENT + n, c] - cues[c])


@kernel
def dense(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, least: float) -> np.ndarray:
    """max(inputs @ weights + bias, least). numpy would hand this to a library that may start threads for it."""
    count, width = weights.shape
    outputs = np.empty((len(inputs), width), np.float32)
    for row in range(len(inputs)):
        for j in range(width):
            outputs[row, j] = bias[j]
    for first in range(0, len(inputs), BLOCK_ROWS):
        for i in range(0, count - 3, 4):  # four at a time, which saves three stores in four
            for row in range(first, min(first + BLOCK_ROWS, len(inputs))):
                a, b, c, d = inputs[row, i], inputs[row, i + 1], inputs[row, i + 2], inputs[row, i + 3]
                if a != 0 or b != 0 or c != 0 or d != 0:
                    for j in range(width):
                        outputs[row, j] += (
                            a * weights[i, j] + b * weights[i + 1, j] + c * weights[i + 2, j] + d * weights[i + 3, j]
                        )
    for row in range(len(inputs)):
        for i in range(count - count % 4, count):
            for j in range(width):
                outputs[row, j] += inputs[row, i] * weights[i, j]
        for j in range(width):
            outputs[row, j] = max(outputs[row, j], np.float32(least))
    return outputs


@kernel
def _logistic(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    probabilities = np.empty(len(inputs))
    for row in range(len(inputs)):
        logit = bias[0]
        for i in range(len(weights)):
            logit += inputs[row, i] * weights[i]
        probabilities[row] = 1 / (1 + np.exp(-logit))
    return probabilities
