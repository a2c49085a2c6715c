"""Silero VAD, run from its published weights.

The published graph takes one chunk of 32 ms a call, and spends most of its time on overheads. The model itself is a
spectrogram, four convolutions along time, an LSTM and a logistic output.
"""

from pathlib import Path

import cv2
import numpy as np

from edge_avloc.learned import dense
from edge_avloc.runtime.jit import kernel
from edge_avloc.runtime.onnx_file import weights

CHUNK, CONTEXT, FRAME, HOP = 512, 64, 256, 128  # samples, as the model was trained
FRAMES, BINS, UNITS = 4, FRAME // 2 + 1, 128
STRIDES = (1, 2, 2, 1)  # of the convolutions, which are three frames wide
TAPER = np.hanning(FRAME + 1)[:-1].astype(np.float32)


class Silero:
    name = "silero"

    def __init__(self, model: Path) -> None:
        tensors = weights(model.read_bytes())

        def tensor(name: str) -> np.ndarray:
            return tensors[f"model.{name}"].T.copy()

        convolutions = [f"encoder.{n}.reparam_conv" for n in range(len(STRIDES))]
        self._filters = tuple(np.concatenate(tensor(f"{name}.weight")) for name in convolutions)
        self._biases = tuple(tensor(f"{name}.bias") for name in convolutions)
        self._input = tensor("decoder.rnn.weight_ih"), tensor("decoder.rnn.bias_ih") + tensor("decoder.rnn.bias_hh")
        self._recurrence = tensor("decoder.rnn.weight_hh")
        self._output = tensor("decoder.decoder.2.weight").ravel(), tensor("decoder.decoder.2.bias").item()
        self._state = np.zeros((2, UNITS), np.float32)
        self._waiting = np.zeros(CONTEXT, np.float32)

    def __call__(self, samples: np.ndarray) -> list[float]:
        """The probability of speech in each chunk that `samples` completes. They are float32 at 16 kHz."""
        waiting = np.concatenate([self._waiting, samples])
        chunks = (len(waiting) - CONTEXT) // CHUNK
        self._waiting = waiting[chunks * CHUNK :]
        spectra = cv2.dft(_frames(waiting, chunks, TAPER), flags=cv2.DFT_ROWS)
        drives = dense(_encode(spectra, self._filters, self._biases), *self._input, -np.inf)
        return _decode(drives, self._recurrence, *self._output, self._state).tolist()


@kernel
def _frames(samples: np.ndarray, chunks: int, taper: np.ndarray) -> np.ndarray:
    """A chunk's last frame runs past its end, where the model sees the chunk mirrored."""
    frames, last = np.empty((chunks * FRAMES, FRAME), np.float32), CONTEXT + CHUNK - 1
    for row in range(len(frames)):
        chunk, frame = divmod(row, FRAMES)
        for i in range(FRAME):
            frames[row, i] = taper[i] * samples[chunk * CHUNK + last - abs(last - frame * HOP - i)]
    return frames


@kernel
def _encode(spectra: np.ndarray, filters: tuple[np.ndarray, ...], biases: tuple[np.ndarray, ...]) -> np.ndarray:
    """`spectra` is in OpenCV's packing. Returns a row for each chunk."""
    chunks, features = len(spectra) // FRAMES, np.empty((len(spectra), BINS), np.float32)
    for row in range(len(spectra)):
        features[row, 0], features[row, -1] = abs(spectra[row, 0]), abs(spectra[row, -1])
        for k in range(1, BINS - 1):
            features[row, k] = np.sqrt(spectra[row, 2 * k - 1] ** 2 + spectra[row, 2 * k] ** 2)
    for layer in range(len(filters)):
        frames, width, stride = len(features) // chunks, features.shape[1], STRIDES[layer]
        neighbours = np.zeros((len(features) // stride, 3 * width), np.float32)
        for row in range(len(neighbours)):
            for tap in range(3):
                if 0 <= row * stride % frames + tap - 1 < frames:
                    for i in range(width):
                        neighbours[row, tap * width + i] = features[row * stride + tap - 1, i]
        features = dense(neighbours, filters[layer], biases[layer], 0.0)
    return features


@kernel
def _decode(
    drives: np.ndarray, recurrence: np.ndarray, output: np.ndarray, output_bias: float, state: np.ndarray
) -> np.ndarray:
    """`drives` is what each chunk adds to the LSTM's gates, and `state` its hidden values and its memory."""
    probabilities = np.empty(len(drives))
    for chunk in range(len(drives)):
        sums, logit = dense(state[:1], recurrence, drives[chunk], -np.inf)[0], output_bias
        for u in range(UNITS):
            admitted = _sigmoid(sums[u]) * (2 * _sigmoid(2 * sums[2 * UNITS + u]) - 1)  # which is tanh
            state[1, u] = _sigmoid(sums[UNITS + u]) * state[1, u] + admitted
            state[0, u] = _sigmoid(sums[3 * UNITS + u]) * (2 * _sigmoid(2 * state[1, u]) - 1)
            logit += max(state[0, u], 0.0) * output[u]
        probabilities[chunk] = _sigmoid(logit)
    return probabilities


@kernel
def _sigmoid(value: float) -> float:
    return 1 / (1 + np.exp(np.float32(-value)))
