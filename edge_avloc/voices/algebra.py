"""Linear algebra on one small complex matrix for each frequency.

Frequency is the last axis, so that the processor works on several at once; LAPACK, taking them one by one, would
be far slower. Vectors are (count, size, bins) and matrices (size, size, bins), all complex64 and contiguous.
"""

import numpy as np

from edge_avloc.runtime.jit import kernel
from edge_avloc.runtime.precompile import precompiled


@kernel
def add_scatter(vectors: np.ndarray, weights: np.ndarray, lower: np.ndarray) -> None:
    """Adds the sum of w v vᴴ to a lower triangle. `weights` is (count, bins)."""
    count, size, bins = vectors.shape
    weighted = np.empty((count, bins), np.complex64)
    for i in range(size):
        for n in range(count):
            for f in range(bins):
                weighted[n, f] = vectors[n, i, f] * weights[n, f]
        for j in range(i + 1):
            for n in range(count):
                for f in range(bins):
                    lower[i, j, f] += weighted[n, f] * np.conj(vectors[n, j, f])


@kernel
def cholesky(lower: np.ndarray, loading: np.ndarray) -> np.ndarray:
    """L, where L Lᴴ is the Hermitian matrix of that lower triangle with `loading` (bins) added to its diagonal."""
    size, _, bins = lower.shape
    factor, scale = lower.copy(), np.empty(bins, np.float32)
    for j in range(size):
        for i in range(j, size):
            for k in range(j):
                for f in range(bins):
                    factor[i, j, f] -= factor[i, k, f] * np.conj(factor[j, k, f])
        for f in range(bins):
            pivot = np.sqrt(max(factor[j, j, f].real, np.float32(0)) + loading[f])
            factor[j, j, f], scale[f] = pivot, np.float32(1) / pivot
        for i in range(j + 1, size):
            for f in range(bins):
                factor[i, j, f] *= scale[f]
    return factor


@kernel
def whiten(factor: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """L⁻¹ v."""
    count, size, bins = vectors.shape
    white = vectors.copy()
    for n in range(count):
        for i in range(size):
            for k in range(i):
                for f in range(bins):
                    white[n, i, f] -= factor[i, k, f] * white[n, k, f]
            for f in range(bins):
                white[n, i, f] *= np.float32(1) / factor[i, i, f].real
    return white


@kernel
def solve(factor: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(L Lᴴ)⁻¹ v."""
    count, size, bins = vectors.shape
    solved = whiten(factor, vectors)
    for n in range(count):
        for i in range(size - 1, -1, -1):
            for k in range(i + 1, size):
                for f in range(bins):
                    solved[n, i, f] -= np.conj(factor[k, i, f]) * solved[n, k, f]
            for f in range(bins):
                solved[n, i, f] *= np.float32(1) / factor[i, i, f].real
    return solved


@kernel
def apply(filters: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(count, filters, bins): wᴴ v, for each filter w."""
    count, size, bins = vectors.shape
    outputs = np.zeros((count, len(filters), bins), np.complex64)
    for n in range(count):
        for k in range(len(filters)):
            for i in range(size):
                for f in range(bins):
                    outputs[n, k, f] += np.conj(filters[k, i, f]) * vectors[n, i, f]
    return outputs


@kernel
def energy(vectors: np.ndarray) -> np.ndarray:
    """(count, bins): vᴴ v."""
    count, size, bins = vectors.shape
    total = np.zeros((count, bins), np.float32)
    for n in range(count):
        for i in range(size):
            for f in range(bins):
                value = vectors[n, i, f]
                total[n, f] += value.real * value.real + value.imag * value.imag
    return total


def diagonal(matrix: np.ndarray) -> np.ndarray:
    """(size, bins), real."""
    return np.einsum("iif->if", matrix).real


def outer(vector: np.ndarray) -> np.ndarray:
    """v vᴴ, for one (size, bins) vector."""
    return vector[:, None] * vector.conj()


def mirrored(lower: np.ndarray) -> np.ndarray:
    """Fills in the upper triangle of a Hermitian matrix."""
    for i in range(1, len(lower)):
        lower[:i, i] = lower[i, :i].conj()
    return lower


@precompiled
def load_kernels() -> None:
    """Compiling holds Python's lock, so a service does this before its first window and not when a reader asks."""
    ones, weights = np.ones((1, 1, 2), np.complex64), np.ones((1, 2), np.float32)
    add_scatter(ones, weights, ones.copy())
    energy(apply(solve(cholesky(ones, weights[0]), ones), whiten(ones, ones)))
