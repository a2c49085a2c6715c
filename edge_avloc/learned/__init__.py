"""Small networks that weigh cues over time. `python -m bench.fit` fits them and writes the JSON files beside this."""

from pathlib import Path

import msgspec
import numpy as np

FOLDER = Path(__file__).parent
KEPT = np.array([[0.65], [0.9], [0.98]])  # what each running mean keeps in a window: 0.3, 1.1 and 6 s of memory
ROWS = 3 + len(KEPT)


class History:
    """Cues now, one and two windows ago, and their running means."""

    def __init__(self, cues: int) -> None:
        self._rows = np.zeros((ROWS, cues))
        self.inputs = self._rows.ravel()

    def add(self, cues: np.ndarray | list[float]) -> None:
        rows = self._rows
        rows[1:3] = rows[:2]
        rows[0] = cues
        rows[3:] = rows[0] + KEPT * (rows[3:] - rows[0])


class Network:
    """One rectified hidden layer and a logistic output."""

    def __init__(self, name: str) -> None:
        layers = msgspec.json.decode((FOLDER / f"{name}.json").read_bytes())
        self._hidden, self._hidden_bias, self._output, self._output_bias = map(np.array, layers.values())

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """The probability for each row of `inputs`."""
        logit = np.maximum(inputs @ self._hidden + self._hidden_bias, 0) @ self._output + self._output_bias
        return 0.5 + 0.5 * np.tanh(logit / 2)
